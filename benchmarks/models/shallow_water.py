"""Fluid dynamics: a dam break over a rough bed by finite volumes, with a limiter and a step set by the flow."""

import numpy as np

g = 9.81


def minmod(a, b):
    return np.where(a * b > 0, np.where(np.abs(a) < np.abs(b), a, b), 0)


def flux(U):
    h, q = U
    return np.stack((q, q**2 / h + 0.5 * g * h**2))


class Solver:
    ghosts = 2

    def __init__(self, depth, length, roughness):
        self.dx = length / depth.size
        self.U = np.zeros((2, depth.size + 2 * self.ghosts))
        self.inner = self.U[:, self.ghosts : -self.ghosts]
        self.inner[0] = depth
        self.roughness, self.t = roughness, 0

    def apply_walls(self):
        self.U[:, :2] = self.U[:, 3:1:-1] * [[1], [-1]]
        self.U[:, -2:] = np.flip(self.U[:, -4:-2], axis=1) * [[1], [-1]]

    def wave_speed(self, U):
        return np.abs(U[1] / U[0]) + np.sqrt(g * U[0])

    def advance(self, until):
        while self.t < until:
            self.apply_walls()
            dt = min(0.4 * self.dx / self.wave_speed(self.inner).max(), until - self.t + 1e-12)
            jumps = np.diff(self.U)
            slope = minmod(jumps[..., :-1], jumps[..., 1:])
            left, right = (self.U[:, 1:-1] + slope / 2)[:, :-1], (self.U[:, 1:-1] - slope / 2)[:, 1:]
            speed = np.maximum(*map(self.wave_speed, (left, right)))
            F = 0.5 * (flux(left) + flux(right) - speed * (right - left))
            self.inner -= dt / self.dx * (F[:, 1:] - F[:, :-1])
            h, q = self.inner
            q /= 1 + dt * g * self.roughness**2 * np.abs(q) / h ** (7 / 3)
            self.t += dt
        return self


def objective(roughness, depth, gauges, readings):
    solver = Solver(depth, 100.0, np.repeat(roughness, len(depth) // len(roughness)))
    return sum(((solver.advance(t).inner[0, gauges] - levels) ** 2).sum() for t, levels in readings)


def arguments():
    x = np.linspace(0, 100, 100)
    depth = 1.5 - 0.5 * np.tanh((x - 40) / 3) + 0.01 * np.sin(x)
    return np.array([0.03, 0.05, 0.02, 0.04]), depth, [30, 55, 70], [(t, np.full(3, 1.4)) for t in (2.0, 4.0, 6.0)]
