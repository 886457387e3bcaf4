"""Statistics: likelihood of a regression on counts, by its coefficients and dispersion."""

import numpy as np
import statsmodels.api as sm


def objective(params, model, proportions):
    return model.loglike(params) + proportions.loglike(params[:2])


def arguments():
    random = np.random.default_rng(0)
    design = sm.add_constant(random.normal(size=40))
    counts = sm.NegativeBinomial(random.poisson(3, 40), design)
    return np.array([1.0, 0.2, 0.5]), counts, sm.GLM(random.random(40) < 0.6, design, sm.families.Binomial())
