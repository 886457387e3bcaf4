"""Strings that the data choose, as keys and in comparisons. There are too many of them to be written out."""

import collections
import enum
import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees
from tangential._frontend.running.handlers import Callback

NAMES = [f"team {number}" for number in range(40)]


@dataclass
class Team(tg.Differentiable):
    attack: float
    form: np.ndarray


def games(count=3000, seed=0, kind=str):
    # Equal strings that are different objects, as from a file.
    pairs = np.random.default_rng(seed).integers(len(NAMES), size=(count, 2))
    return [(kind(f"team {home}"), kind(f"team {away}")) for home, away in pairs]


def skills():
    return dict(zip(NAMES, np.random.default_rng(1).normal(size=len(NAMES)).tolist()))


def by_name(skill, games):
    return sum(math.log1p(math.exp(skill[away] - skill[home])) for home, away in games)


def with_a_default(skill, games):
    some = {"team 3": skill["team 1"], "nobody": 2.0, "team 7": skill["team 2"] ** 2}
    total = sum(some.get(home, 0.5) * skill.get(away, 1.0) for home, away in games)
    return total + sum((home in some) + (away not in skill) for home, away in games)


def compared(skill, games):
    return sum(skill["team 0"] ** 2 * (home == away) + skill[home] * (away != "team 5") for home, away in games)


def tallied(skill, games):
    points, met = collections.defaultdict(float), set()
    points["team 3"] = 1.0
    for home, away in games:
        points[home] += skill[away] / 100
        met.add((home, away))
    return sum(each**2 for each in points.values()) * len(met) + points["team 4"] * (("team 1", "team 2") in met)


def indexed(skill, games):
    position = {}
    for home, _ in games:
        position.setdefault(home, len(position))
    values = np.array(list(skill.values()))
    return sum(values[position[away]] * values[position[home]] for home, away in games)


@pytest.mark.parametrize("function", [by_name, with_a_default, compared, tallied, indexed])
def test_they_need_no_callback(function, monkeypatch):
    assert_gradient_agrees(function, skills(), games())
    calls, original = [], Callback.__call__
    monkeypatch.setattr(Callback, "__call__", lambda *arguments: calls.append(1) or original(*arguments))
    others = games(2500, 1)
    assert tg.compiled(function)(skills(), others) == pytest.approx(function(skills(), others), rel=1e-12)
    assert not calls


def test_an_empty_dict_and_one_of_functions():
    def function(skill, games, nothing):
        shapes = {"team 1": math.sin, "team 2": abs}
        return sum(shapes.get(home, math.exp)(skill[away]) + nothing.get(home, 1.0) for home, away in games) / 100

    assert_gradient_agrees(function, skills(), games(), {})


def test_entries_that_are_structs():
    def function(teams, games):
        return sum(teams[home].attack * teams[away].form @ teams[home].form for home, away in games) / 100

    teams = {name: Team(value, np.array([value, 1.0])) for name, value in skills().items()}
    assert_gradient_agrees(function, teams, games())


def test_a_missing_key_raises_with_its_name():
    with pytest.raises(KeyError, match="a stranger"):
        tg.gradient(by_name)(skills(), [*games(), ("team 1", "a stranger")])


def test_strings_from_arguments_and_from_callbacks_meet_those_from_the_data():
    def function(skill, games, favourite):
        total, last = 0.0, favourite
        for home, away in games:
            total += skill[last] * (home == favourite) + skill[away.upper().lower()] * (last == away)
            last = home
        return total

    for favourite in ("team 1", "team 2"):
        assert_gradient_agrees(function, skills(), games(), favourite)


class Careless(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    def __ne__(self, other):
        return not self == other

    def __hash__(self):
        return hash(self.lower())


ODD = [np.str_("team 5"), Careless("TEAM 5"), enum.StrEnum("Club", {"A": "team 5"}).A]


@pytest.mark.parametrize("odd", ODD)
def test_a_constant_of_a_subclass_is_the_same_key(odd):
    def function(x):
        totals = {}
        for at, each in enumerate(x):
            totals[at % 2] = each
            totals[odd] = totals.get("team 5", 1.0) * each
        return sum(totals.values())

    assert_gradient_agrees(function, np.linspace(0.9, 1.2, 20))


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize("function", [compared, tallied])
@pytest.mark.filterwarnings("ignore:.*general-tier")
def test_a_subclass_keeps_its_meaning(function, odd, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    both = tg.value_with_gradient(function)
    for played in (games(), [*games(), (odd, odd)], [(odd, odd), *games()]):
        assert both(skills(), played)[0] == pytest.approx(function(skills(), played), rel=1e-12)


def test_a_long_sequence_of_letters_is_not_written_out():
    def function(rates, gene):
        bases = {"A": 0, "C": 1, "G": 2, "T": 3}
        pairs = sum(math.exp(rates[bases[first], bases[second]]) for first, second in itertools.pairwise(gene))
        return (pairs + sum(rates[0, 1] ** 2 for at in range(len(gene)) if gene[at] == gene[-at])) / len(gene)

    rng = np.random.default_rng(0)
    for length in (100_000, 40):
        assert_gradient_agrees(function, rng.normal(size=(4, 4)), "".join(rng.choice(list("ACGT"), length)))


@pytest.mark.parametrize(
    "column", [np.array, lambda x: np.array(x, object), pd.Series], ids=["text", "object", "Series"]
)
def test_a_column_of_strings_is_compared_element_by_element(column):
    def function(x, kinds):
        return np.sum(np.where(kinds == "call", x, x**2)) + np.sum(x[np.asarray("put" != kinds)])

    assert_gradient_agrees(function, np.arange(1.0, 4.0), column(["call", "put", "call"]))


def by_methods(weights, labels):
    total = 0.0
    for label in labels:
        name, _, number = label.upper().partition(" ")
        total += weights[int(number) % 3] * len(name) * (label.count("1") + label.startswith("team 2")) ** 2
        total += sum(weights["ACG".index(letter)] for letter in "GATTACA".replace("T", "") if number < "2")
    return total


def test_a_method_is_called_once_for_each_different_string(monkeypatch):
    labels, calls, call = [home for home, _ in games()], [], Callback.__call__
    monkeypatch.setattr(Callback, "__call__", lambda *given: calls.append(None) or call(*given))
    operator, weights = tg.value_with_gradient(by_methods), np.array([0.5, 1.5, -2.0])
    for given in (labels, [label.replace("team", "side") for label in reversed(labels)]):
        value, gradient = operator(weights, given)
        np.testing.assert_allclose([value, *gradient], [by_methods(x, given) for x in (weights, *np.eye(3))], 1e-12)
    assert len(calls) < len(labels)


def test_more_different_strings_than_are_remembered():
    labels = [f"team {number * number % 5003}" for number in range(6000)]
    weights = np.array([0.5, 1.5, -2.0])
    assert tg.compiled(by_methods)(weights, labels) == pytest.approx(by_methods(weights, labels), 1e-12)
