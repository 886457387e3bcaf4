"""Optics: the reflectance of a stack of thin films by transfer matrices, in both polarizations."""

import cmath

import numpy as np

MATERIALS = {
    "silica": lambda wavelength: 1.45 + 3500 / wavelength**2,
    "titania": lambda wavelength: 2.2 + 45000 / wavelength**2 + 0.001j,
}


def admittance(index, cosine, polarization):
    if polarization == "s":
        return index * cosine
    if polarization == "p":
        return index / cosine
    raise ValueError(f"unknown polarization {polarization!r}")


def reflectance(layers, wavelength, angle, polarization, substrate=1.52):
    invariant = np.sin(np.radians(angle))
    matrix = np.identity(2, dtype=complex)
    for name, thickness in layers:
        index = MATERIALS[name](wavelength)
        cosine = cmath.sqrt(1 - (invariant / index) ** 2)
        phase = 2 * np.pi * index * thickness * cosine / wavelength
        eta = admittance(index, cosine, polarization)
        matrix = matrix.dot([[np.cos(phase), -1j * np.sin(phase) / eta], [-1j * eta * np.sin(phase), np.cos(phase)]])
    outside = admittance(1, np.cos(np.radians(angle)), polarization)
    b, c = matrix @ [1, admittance(substrate, np.sqrt(1 - (invariant / substrate) ** 2), polarization)]
    return abs((outside * b - c) / (outside * b + c)) ** 2


def objective(thicknesses, wavelengths):
    layers = [("titania" if k % 2 else "silica", d) for k, d in enumerate(thicknesses)]
    spectra = {p: np.array([reflectance(layers, w, 20, p) for w in wavelengths]) for p in "sp"}
    error = (spectra["s"] + spectra["p"]) / 2 - (wavelengths > 600)
    return np.sqrt(np.trapezoid(error**2, wavelengths) / np.ptp(wavelengths))


def arguments():
    return np.random.default_rng(7).uniform(50, 130, 12), np.linspace(400, 800, 41)
