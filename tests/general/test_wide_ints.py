"""A call whose ints outgrow compiled code is undone, and made again in the general tier."""

import math

import pytest

import tangential as tg


def cosine(x, terms, log):
    log.append(terms)
    return sum((-1) ** k * x ** (2 * k) / math.factorial(2 * k) for k in range(terms))


def test_a_series_with_large_factorials(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    gradient, log = tg.gradient(cosine), []
    assert gradient(0.5, 9, log) == pytest.approx(-math.sin(0.5))
    with pytest.warns(tg.DifferentiationWarning, match="64 bits") as caught:
        assert gradient(1.5, 15, log) == pytest.approx(-math.sin(1.5))
    assert (log, caught[0].filename) == ([9, 15], __file__)


def test_a_strict_operator_raises():
    with pytest.raises(OverflowError, match="64 bits"):
        tg.gradient(cosine, strict=True)(1.5, 15, [])
