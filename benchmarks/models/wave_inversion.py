"""Geophysics: the misfit of acoustic seismograms, by the velocity in each cell."""

import numpy as np
from scipy.ndimage import gaussian_filter


def ricker(t, frequency=15.0):
    a = (np.pi * frequency * (t - 1 / frequency)) ** 2
    return (1 - 2 * a) * np.exp(-a)


def laplacian(u, h):
    out = np.zeros(u.shape)
    out[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    out /= h**2
    return out


def shoot(velocity, source, receivers, steps, dt=1e-3, h=10.0, border=6):
    velocity = np.pad(velocity, border, mode="edge")
    taper = [np.ones(n) for n in velocity.shape]
    for side in taper:
        side[:border] = side[: -border - 1 : -1] = np.exp(-((0.04 * np.arange(border, 0, -1)) ** 2))
    damping = np.outer(*taper)
    previous, current = np.zeros((2, *velocity.shape))
    traces = np.zeros((steps, len(receivers)))
    for n, amplitude in enumerate(ricker(np.arange(steps) * dt)):
        following = 2 * current - previous + (velocity * dt) ** 2 * laplacian(current, h)
        following[tuple(np.add(source, border))] += amplitude
        previous, current = current * damping, following * damping
        traces[n] = current[border + 1, receivers + border]
    return traces


def objective(velocity, sources, receivers, recorded):
    smooth = gaussian_filter(1000 * velocity, sigma=1)
    misfit = 0.0
    for source, data in zip(sources, recorded):
        spectrum = np.fft.rfft(shoot(smooth, source, receivers, len(data)) - data, axis=0)
        spectrum[np.fft.rfftfreq(len(data), 1e-3) > 40] = 0
        misfit += np.sum(np.abs(spectrum) ** 2) / len(data)
    dz, dx = np.gradient(velocity)
    return misfit + 0.01 * np.sqrt(dz**2 + dx**2 + 1e-4).sum()


def arguments():
    rng = np.random.default_rng(8)
    velocity = np.linspace(1.8, 2.6, 24)[:, None] + rng.normal(0, 0.05, (24, 36))
    return velocity, [(1, 8), (1, 27)], np.arange(2, 36, 3), rng.normal(0, 0.1, (2, 160, 12))
