"""Astronomy: radial velocities of a star with several planets, with an offset for each instrument."""

import warnings
from dataclasses import dataclass

import numpy as np


@dataclass(slots=True)
class Planet:
    name: str
    period: float
    amplitude: float
    eccentricity: float
    periastron: float
    epoch: float = 0

    def anomaly(self, t, tolerance=1e-13):
        mean = np.mod(2 * np.pi * (np.asarray(t, dtype=float) - self.epoch) / self.period, 2 * np.pi)
        e = self.eccentricity
        eccentric = mean + 0.85 * e * np.sign(np.sin(mean))
        for iteration in range(50):
            step = (eccentric - e * np.sin(eccentric) - mean) / (1 - e * np.cos(eccentric))
            eccentric -= step
            if iteration > 2 and np.all(np.abs(step) < tolerance):
                break
        else:
            warnings.warn(f"Kepler's equation did not converge for {self.name}", stacklevel=2)
        return 2 * np.arctan2(np.sqrt(1 + e) * np.sin(eccentric / 2), np.sqrt(1 - e) * np.cos(eccentric / 2))

    def velocity(self, t):
        return self.amplitude * (
            np.cos(self.anomaly(t) + self.periastron) + self.eccentricity * np.cos(self.periastron)
        )


def objective(planets, data):
    if not all(0 <= planet.eccentricity < 1 for planet in planets):
        return float("inf")
    residual = data["velocity"] - np.sum([planet.velocity(data["time"]) for planet in planets], axis=0)
    weights = 1 / data["error"] ** 2
    for instrument in np.unique(data["instrument"]):
        own = data["instrument"] == instrument
        residual[own] -= np.average(residual[own], weights=weights[own])
    return np.sum(weights * residual**2)


def arguments():
    rng = np.random.default_rng(10)
    data = np.zeros(120, dtype=[("time", float), ("velocity", float), ("error", float), ("instrument", int)])
    data["time"], data["velocity"] = np.sort(rng.uniform(0, 300, 120)), rng.normal(0, 8, 120)
    data["error"], data["instrument"] = rng.uniform(1, 2, 120), rng.integers(0, 3, 120)
    return [Planet("b", 12.3, 9.0, 0.12, 0.8), Planet("c", 71.0, 4.0, 0.41, 2.2, 13.0)], data
