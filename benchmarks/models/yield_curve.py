"""Fixed income: bootstrap a discount curve from swap quotes, and value a portfolio of dated bonds on it."""

import bisect
import datetime as dt
from dataclasses import dataclass, field
from math import exp, log

TODAY = dt.date(2024, 1, 15)


def year_fraction(date):
    return (date - TODAY).days / 365.25


@dataclass
class Curve:
    times: list = field(default_factory=lambda: [0.0])
    log_discounts: list = field(default_factory=lambda: [0.0])

    def __call__(self, t):
        k = min(max(bisect.bisect_left(self.times, t), 1), len(self.times) - 1)
        (t0, t1), (y0, y1) = self.times[k - 1 : k + 1], self.log_discounts[k - 1 : k + 1]
        return exp(y0 + (y1 - y0) * (t - t0) / (t1 - t0))

    def add_swap(self, years, rate):
        self.times.append(years)
        self.log_discounts.append(-rate * years)
        for _ in range(30):
            annuity = sum(0.5 * self(0.5 * k) for k in range(1, 2 * years))
            self.log_discounts[-1] = log((1 - rate * annuity) / (1 + 0.5 * rate))


@dataclass(frozen=True)
class Bond:
    maturity: dt.date
    coupon: float
    notional: int = 100

    def cash_flows(self):
        t = year_fraction(self.maturity)
        yield t, self.notional
        while t > 0:
            yield t, self.notional * self.coupon / 2
            t -= 0.5


def objective(quotes, bonds):
    curve = Curve()
    for tenor in sorted(quotes, key=lambda name: int(name.rstrip("Y"))):
        curve.add_swap(int(tenor[:-1]), quotes[tenor] / 100)
    return sum(amount * curve(t) for bond in bonds for t, amount in bond.cash_flows())


def arguments():
    quotes = {"1Y": 4.8, "10Y": 3.7, "2Y": 4.3, "5Y": 3.8, "30Y": 3.5, "20Y": 3.75}
    return quotes, [Bond(dt.date(2025 + k, 1 + k % 12, 20), 0.02 + 0.001 * k) for k in range(24)]
