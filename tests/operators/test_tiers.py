"""Which tier takes a call, and what the user is told."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import tangential as tg
from support.rules import forget_rules  # noqa: F401


@pytest.fixture(autouse=True)
def either_tier(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")


def odd(x):
    class Holder:
        square = np.sum((x - 1) ** 2)

    return Holder.square


def test_one_warning_gives_the_line_and_the_reason():
    def function(x):
        return odd(x)

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [tg.gradient(function)(x) for x in (2.0, 3.0)] == [2.0, 4.0]
    (warning,) = (each.message for each in caught)
    assert (warning.code, warning.lineno) == ("general-tier", odd.__code__.co_firstlineno + 1)
    assert "a class cannot be defined" in str(warning)


def test_other_arguments_still_compile():
    operator = tg.gradient(lambda x, inner: inner(x))
    with pytest.warns(tg.DifferentiationWarning):
        assert operator(2.0, odd) == 2.0
    with warnings.catch_warnings(action="error"):
        assert operator(0.0, np.sin) == 1.0


@pytest.mark.parametrize(
    "make",
    [
        lambda f: tg.gradient(f, strict=True),
        tg.compiled,
        tg.hessian,
        lambda f: tg.gradient(tg.gradient(f)),
        lambda f: tg.gradient(tg.differentiable(f)),
    ],
)
def test_what_is_strict_is_refused_before_it_runs(make):
    calls = []

    def function(x):
        calls.append(x)
        return odd(x)

    with pytest.raises(tg.DifferentiationError, match="unsupported"):
        make(function)(2.0)
    assert not calls


def test_an_array_of_objects_is_no_type_error():
    with pytest.warns(tg.DifferentiationWarning):
        assert tg.gradient(lambda x: x * np.array([[None] * 3]).size)(1.0) == 3.0


def test_explain_says_what_runs_where_and_has_no_effects(tmp_path):
    calls = []

    def function(x):
        calls.append(x)
        total = odd(x) + np.linalg.det(x * np.eye(2))
        (tmp_path / "log").write_text("ran")
        return total

    text = tg.explain(function, 2.0)
    assert "a class cannot be defined" in text and "1 x numpy.linalg.det: compiled" in text
    assert f"test_tiers.py:{function.__code__.co_firstlineno + 3}" in text.splitlines()[-1]
    assert not calls and not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*general-tier")
@pytest.mark.parametrize("method", ["L-BFGS-B", "Nelder-Mead"])
def test_minimize(method):
    np.testing.assert_allclose(tg.minimize(odd, np.zeros(2), method=method).x, 1.0, atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*general-tier")
@pytest.mark.parametrize("strict", [False, True])
def test_a_simulator_runs_only_on_the_real_number(tmp_path, strict):
    def simulate(x):
        with open(tmp_path / "runs", "a") as file:
            file.write(f"{x} ")
        return float((tmp_path / "runs").read_text().split()[-1]) ** 2

    @tg.derivative(of=simulate)
    def rule(x):
        return tg.ValueWithPullback(simulate(x), lambda t: 2 * x * t)

    assert tg.gradient(lambda x: 2 * simulate(x), strict=strict)(3.0) == 12.0
    assert (tmp_path / "runs").read_text() == "3.0 "


@pytest.mark.filterwarnings("ignore:.*general-tier")
def test_a_callback_runs_as_often_as_in_python(tmp_path):
    def cost(t):
        with open(tmp_path / "runs", "a") as file:
            file.write(".")
        return (t - 2) ** 2

    def function(x):
        return x * scipy.optimize.minimize_scalar(cost).x

    function(1.0)
    once = (tmp_path / "runs").read_text()
    assert tg.gradient(function)(1.0) == pytest.approx(2.0)
    assert (tmp_path / "runs").read_text() == once * 2


def test_an_unknown_tier(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", "fast")
    with pytest.raises(ValueError, match="'compiled' or 'general'"):
        tg.gradient(odd)


@pytest.mark.filterwarnings("ignore:.*general-tier")
def test_a_descriptor_that_can_only_be_set():
    class Doubling:
        def __set__(self, instance, value):
            vars(instance)["size"] = 2 * value

    class Box:
        size = Doubling()

    box = Box()
    box.size = 1.5
    assert tg.gradient(lambda x: x * box.size)(1.0) == 3.0


def test_an_error_of_the_functions_own_comes_with_no_warning():
    with warnings.catch_warnings(action="error"), pytest.raises(AttributeError, match="nothing"):
        tg.gradient(lambda x: x.nothing)(1.0)


@pytest.mark.filterwarnings("ignore:.*general-tier")
def test_a_private_default_and_a_foreign_new():
    class Odd:
        __new__ = eval("lambda cls: object.__new__(cls)")

        def __init__(self, *, __size=2.0):
            self.size = __size

    assert tg.gradient(lambda x: x * Odd().size)(1.0) == 2.0


def test_series_with_other_labels_are_aligned():
    series = pd.Series([1.0, 2.0], ["a", "b"])
    operator = tg.gradient(lambda x: (series * x + series.iloc[::-1] * x * x).max())
    with pytest.warns(tg.DifferentiationWarning, match="general-tier") as caught:
        assert [operator(1.0) for _ in range(2)] == [6.0, 6.0]
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*general-tier")
def test_a_cache_that_compares_bytes():
    class Model:
        key, value = np.zeros(1), 0.0

    model = Model()

    def function(x):
        if x.tobytes() != model.key.tobytes():
            model.key, model.value = x.copy(), np.sum(x**2)
        return model.value + x[0]

    for _ in range(2):
        assert tg.gradient(function)(np.array([3.0])) == pytest.approx([7.0])
