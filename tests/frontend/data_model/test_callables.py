"""Bound methods and partials compare as in Python, or are refused."""

import functools
import math

import pytest
from scipy import stats

import tangential as tg


class Stepper:
    def __init__(self):
        self.step = self.implicit

    def implicit(self, x):
        return x

    def explicit(self, x):
        return 2 * x

    @classmethod
    def default(cls, x):
        return x


OTHER, DENSITY, POWER = Stepper(), stats.norm.pdf, functools.partial(math.pow, 2)


PLAIN = object.__new__(Stepper)  # which does not lead to itself


def subscribed_once(model):
    hooks = [model.explicit]
    for _ in range(2):
        if model.implicit not in hooks:
            hooks.append(model.implicit)
    hooks.remove(model.explicit)
    return len(hooks)


TESTS = {
    "equal": lambda model: model.step == model.implicit,
    "another method": lambda model: model.step != model.explicit,
    "another receiver": lambda model: model.step == OTHER.implicit,
    "among": lambda model: model.step in (abs, model.explicit, model.implicit),
    "of a class": lambda model: model.default == Stepper.default,
    "foreign": lambda model: (DENSITY == stats.norm.pdf) + 2 * (DENSITY == stats.norm.cdf),
    "a key": lambda model: {PLAIN.implicit: 2, PLAIN.explicit: 5}[PLAIN.explicit],
    "a list": subscribed_once,
    "different partials": lambda model: POWER is functools.partial(math.hypot, 2),
}


@pytest.mark.parametrize("name", TESTS)
def test_a_comparison(name):
    test = TESTS[name]
    for model in Stepper(), OTHER:
        assert tg.gradient(lambda x, model: x * (1 + test(model)), 0)(1.0, model) == 1 + test(model)


@pytest.mark.parametrize("function", [POWER, OTHER.step])
def test_an_identity_that_is_not_known_is_refused(function):
    with pytest.raises(tg.DifferentiationError, match="the same object"):
        tg.gradient(lambda x, one, other: x * (one is other), 0)(1.0, function, function)
