"""Scattering: neutron contrast of a mixture, by its share of heavy water and its density."""

import periodictable


def objective(p):
    solvent = periodictable.mix_by_volume("D2O@1.1", p["share"], "H2O@1", 1 - p["share"])
    real, _, incoherent = periodictable.neutron_sld(solvent, density=p["density"], wavelength=4.75)
    return real + incoherent / 10


def arguments():
    return ({"share": 0.4, "density": 1.04},)
