"""Cart-pole swing-up by Hermite-Simpson collocation. The objective is the Lagrangian; `defects` are the constraints."""

import numpy as np

CART, POLE, LENGTH, G, HORIZON = 1.0, 0.3, 0.5, 9.81, 2.0


def dynamics(x, u):
    _, angle, v, w = x.T
    s, c = np.sin(angle), np.cos(angle)
    mass = CART + POLE * s**2
    a = (LENGTH * POLE * s * w**2 + u + POLE * G * c * s) / mass
    alpha = -(LENGTH * POLE * c * s * w**2 + u * c + (CART + POLE) * G * s) / (LENGTH * mass)
    return np.column_stack([v, w, a, alpha])


def unpack(z):
    nodes = z.reshape(-1, 5)
    return nodes[:, :4], nodes[:, 4], HORIZON / (len(nodes) - 1)


def effort(z):
    _, u, h = unpack(z)
    return np.trapezoid(u**2, dx=h)


def defects(z):
    x, u, h = unpack(z)
    f = dynamics(x, u)
    middle = dynamics(0.5 * (x[:-1] + x[1:]) + h / 8 * (f[:-1] - f[1:]), 0.5 * (u[:-1] + u[1:]))
    gaps = x[1:] - x[:-1] - h / 6 * (f[:-1] + 4 * middle + f[1:])
    return np.concatenate([gaps.ravel(), x[0], x[-1] - [1.0, np.pi, 0, 0]])


def objective(params, multipliers):
    return effort(params) + multipliers @ defects(params)


def arguments(n=200):
    z = np.linspace(0, 1, n + 1)[:, None] * [1.0, np.pi, 0, 0, 0]
    return z.ravel(), np.random.default_rng(8).standard_normal(4 * n + 8)
