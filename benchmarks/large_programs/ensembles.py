"""Functions of one member of a batch: the loss of a small network on one sample, and one orbit of an ensemble.

Each takes NumPy or `jax.numpy` as `xp`, and only the orbit's loop has to be written again for JAX.
"""

import itertools

import numpy as np

STEPS, DT = 200, 0.02


def network_loss(layers, x, label, xp=np):
    for weight, bias in layers[:-1]:
        x = xp.tanh(weight @ x + bias)
    logits = layers[-1][0] @ x + layers[-1][1]
    return xp.log(xp.sum(xp.exp(logits))) - logits[label]


def network_arguments(count=512, sizes=(16, 32, 32, 4)):
    numbers = np.random.default_rng(0)
    layers = [(numbers.normal(size=(m, n)) / np.sqrt(n), np.zeros(m)) for n, m in itertools.pairwise(sizes)]
    return layers, numbers.normal(size=(count, sizes[0])), numbers.integers(0, sizes[-1], count)


def step(state, rates, xp=np):
    def slope(y):
        return xp.array([y[0] * (rates[0] - rates[1] * y[1]), y[1] * (rates[3] * y[0] - rates[2])])

    k1 = slope(state)
    k2 = slope(state + 0.5 * DT * k1)
    k3 = slope(state + 0.5 * DT * k2)
    return state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + DT * k3))


def orbit_loss(rates, state):
    for _ in range(STEPS):
        state = step(state, rates)
    return np.sum((state - 1.0) ** 2)


def orbit_arguments(count=1000):
    numbers = np.random.default_rng(1)
    return numbers.uniform(0.8, 1.2, (count, 4)), numbers.uniform(0.5, 1.5, (count, 2))
