"""Finance: a book of options, priced by formula, by a binomial tree and by Monte Carlo."""

import math
from abc import ABC, abstractmethod
from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.stats import norm


class Market(NamedTuple):
    spot: float
    rate: float
    volatility: float


class Side(Enum):
    CALL = 1
    PUT = -1


class Option(ABC):
    def __init__(self, strike, expiry, side=Side.CALL):
        self.strike, self.expiry, self.side = strike, expiry, side

    def payoff(self, spot):
        return np.maximum(self.side.value * (spot - self.strike), 0)

    @abstractmethod
    def price(self, market): ...


class European(Option):
    def price(self, market):
        spot, rate, sigma = market
        sign, spread = self.side.value, sigma * math.sqrt(self.expiry)
        d1 = (math.log(spot / self.strike) + (rate + sigma**2 / 2) * self.expiry) / spread
        discounted = self.strike * math.exp(-rate * self.expiry)
        return sign * (spot * norm.cdf(sign * d1) - discounted * norm.cdf(sign * (d1 - spread)))


class American(Option):
    steps = 101

    def price(self, market):
        dt = self.expiry / self.steps
        up = np.exp(market.volatility * np.sqrt(dt))
        p = (np.exp(market.rate * dt) - 1 / up) / (up - 1 / up)
        spots = market.spot * up ** np.arange(-self.steps, self.steps + 1, 2)
        values = self.payoff(spots)
        for _ in reversed(range(self.steps)):
            spots = spots[1:] / up
            values = np.exp(-market.rate * dt) * (p * values[1:] + (1 - p) * values[:-1])
            values = np.maximum(values, self.payoff(spots))
        return values[0]


class Asian(Option):
    def __init__(self, *terms, paths=500, seed=0, **more):
        super().__init__(*terms, **more)
        self.paths, self.seed = paths, seed

    def price(self, market):
        dt = self.expiry / 12
        shocks = np.random.default_rng(self.seed).standard_normal((self.paths, 12))
        shocks = np.vstack([shocks, -shocks])
        steps = (market.rate - 0.5 * market.volatility**2) * dt + market.volatility * dt**0.5 * shocks
        paths = market.spot * np.exp(np.cumsum(steps, axis=1))
        return math.exp(-market.rate * self.expiry) * self.payoff(paths.mean(axis=1)).mean()


def objective(market, book):
    return sum(quantity * option.price(market) for option, quantity in book)


def arguments():
    book = [(European(95, 0.5), 10), (American(105, 1.0, Side.PUT), -4), (Asian(100, 1.0, side=Side.PUT), 7)]
    return Market(101.3, 0.03, 0.22), book
