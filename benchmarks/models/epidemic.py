"""Epidemiology: an age-structured SEIR model with interventions, under a negative binomial likelihood."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln


@dataclass
class Intervention:
    start: int
    stop: int
    effect: float

    def active(self, day):
        return self.start <= day < self.stop


@dataclass
class Disease:
    transmission: float
    susceptibility: np.ndarray
    latent_days: float = 4.5
    infectious_days: float = 5.0
    dispersion: float = 8.0
    interventions: list[Intervention] = field(default_factory=list)


def rates(y, day, disease, contacts, population):
    s, e, i, _ = np.split(y, 4)
    beta = disease.transmission
    for measure in disease.interventions:
        if measure.active(day):
            beta *= 1 - measure.effect
    infections = beta * disease.susceptibility * s * contacts.dot(i / population)
    onset, recovery = e / disease.latent_days, i / disease.infectious_days
    return np.concatenate([-infections, infections - onset, onset - recovery, recovery]), onset


def objective(disease, contacts, population, cases):
    y = np.r_[population - 10, np.full(len(population), 10.0), np.zeros(2 * len(population))]
    incidence = []
    for day in range(len(cases)):
        new = 0
        for _ in range(4):
            change, onset = rates(y, day, disease, contacts, population)
            y += 0.25 * change
            new += 0.25 * onset.sum()
        incidence.append(new)
    mean = 0.3 * np.array(incidence).reshape(-1, 7).sum(axis=1)
    k, weekly = disease.dispersion, cases.reshape(-1, 7).sum(1)
    log_likelihood = gammaln(weekly + k) - gammaln(k) - gammaln(weekly + 1)
    log_likelihood += k * np.log(k / (k + mean)) + weekly * np.log(mean / (k + mean))
    return -log_likelihood.sum()


def arguments():
    rng = np.random.default_rng(1)
    measures = [Intervention(30, 70, 0.45), Intervention(60, 100, 0.2)]
    disease = Disease(0.05, np.array([0.6, 0.9, 1.0, 1.2, 1.3]), interventions=measures)
    return disease, rng.uniform(0.5, 3, (5, 5)), np.array([2e5, 3e5, 3e5, 2e5, 1e5]), rng.poisson(60, 140)
