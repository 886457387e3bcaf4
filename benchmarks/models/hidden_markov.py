"""Movement ecology: a hidden Markov model of step lengths, over several tracks with gaps."""

from types import SimpleNamespace

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax


def stationary(transition):
    n = len(transition)
    return np.linalg.solve((np.identity(n) - transition + 1).T, np.ones(n))


def forward(log_start, log_transition, log_emission):
    alpha = np.empty_like(log_emission)
    alpha[0] = log_start + log_emission[0]
    for t in range(1, len(alpha)):
        alpha[t] = logsumexp(alpha[t - 1][:, np.newaxis] + log_transition, axis=0) + log_emission[t]
    return logsumexp(alpha[-1])


def objective(model, tracks):
    logits = model.logits.copy()
    np.fill_diagonal(logits, 2.0)
    transition = softmax(logits, axis=1)
    total = 0
    for steps in tracks.values():
        seen = ~np.isnan(steps)
        log_emission = np.zeros((steps.size, len(transition)))
        for state, (shape, mean) in enumerate(zip(model.shapes, model.means)):
            log_emission[seen, state] = stats.gamma.logpdf(steps[seen], a=shape, scale=mean / shape)
        total -= forward(np.log(stationary(transition)), np.log(transition), log_emission)
    return total


def arguments():
    rng = np.random.default_rng(5)
    tracks = {f"elk {k}": rng.gamma(2, 1.0, 100 + 37 * k) for k in range(3)}
    tracks["elk 1"][10:14] = np.nan
    return SimpleNamespace(logits=rng.normal(size=(3, 3)), shapes=[1.2, 2.0, 4.0], means=[0.4, 1.5, 4.0]), tracks
