"""For tests that register rules."""

import math
from pathlib import Path

import numpy as np
import pytest

import tangential as tg
from tangential._declarations import registry

VECTOR = np.linspace(0.3, 1.4, 10)


@pytest.fixture(autouse=True)
def forget_rules():
    """The library's own rules stay, since each is registered only once, at first use."""
    before = {rule for rules in registry.rules.copy().values() for rule in rules}
    yield
    for key, rules in registry.rules.copy().items():
        if kept := tuple(rule for rule in rules if rule.builtin or rule in before):
            registry.rules[key] = kept
        else:
            del registry.rules[key]
    registry.version += 1


def sourceless(text, **names):
    return eval(text, {"np": np, "math": math, **names})


def refusal(code, operator, *arguments):
    """The text of the error, which has this code and points into a test."""
    with pytest.raises(tg.DifferentiationError) as caught:
        operator(*arguments)
    assert caught.value.code == code
    assert Path(caught.value.filename).name.startswith("test_")
    return str(caught.value)
