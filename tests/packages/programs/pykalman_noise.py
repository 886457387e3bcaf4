"""Tracking: likelihood of a series under a Kalman filter, by its noise levels."""

import numpy as np
from pykalman import KalmanFilter


def objective(p, series):
    model = KalmanFilter(
        transition_matrices=[[1.0, 1.0], [0.0, p["damping"]]],
        observation_matrices=[[1.0, 0.0]],
        transition_covariance=p["q"] * np.eye(2),
        observation_covariance=[[p["r"]]],
    )
    return model.loglikelihood(series)


def arguments():
    return {"damping": 0.9, "q": 0.1, "r": 2.0}, np.cumsum(np.random.default_rng(0).normal(size=15))
