"""Spectroscopy: peaks of several shapes on a polynomial baseline, whose linear parameters are projected out."""

import numpy as np
from scipy import special


def gaussian(x, centre, width):
    return np.exp(-np.log(16) * ((x - centre) / width) ** 2)


def lorentzian(x, centre, width):
    return 1 / (1 + 4 * ((x - centre) / width) ** 2)


def mixed(x, centre, width, fraction=0.5):
    return fraction * lorentzian(x, centre, width) + (1 - fraction) * gaussian(x, centre, width)


def tailed(x, centre, width, *, tail):
    z = (x - centre) / width
    return np.exp(0.5 / tail**2 - z / tail) * special.erfc((1 / tail - z) / 2**0.5)


SHAPES = {function.__name__: function for function in (gaussian, lorentzian, mixed, tailed)}


def objective(peaks, x, counts):
    columns = []
    for peak in peaks:
        options = dict(peak)
        columns.append(SHAPES[options.pop("shape").lower()](x, **options))
    scaled = (x - x.min()) / (x.max() - x.min())
    design = np.hstack([np.transpose(columns), np.vander(scaled, 3)])
    sigma = np.sqrt(np.maximum(counts, 1))
    amplitudes, *_ = np.linalg.lstsq(design / sigma[:, None], counts / sigma, rcond=None)
    residual = (counts - design @ amplitudes) / sigma
    robust = np.where(abs(residual) < 2, residual**2, 4 * abs(residual) - 4)
    return robust.sum() / (x.size - design.shape[1]) + np.sum(np.minimum(amplitudes[: len(peaks)], 0) ** 2) * 1e-3


def arguments():
    x = np.linspace(500, 600, 400)
    counts = np.random.default_rng(16).poisson(50 + 400 * gaussian(x, 531, 5) + 200 * lorentzian(x, 566, 8))
    peaks = [
        {"shape": "Gaussian", "centre": 530.0, "width": 6.0},
        {"shape": "mixed", "centre": 565.0, "width": 7.0, "fraction": 0.7},
        {"shape": "tailed", "centre": 580.0, "width": 4.0, "tail": 1.5},
    ]
    return peaks, x, counts
