"""Structured arrays and arrays of strings, as arguments."""

import numpy as np
import pytest

import tangential as tg


def records(count=20):
    table = np.zeros(count, dtype=[("time", float), ("band", np.int32), ("place", float, 2), ("name", "U3")])
    table["time"], table["band"], table["place"] = np.cos(np.arange(count)), np.arange(count) % 3, [1.0, 2.0]
    table["name"] = np.resize(["put", "cap", "put"], count)
    return table


def by_fields(rates, table):
    return np.sum(np.exp(rates[table["band"]] * table["time"]) * table["place"][:, 1])


def by_names(rates, table):
    names, times = table["name"], table["time"]
    total = sum(rates[0] * time for name, time in zip(names, times) if name == "put")
    return total + sum(rates[{"put": 1, "cap": 2}[names[-1 - at]]] ** 2 * times[at] for at in range(len(table)))


def after_a_renaming(rates, table):
    names = table["name"]
    np.copyto(names, "cap", where=table["band"] == 0)
    return sum(rates[0] * at for at in range(len(names)) if names[at] == "put") + np.sum(rates)


def after_a_change(rates, table):
    first = by_fields(rates, table)
    np.random.default_rng(0).shuffle(table)
    return first + np.sum(rates[0] * table["time"] * np.arange(len(table)))


def through_a_field(rates, table):
    table["time"][0] = 5.0
    return rates[0] * table[0]["time"] + by_fields(rates, table)


@pytest.mark.filterwarnings("ignore:.*general-tier")
@pytest.mark.parametrize("function", [by_fields, by_names, after_a_renaming, after_a_change, through_a_field])
def test_the_fields_of_a_structured_array(function, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    rates, operator = np.array([0.1, 0.2, 0.3]), tg.value_with_gradient(function, 0)
    for count in (20, 31):
        ours, theirs = records(count), records(count)
        value, gradient = operator(rates, ours)
        assert value == pytest.approx(function(rates, theirs), 1e-12) and (ours == theirs).all()
        steps = [[function(rates + sign * step, records(count)) for sign in (1, -1)] for step in 1e-6 * np.eye(3)]
        np.testing.assert_allclose(gradient, [(up - down) / 2e-6 for up, down in steps], 1e-6)


@pytest.mark.parametrize("function", [by_fields, by_names])
def test_fields_are_read_with_no_callback(function):
    assert "Calls back into Python:\n  never" in tg.explain(function, np.ones(3), records(), wrt=0)
