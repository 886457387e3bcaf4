"""Cosmology: misfit of supernova distances, by the expansion rate and the density of matter."""

import astropy.units as u
import numpy as np
from astropy.cosmology import FlatLambdaCDM


def objective(p, redshifts, distances):
    universe = FlatLambdaCDM(H0=p["H0"] * u.km / u.s / u.Mpc, Om0=p["Om0"])
    return np.sum((universe.luminosity_distance(redshifts).to_value(u.Gpc) - distances) ** 2)


def arguments():
    return {"H0": 70.0, "Om0": 0.3}, np.array([0.1, 0.5, 1.0]), np.array([0.45, 2.9, 6.5])
