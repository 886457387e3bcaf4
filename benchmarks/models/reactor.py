"""Chemical engineering: a stiff reaction network by implicit Euler steps, and the flash that follows it."""

from collections import defaultdict

import numpy as np
from scipy.constants import R
from scipy.optimize import brentq

SPECIES = ["A", "B", "C", "D"]
INDEX = {name: k for k, name in enumerate(SPECIES)}
REACTIONS = [({"A": 1}, {"B": 1}), ({"B": 2}, {"C": 1}), ({"A": 1, "C": 1}, {"D": 2})]
VOLATILITY = dict(zip(SPECIES, (3.0, 1.6, 0.4, 0.1)))


def production(concentrations, constants):
    net = defaultdict(float)
    for k, (reactants, products) in zip(constants, REACTIONS):
        rate = k * np.prod([concentrations[INDEX[name]] ** order for name, order in reactants.items()])
        for name, count in reactants.items():
            net[name] -= count * rate
        for name, count in products.items():
            net[name] += count * rate
    return np.array([net[name] for name in SPECIES])


def implicit_step(f, y, dt):
    z = y.copy()
    for _ in range(20):
        residual = z - y - dt * f(z)
        if np.linalg.norm(residual, np.inf) < 1e-13:
            return z
        jacobian = np.column_stack([(f(z + 1e-3 * e) - f(z - 1e-3 * e)) / 2e-3 for e in np.eye(len(z))])
        z -= np.linalg.solve(np.eye(len(z)) - dt * jacobian, residual)
    raise RuntimeError("Newton's method did not converge")


def objective(design):
    temperature, residence, *log_factors = design
    constants = np.exp(np.array(log_factors) - np.array([3e4, 3.5e4, 2.5e4]) / (R * 100 * temperature))
    y = np.array([1.0, 0, 0, 0])
    for _ in range(40):
        y = implicit_step(lambda c: production(c, constants), y, residence / 40)
    feed, ratios = y / y.sum(), np.fromiter(VOLATILITY.values(), float)
    vapour = brentq(lambda v: np.sum(feed * (ratios - 1) / (1 + v * (ratios - 1))), 0, 1, xtol=1e-14)
    return -vapour * (feed * ratios / (1 + vapour * (ratios - 1)))[SPECIES.index("B")]


def arguments():
    return ([3.5, 2.0, 9.8, 12.0, 8.0],)
