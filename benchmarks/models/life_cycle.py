"""Economics: a life-cycle savings model by endogenous grid points, matched to moments of simulated households."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import interp1d


class Preferences(NamedTuple):
    beta: float
    gamma: float
    periods: int = 30


def solve(preferences, interest=1.03, spread=0.15):
    beta, gamma, periods = preferences
    nodes, weights = np.polynomial.hermite.hermgauss(5)
    shocks, weights = np.exp(np.sqrt(2) * spread * nodes), weights / np.sqrt(np.pi)
    savings = np.geomspace(1e-3, 20, 40)
    cash, consumption = np.linspace(0, 50, 41), np.linspace(0, 50, 41)
    policies = [(cash, consumption)]
    for age in range(periods - 2, -1, -1):
        tomorrow = interest * savings[:, None] + (1.0 if age < 22 else 0.6) * shocks
        policy = interp1d(cash, consumption, fill_value="extrapolate")
        consumption = (beta * interest * policy(tomorrow) ** -gamma @ weights) ** (-1 / gamma)
        cash, consumption = np.insert(savings + consumption, 0, 0), np.insert(consumption, 0, 0)
        policies.insert(0, (cash, consumption))
    return policies


def objective(preferences, targets, households=100):
    rng = np.random.RandomState(7)
    wealth, panel = np.zeros(households), []
    for age, policy in enumerate(solve(preferences)):
        cash = 1.03 * wealth + (1.0 if age <= 22 else 0.6) * rng.lognormal(0, 0.15, size=households)
        wealth = cash - np.interp(cash, *policy)
        panel.append(wealth)
    panel = np.array(panel)
    moments = [
        np.median(panel[20]),
        panel[10].std(ddof=1),
        np.percentile(panel[5:25], 80),
        np.corrcoef(panel[9], panel[19])[0, 1],
    ]
    return np.sum((moments - targets) ** 2)


def arguments():
    return Preferences(0.96, 2.0), np.array([2.0, 0.5, 2.2, 0.6])
