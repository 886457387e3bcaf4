"""Checks that a pass of the optimizer applies to a function, and keeps what it does."""

import re

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close


def count_runs(rewriter, monkeypatch):
    runs, run = [], rewriter.run
    monkeypatch.setattr(rewriter, "run", lambda *given: runs.append(run(*given)))
    return runs


def assert_gradient(function, x, *others):
    direction = np.random.default_rng(x.size).uniform(0.5, 1.5, x.shape)
    value, gradient = tg.value_with_gradient(function, 0)(x, *others)
    assert value == pytest.approx(function(x, *others), 1e-11)
    slope = (function(x + 1e-7 * direction, *others) - function(x - 1e-7 * direction, *others)) / 2e-7
    assert_close(np.sum(gradient * direction), slope, 1e-5)


def assert_same_error(function, *arguments):
    with pytest.raises((ArithmeticError, ValueError, IndexError)) as expected:
        function(*arguments)
    with pytest.raises(expected.type, match=re.escape(str(expected.value)[:12])):
        tg.gradient(function, 0)(*arguments)
    return expected.type
