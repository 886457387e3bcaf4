"""Full-waveform inversion: a 2-D acoustic leapfrog with a sponge. Raise n and steps for a tape of gigabytes."""

import numpy as np
from scipy.ndimage import laplace


def shot(speed, steps):
    n, dt = len(speed), 0.3
    edge = np.minimum(np.arange(n), np.arange(n)[::-1])
    sponge = np.exp(-((0.015 * np.clip(15 - np.minimum.outer(edge, edge), 0, None)) ** 2))
    previous, current, traces = np.zeros((n, n)), np.zeros((n, n)), []
    for step in range(steps):
        a = (np.pi * 0.05 * (step * dt - 25)) ** 2
        following = 2 * current - previous + (speed * dt) ** 2 * laplace(current, mode="constant")
        following[17, n // 2] += (1 - 2 * a) * np.exp(-a)
        previous, current = current * sponge, following * sponge
        traces.append(current[17, ::4].copy())
    return np.array(traces)


def objective(params, observed):
    return 0.5 * np.sum((shot(params, len(observed)) - observed) ** 2)


def arguments(n=100, steps=600):
    truth = np.full((n, n), 1.5)
    truth[n // 2 :] = 2.0
    return np.full((n, n), 1.55), shot(truth, steps)
