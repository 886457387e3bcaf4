"""Lists of records, which are packed a field at a time."""

import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import tangential as tg


@dataclass
class Visit:
    dose: float
    kind: str
    extra: object


@dataclass(slots=True)
class Slotted:
    dose: float
    kind: str
    extra: object


class Row(NamedTuple):
    dose: float
    kind: str
    extra: object


def weight(dose, kind, extra):
    return dose * (2 if kind == "oral" else 3) + (-1 if extra is None else extra[0] * extra[1])


def of_objects(visits):
    return np.array([weight(visit.dose, visit.kind, visit.extra) for visit in visits])


def of_dicts(visits):
    return np.array([weight(visit.get("dose", 9), visit["kind"], visit["extra"]) for visit in visits])


def as_dict(dose, kind, extra):
    return {"kind": kind, "extra": extra} | ({"dose": dose} if dose > 0.3 else {})


def visits(make, seed, count=600):
    choose = random.Random(seed)
    return [
        make(
            choose.choice([choose.random(), choose.randrange(3), np.float64(choose.random())]),
            choose.choice(["oral", "drip", "patch"]),
            choose.choice([None, (choose.random(), choose.randrange(9))]),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("make", [Visit, Slotted, Row, as_dict])
def test_records_with_gaps_and_mixed_numbers(make):
    function = of_dicts if make is as_dict else of_objects
    for seed, count in enumerate((600, 700, 30)):
        given = visits(make, seed, count)
        np.testing.assert_allclose(tg.compiled(function)(given), function(given))
    # One item of a new kind, among many, needs new code.
    given = visits(make, 0)
    for odd in (make(0.5, "new", None), make(np.float32(0.75), "oral", (2, 0.5)), make(True, "oral", (1.0, 2, 3))):
        given[311] = odd
        np.testing.assert_allclose(tg.compiled(function)(given), function(given))


def test_an_item_that_is_chosen_comes_back_as_itself():
    given = visits(Visit, 1)

    def largest(visits):
        return max(visits, key=lambda visit: visit.dose + 0.1 * (visit.extra is None))

    assert tg.compiled(largest)(given) is largest(given)


def reinserts(x, rows):
    for row in rows:
        row["a"] = row.pop("a") + 1.0
    return x * x


def gains_by_path(x, rows):
    for turn in range(3):
        for row in rows:
            if row["a"] % 3 == turn:
                row["early"] = 1.0
            if row["a"] % 2 == turn % 2:
                row["late"] = 2.0
    return x * x


def reinserts_some(x, rows):
    for row in rows:
        row["c"] = 1.0
        if row["a"] > 20:
            del row["b"]
            row["b"] = 0.5
        row["c"] = 2.0
    return x * x


@pytest.mark.parametrize("function", [reinserts, gains_by_path, reinserts_some])
@pytest.mark.parametrize("is_mixed", [False, True])
def test_dicts_come_back_with_their_keys_in_order(function, is_mixed):
    def made():
        return [{"b": 0.5, "a": float(at)} if is_mixed and at % 5 else {"a": float(at), "b": 0.5} for at in range(600)]

    rows, expected = made(), made()
    function(1.0, expected)
    assert tg.gradient(function, wrt=0)(1.0, rows) == 2.0
    assert [list(row.items()) for row in rows] == [list(row.items()) for row in expected]
