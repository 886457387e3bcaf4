"""Hydrology: a bucket model with snow, calibrated by the Nash-Sutcliffe efficiency."""

import numpy as np


def unit_hydrograph(base, length=7):
    days = np.arange(1, length + 1)
    curve = np.minimum(days / base, 1.0) ** 2.5
    return np.diff(curve, prepend=0.0)


def simulate(params, rain, temperature, evaporation):
    snow = upper = lower = 0
    soil = 0.5 * params["capacity"]
    runoff = np.zeros(len(rain))
    for day, (p, t, pet) in enumerate(zip(rain, temperature, evaporation)):
        if t < params["threshold"]:
            snow += p
            p = 0
        else:
            melt = min(snow, params["melt"] * (t - params["threshold"]))
            snow -= melt
            p += melt
        recharge = p * (soil / params["capacity"]) ** params["beta"]
        soil += p - recharge
        soil -= min(soil, pet * min(soil / (0.7 * params["capacity"]), 1))
        upper += recharge
        percolation = min(upper, params["percolation"])
        upper -= percolation
        lower += percolation
        fast, slow = params["k"][0] * upper, params["k"][1] * lower
        upper, lower = upper - fast, lower - slow
        runoff[day] = fast + slow
    return np.convolve(runoff, unit_hydrograph(params["base"]))[: len(rain)]


def objective(params, forcing, observed, warm_up=30):
    flow = simulate(params, *forcing.T)[warm_up:]
    observed = observed[warm_up:]
    return np.nansum((flow - observed) ** 2) / np.nansum((observed - np.nanmean(observed)) ** 2)


def arguments():
    rng = np.random.default_rng(0)
    season = np.sin(np.arange(730) * 2 * np.pi / 365)
    rain = rng.gamma(0.6, 6.0, 730) * (rng.random(730) < 0.5)
    forcing = np.column_stack([rain, 6 + 12 * season + rng.normal(0, 3, 730), 1.5 + 1.2 * season])
    observed = rng.gamma(2.0, 0.5, 730)
    observed[100:110] = np.nan
    params = {"capacity": 180.0, "beta": 2.1, "melt": 3.2, "threshold": 0.3, "percolation": 1.1, "base": 3.6}
    return params | {"k": (0.2, 0.03)}, forcing, observed
