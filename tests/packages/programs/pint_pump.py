"""Units: power of a pump, by its pipe's diameter and its flow."""

import numpy as np
import pint

units = pint.UnitRegistry()


def objective(p):
    diameter, flow = p[0] * units.inch, units.Quantity(p[1], "liter/minute")
    speed = flow / (np.pi * diameter**2 / 4)
    drop = 0.02 * (30 * units.meter) / diameter * units("998 kg/m**3") * speed**2 / 2
    return np.sqrt((drop * flow).to("watt") ** 2 + (5 * units.watt) ** 2).magnitude


def arguments():
    return (np.array([1.5, 120.0]),)
