"""A mean-reverting price with jumps, drawn one step at a time; fit its pull, its noise and the size of a jump."""

import numpy as np


def objective(params, steps=20_000):
    pull, noise, jump = params
    rng, price, total = np.random.default_rng(0), 0.0, 0.0
    for _ in range(steps):
        price += -0.01 * pull * price + 0.1 * noise * rng.standard_normal()
        if rng.random() < 0.1:
            price += rng.normal(0.0, jump)
        total += price**2
    return (total / steps - 0.3) ** 2


def arguments():
    return (np.array([1.0, 0.5, 0.2]),)
