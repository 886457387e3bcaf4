"""Thermodynamics: fugacity and enthalpy of a gas mixture, by its state and an interaction parameter."""

from thermo import PRMIX


def objective(p):
    mixture = PRMIX(
        T=p["T"],
        P=p["P"],
        Tcs=[190.6, 305.3],
        Pcs=[46.0e5, 48.7e5],
        omegas=[0.011, 0.099],
        zs=[0.7, 0.3],
        kijs=[[0.0, p["k"]], [p["k"], 0.0]],
    )
    return mixture.lnphis_g[0] + mixture.H_dep_g / 1e3


def arguments():
    return ({"T": 280.0, "P": 2e6, "k": 0.02},)
