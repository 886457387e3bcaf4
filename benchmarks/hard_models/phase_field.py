"""The Allen-Cahn equation on a periodic square, by a semi-implicit spectral method; fit how fast it separates."""

import numpy as np


def objective(params, start, steps=40, dt=0.1):
    diffusion, reaction = params
    down, across = 2 * np.pi * np.fft.fftfreq(len(start)), 2 * np.pi * np.fft.rfftfreq(len(start))
    damping, u = 1 + dt * diffusion * (down[:, None] ** 2 + across**2), start
    for _ in range(steps):
        u = np.fft.irfft2(np.fft.rfft2(u + dt * reaction * (u - u**3)) / damping)
    return (np.mean(u**2) - 0.5) ** 2


def arguments():
    return np.array([1.0, 0.5]), np.random.default_rng(0).normal(0, 0.3, (64, 64))
