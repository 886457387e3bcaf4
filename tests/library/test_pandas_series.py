"""Arithmetic on a column gives a `Series`, with all that sets it apart from an array."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import tangential as tg

FRAME = pd.DataFrame(
    {"t": [1.0, 2.0, 4.0, 3.0], "y": [0.5, 0.7, 0.2, 0.9], "gaps": [1.0, np.nan, 3.0, 0.5], "k": [3, 1, 2, 5]},
    index=[3, 2, 1, 0],
)
FRAME["single"] = FRAME["y"].astype(np.float32)


def assert_same(found, expected):
    assert isinstance(found, pd.Series) == isinstance(expected, pd.Series)
    if isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, check_index_type=False)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def assert_differentiates(function, *data):
    assert_same(tg.compiled(function)(0.6, *data), function(0.6, *data))
    expected = (np.asarray(function(0.6 + 1e-6, *data)) - np.asarray(function(0.6 - 1e-6, *data))) / 2e-6
    forward = tg.value_with_differential(function, wrt="x")(0.6, *data)
    assert_same(forward.value, function(0.6, *data))
    np.testing.assert_allclose(forward.differential(1.0), expected, atol=1e-7)
    weights = np.ones_like(expected) if np.ndim(expected) else 1.0
    pullback = tg.value_with_pullback(function, wrt="x")(0.6, *data).pullback
    np.testing.assert_allclose(pullback(weights), np.sum(expected), atol=1e-7)


DIFFERENTIABLE = {
    "series": lambda x, f: f["y"] - x * f["t"],
    "named": lambda x, f: -abs(f["y"] * x) + f["y"],
    "deviation": lambda x, f: (f["y"] * x).std() + (f["y"] - x * f["t"]).var(ddof=2) + np.std(f["y"] * x),
    "ufuncs": lambda x, f: np.exp(x * f["y"]).std() + x * np.log(f["y"]).std() + np.hypot(f["y"], x).var(),
    "special": lambda x, f: scipy.special.expit(x * f["y"]).std() + scipy.stats.norm.pdf(x * f["y"]).std(),
    "gaps": lambda x, f: (f["gaps"] - x).sum() + np.mean(f["gaps"] + x) + x * np.sum(f["gaps"]) + (x + f["gaps"]).std(),
    "gaps in the middle": lambda x, f: (x + f["gaps"]).max() + np.min(x + f["gaps"]) + (x + f["gaps"]).median(),
    "running": lambda x, f: (x + f["gaps"]).cumsum().sum() + np.cumprod(x * f["y"]).std() + (x * f["y"]).prod(),
    "labels": lambda x, f: (f["y"] * x)[0] + (f["t"] * x).loc[1] ** 2 + (f["t"] * x).iloc[0] + (x * f["k"]).iat[1],
    "selection": lambda x, f: (f["y"] * x)[f["t"] > 1.5] + (f["y"] * x).iloc[1:],
    "own mask": lambda x, f: (f["y"] - x)[f["y"] * x > 0.2].std(),
    "arrays": lambda x, f: (np.arange(4.0) * x + f["y"]).std() + (f["y"] * x).values.std() + np.sum([x, 1, 2, x] * f.y),
    "plain functions": lambda x, f: np.where(f["t"] > 2, x * f["y"], 0).std() + np.diff(x * f["t"]).std(),
    "products": lambda x, f: (x * f["y"]) @ f["t"] + np.dot(x * f["y"], f["t"]) + (np.eye(4) @ (x * f["y"])).std(),
    "bounds": lambda x, f: (x * f["t"]).clip(1, 2).std() + np.clip(x * f["t"], None, f["k"]).std() + (x * f.y).abs()[1],
    "made inside": lambda x, f: (x * f["y"].shift(1).fillna(0.0) - f["t"].rolling(2, min_periods=1).mean()).std(),
    "builtin sum": lambda x, f: sum(x * f[name] for name in ("t", "y")).std() + sum(x * f["y"]) + len(x * f["y"]),
    "filled": lambda x, f: (x + f["gaps"]).fillna(2 * x),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivative(name):
    assert_differentiates(DIFFERENTIABLE[name], FRAME)


IN_PYTHON = {
    "method": lambda x, f: (x * f["y"]).rolling(2).mean(),
    "keyword": lambda x, f: (x * f["gaps"]).sum(skipna=False) + x,
    "function": lambda x, f: np.flip(x * f["y"]),
    "frame": lambda x, f: f[["t", "y"]].mul(x * f["y"], axis=0).sum().sum(),
    "operator on a frame": lambda x, f: (f[["t", "y"]].T - x * f["y"]).sum().sum(),
    "constructor": lambda x, f: pd.DataFrame({"a": x * f["y"]})["a"].sum(),
}


@pytest.mark.parametrize("name", IN_PYTHON)
def test_the_rest_of_pandas_gives_the_value_and_refuses_the_derivative(name):
    function = IN_PYTHON[name]
    assert_same(tg.compiled(function)(0.6, FRAME), function(0.6, FRAME))
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda x: x + np.sum(function(x, FRAME)))(0.6)


VALUES = {
    "precision": lambda x, f: f["single"] * np.float64(x),
    "ints": lambda x, f: (f["k"] * 2) // 3 % 2,
    "masks": lambda x, f: ~(f["y"] > x) & (f["t"] * x < 2),
    "membership": lambda x, f: [2 in x * f["y"], 7 in x * f["y"], isinstance(x * f["y"], pd.Series)],
    "positions": lambda x, f: [np.argmax(x * f["gaps"]), (x * f["gaps"]).idxmin(), (x * f["gaps"]).count()],
    "truths": lambda x, f: [(0 * f["gaps"]).any(), np.all(x * f["gaps"]), (x * f["gaps"]).isna().sum()],
    "rounded": lambda x, f: np.round(x * f["t"], 1).astype(int),
    "frames": lambda x, f: np.asarray(f) * np.isclose(f, 0.5) + np.real(f).std() + np.shape(f)[0],
    "index": lambda x, f: (x * f["y"]).index * 2 + (x * f["y"]).shape[0],
}


@pytest.mark.parametrize("name", VALUES)
def test_value(name):
    assert_same(tg.compiled(VALUES[name])(0.6, FRAME), VALUES[name](0.6, FRAME))


def test_unlike_labels_are_refused_and_never_paired_by_position():
    def function(x, left, right):
        return np.sum((x * left - right) ** 2)

    assert_differentiates(function, FRAME["y"], FRAME["t"])
    with pytest.raises(tg.DifferentiationError, match="different labels"):
        tg.gradient(function, wrt="x")(0.6, FRAME["y"], FRAME["t"].sort_index())


def test_jacobian_and_hessian_of_residuals():
    def residuals(p):
        return FRAME["y"] - p[0] * FRAME["t"] - p[1]

    design = -np.column_stack([FRAME["t"], np.ones(4)])
    np.testing.assert_allclose(tg.jacobian(residuals)(np.ones(2)), design)
    np.testing.assert_allclose(tg.hessian(lambda p: (residuals(p) ** 2).sum())(np.ones(2)), 2 * design.T @ design)


def updated_in_a_loop(x, f):
    residual = f["y"].copy()
    for k in range(30):
        residual -= x * f["t"] / (k + 1)
    return residual.std()


def updated_under_two_names(x, f):
    first = second = x * f["y"]
    first += f["t"]
    second *= x
    return first.std()


def updated_in_parts(x, f):
    series = x * f["y"]
    series[0] = x**2
    series.iloc[0] = x**3
    series[f["t"] == 2] = 0
    return series


def an_array_takes_a_series(x, f):
    total = array = np.zeros(4)
    total[1:] = (x * f["t"]).iloc[1:]
    total += x * f["y"]
    return total.std() + array.std() + np.add(x, f["y"], out=array).std() + array[0]


def kept_in_a_list(x, f):
    parts = []
    for k in range(40):
        parts.append(x * k + f["y"] if k % 2 else x * f["t"])
    return sum(part.std() for part in parts) + np.stack(parts).sum()


@dataclass
class Holder:
    series: pd.Series


def constants_under_other_names(x, f):
    first, second = f["y"].copy(), f["t"].copy()
    holder, chosen = Holder(first), first if x > 0 else second
    holder.series *= 2
    chosen += second
    return x * first.sum()


@pytest.mark.parametrize(
    "function",
    [
        updated_in_a_loop,
        updated_under_two_names,
        updated_in_parts,
        an_array_takes_a_series,
        kept_in_a_list,
        constants_under_other_names,
    ],
)
def test_writes(function):
    assert_differentiates(function, FRAME)


def test_a_stale_name_is_refused():
    def function(x):
        first, second = FRAME["y"].copy(), FRAME["t"].copy()
        chosen = first if x > 0 else second
        chosen *= x
        return first.sum() + chosen.sum()

    with pytest.raises(tg.DifferentiationError, match="another name"):
        tg.gradient(function)(0.6)


def test_the_callers_series_is_constant():
    def function(x):
        column = FRAME["y"]
        column -= x
        return column.sum()

    with pytest.raises(tg.DifferentiationError, match="constant data"):
        tg.compiled(function)(0.6)
    with pytest.raises(tg.DifferentiationError, match="constant data"):
        tg.compiled(lambda: FRAME.fillna(0, inplace=True))()
    assert FRAME["gaps"].hasnans


def test_a_column_of_another_dtype_is_not_taken_for_the_first():
    def function(column):
        return (2 * column > 1).isna().sum() + (2 * column).sum()

    compiled = tg.compiled(function)
    for dtype in ("float64", "Float64", "float32"):
        assert compiled(FRAME["gaps"].astype(dtype)) == function(FRAME["gaps"].astype(dtype))
