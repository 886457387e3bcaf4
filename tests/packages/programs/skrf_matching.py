"""Microwaves: reflection of a matching network, by its inductance and capacitance."""

import numpy as np
import skrf


def objective(p, line):
    network = line.inductor(p[0] * 1e-9) ** line.shunt_capacitor(p[1] * 1e-12) ** line.load(0.4)
    return np.mean(network.s_mag**2)


def arguments():
    return np.array([4.0, 1.0]), skrf.media.DefinedGammaZ0(skrf.Frequency(1, 2, 11, "GHz"))
