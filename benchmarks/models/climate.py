"""Climate: a zonal energy balance with ice albedo and implicit diffusion, as a script with module-level state."""

import time

import numpy as np
from scipy.linalg import solve_banded

N = 36
edges = np.linspace(-1, 1, N + 1)
x = 0.5 * (edges[1:] + edges[:-1])
dx = x[1] - x[0]
insolation = 340 * (1 - 0.482 * np.polynomial.legendre.Legendre.basis(2)(x))
VERBOSE = False
runs = 0


def albedo(T, p):
    return np.select([T < -12, T < 0], [p.ice, p.ice + (p.sea - p.ice) * (T + 12) / 12], default=p.sea)


class Parameters:
    """Defaults, any of which can be set by keyword."""

    def __init__(self, **overrides):
        self.A, self.B, self.D, self.ice, self.sea = 210.0, 2.0, 0.55, 0.62, 0.3
        self.capacity = 4.0
        self.__dict__.update(overrides)


def equilibrium(p, forcing=0, dt=0.5, years=40):
    global runs
    runs += 1
    started = time.perf_counter()
    k = p.D * (1 - edges**2) / dx**2 * dt / p.capacity
    ab = np.zeros((3, N))
    ab[0, 1:], ab[2, :-1] = -k[1:-1], -k[1:-1]
    ab[1] = 1 + k[:-1] + k[1:] + dt * p.B / p.capacity
    T = 28 - 40 * x**2
    for n in range(int(years / dt)):
        T = solve_banded((1, 1), ab, T + dt / p.capacity * (insolation * (1 - albedo(T, p)) - p.A + forcing))
        if VERBOSE and n % 10 == 0:
            print("step %d: mean %.2f after %.1f s" % (n, T.mean(), time.perf_counter() - started))  # noqa: UP031
    return T


def objective(p):
    control, doubled = equilibrium(p), equilibrium(Parameters(**vars(p)), forcing=3.7)
    north = x > 0
    ice_line = np.interp(0, control[north][::-1], x[north][::-1])
    return (np.mean(doubled - control) - 3) ** 2 + (np.degrees(np.arcsin(ice_line)) - 65) ** 2 / 100


def arguments():
    return (Parameters(D=0.6),)
