"""Fit a predator-prey model to 21 years of hare and lynx pelts, by differentiating a plain Runge-Kutta loop.

The data are the Hudson's Bay Company's pelt counts for 1900 to 1920, in thousands.
The model is Lotka and Volterra's: hares breed and are eaten, and lynxes breed by eating and die.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tangential as tg

# fmt: off
HARE = [30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
        40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7]
LYNX = [4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
        8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6]
# fmt: on
PELTS = np.column_stack([HARE, LYNX])
FIRST_YEAR = 1900
STEPS_PER_YEAR = 50


@dataclass
class Model:
    """The defaults are the first guess."""

    hare_births: float = 0.5
    predation: float = 0.025
    lynx_deaths: float = 0.8
    lynx_births: float = 0.025
    start: np.ndarray = field(default_factory=lambda: PELTS[0].copy())

    def rates(self, state):
        hare, lynx = state
        return state * [self.hare_births - self.predation * lynx, self.lynx_births * hare - self.lynx_deaths]


def simulate(model, years):
    """The two populations at every step."""
    dt = 1.0 / STEPS_PER_YEAR
    path = np.zeros((years * STEPS_PER_YEAR + 1, 2))
    path[0] = model.start
    for step in range(len(path) - 1):
        state = path[step]
        k1 = model.rates(state)
        k2 = model.rates(state + 0.5 * dt * k1)
        k3 = model.rates(state + 0.5 * dt * k2)
        k4 = model.rates(state + dt * k3)
        path[step + 1] = state + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
    return path


def log_errors(model, pelts):
    return np.log(simulate(model, len(pelts) - 1)[::STEPS_PER_YEAR] / pelts)


def plot(model, destination):
    path = simulate(model, len(PELTS) - 1)
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for column, animal in enumerate(["Hare", "Lynx"]):
        axes.plot(FIRST_YEAR + np.arange(len(PELTS)), PELTS[:, column], f"oC{column}", label=f"{animal} pelts")
        axes.plot(FIRST_YEAR + np.arange(len(path)) / STEPS_PER_YEAR, path[:, column], f"C{column}", label="Model")
    axes.set(xlabel="Year", ylabel="Thousands", xticks=range(FIRST_YEAR, FIRST_YEAR + len(PELTS), 5), ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    destination.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(destination, dpi=150)


def main():
    parser = argparse.ArgumentParser(description="Fit a predator-prey model to hare and lynx pelts.")
    parser.add_argument("plot", nargs="?", type=Path, default="build/predator_prey.png", help="default: %(default)s")
    destination = parser.parse_args().plot

    fit = tg.least_squares(log_errors, Model(), args=(PELTS,), bounds={"": (0, None)}, x_scale="jac")
    print(fit)
    plot(fit.x, destination)
    print(f"Saved the plot to {destination}")


if __name__ == "__main__":
    main()
