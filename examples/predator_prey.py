"""Fit a predator-prey model to 21 years of hare and lynx pelts, by differentiating a plain Runge-Kutta loop.

The data are the Hudson's Bay Company's pelt counts for 1900 to 1920, in thousands.
The model is Lotka and Volterra's: H' = H (a - b L), L' = L (d H - c).
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.optimize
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
START = {"a": 0.5, "b": 0.025, "c": 0.8, "d": 0.025, "H(1900)": 30.0, "L(1900)": 4.0}
STEPS_PER_YEAR = 50


def rates(state, parameters):
    hare, lynx = state
    a, b, c, d = parameters[:4]
    return np.array([hare * (a - b * lynx), lynx * (d * hare - c)])


def simulate(parameters, years):
    """The two populations at every step."""
    dt = 1.0 / STEPS_PER_YEAR
    path = np.zeros((years * STEPS_PER_YEAR + 1, 2))
    path[0] = parameters[4:]
    for step in range(len(path) - 1):
        state = path[step]
        k1 = rates(state, parameters)
        k2 = rates(state + 0.5 * dt * k1, parameters)
        k3 = rates(state + 0.5 * dt * k2, parameters)
        k4 = rates(state + dt * k3, parameters)
        path[step + 1] = state + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
    return path


def misfit(log_parameters, pelts):
    """The sum of squared log errors. Fitting logarithms keeps every parameter positive."""
    path = simulate(np.exp(log_parameters), len(pelts) - 1)
    return np.sum((np.log(path[::STEPS_PER_YEAR]) - np.log(pelts)) ** 2)


def standard_errors(log_parameters, pelts):
    """From the Hessian of the misfit at its minimum, for log errors that are independent and normal."""
    variance = misfit(log_parameters, pelts) / (pelts.size - len(log_parameters))
    covariance = 2.0 * variance * np.linalg.inv(tg.hessian(misfit)(log_parameters, pelts))
    return np.exp(log_parameters) * np.sqrt(np.diag(covariance))


def plot(parameters, destination):
    path = simulate(parameters, len(PELTS) - 1)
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

    start = np.log(list(START.values()))
    fit = scipy.optimize.minimize(tg.value_with_gradient(misfit), start, args=(PELTS,), jac=True, method="BFGS")
    if not fit.success:
        raise SystemExit(f"The fit did not converge: {fit.message}")

    parameters = np.exp(fit.x)
    print(f"Converged after {fit.nfev} gradients. Estimates and standard errors:")
    for name, value, error in zip(START, parameters, standard_errors(fit.x, PELTS)):
        print(f"  {name:7} = {value:<#7.4g} +/- {error:#.2g}")
    print(f"Sum of squared log errors = {fit.fun:.4f}")
    plot(parameters, destination)
    print(f"Saved the plot to {destination}")


if __name__ == "__main__":
    main()
