import numpy as np
import pandas as pd
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees
from tangential._runtime import compiling

RATES = np.array([0.3, 0.1])


def visits(count, seed=0):
    rng = np.random.default_rng(seed)
    dose = np.where(rng.random(count) < 0.2, np.nan, rng.random(count))
    columns = {"dose": dose, "arm": rng.choice(["drug", "placebo"], count), "not a name": rng.integers(5, size=count)}
    return pd.DataFrame(columns, index=np.arange(count) * 2)


def by_name(rates, frame):
    given = (row for row in frame.itertuples() if not np.isnan(row.dose))
    return sum((rates[0] * row.dose + rates[1] * (row.arm == "drug") + row.Index / 100) ** 2 + row[3] for row in given)


def by_position(rates, frame):
    rows = frame.itertuples(index=False, name=None)
    next(rows, None)
    return rates[1] + sum(np.sin(rates[0] * count) * len(arm) for _, arm, count in rows)


@pytest.mark.parametrize("function", [by_name, by_position])
@pytest.mark.parametrize("count", [3, 200])
def test_the_rows_of_a_frame(function, count):
    assert_gradient_agrees(function, RATES, visits(count))


def test_new_rows_are_read_and_not_compiled_for(monkeypatch):
    compiled, frame = tg.compiled(by_name), visits(200)
    compiled(RATES, frame)
    monkeypatch.setattr(compiling, "make_version", None)
    frame.loc[10, "dose"] = 50.0
    for each in (frame, visits(300, 1)):
        assert compiled(RATES, each) == pytest.approx(by_name(RATES, each), rel=1e-12)


def test_columns_in_another_order_are_found_by_name():
    def function(rates, frame):
        return sum(rates[0] * row.a - row.b for row in frame.itertuples())

    compiled, frame = tg.compiled(function), pd.DataFrame({"a": np.arange(50.0), "b": np.ones(50)})
    for each in (frame, frame[["b", "a"]]):
        assert compiled(RATES, each) == pytest.approx(function(RATES, each), rel=1e-12)
