"""Biostatistics: a stratified Cox model with tied times, spline terms and an elastic net, on float32 data."""

import numpy as np


def basis(x, knots):
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    return np.column_stack([x, cubes[:, :-1] - cubes[:, -1:]])


def partial_likelihood(risk, times, events):
    order = np.argsort(-times, kind="stable")
    risk, times, events = risk[order], times[order], events[order]
    at_risk = np.logaddexp.accumulate(risk)
    last_tied = np.searchsorted(-times, -times, side="right") - 1
    return np.sum((risk - at_risk[last_tied])[events])


def objective(beta, age, covariates, times, events, strata, alpha=0.3):
    standard = (covariates - covariates.mean(0)) / covariates.std(0)
    design = np.concatenate([basis(age / 50, np.quantile(age / 50, [0.1, 0.5, 0.9])), standard], axis=-1)
    risk = design.astype(beta.dtype) @ beta
    total = 0.0
    for stratum in range(int(strata.max()) + 1):
        (members,) = np.where(strata == stratum)
        if members.size and events[members].any():
            total += partial_likelihood(risk.take(members), times[members], events[members])
    penalty = alpha * np.linalg.norm(beta, 1) + (1 - alpha) / 2 * np.sum(np.square(beta))
    return -total / np.count_nonzero(events) + 0.01 * penalty


def arguments(count=600):
    rng = np.random.default_rng(18)
    age, covariates = rng.uniform(30, 80, count).astype(np.float32), rng.normal(size=(count, 9)).astype(np.float32)
    times, strata = rng.integers(1, 60, count), rng.integers(0, 4, count, np.int8)
    return rng.normal(0, 0.3, 12), age, covariates, times, rng.random(count) < 0.6, strata
