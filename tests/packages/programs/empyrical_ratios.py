"""Finance: risk-adjusted return of a portfolio, by its weights."""

import empyrical
import numpy as np
import pandas as pd


def objective(weights, returns):
    daily = returns @ weights
    return empyrical.sharpe_ratio(daily) + empyrical.max_drawdown(daily) + empyrical.sortino_ratio(daily)


def arguments():
    days = pd.bdate_range("2023-01-02", periods=60)
    return np.array([0.5, 0.3, 0.2]), pd.DataFrame(np.random.default_rng(0).normal(1e-3, 1e-2, (60, 3)), days)
