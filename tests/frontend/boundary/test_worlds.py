"""A differentiated value that passes through a foreign object is refused, and never just lost."""

import queue
from collections import Counter, deque

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import tangential as tg
from support.cpython import assert_gradient_agrees, differentiated_at

FRAME = pd.DataFrame({"t": [1.0, 2.0, 4.0], "y": [0.5, 0.7, 0.2]})


def element_of_a_sparse_matrix(x):
    matrix = scipy.sparse.lil_matrix((2, 2))
    matrix[0, 0] = x
    return matrix.toarray().sum() + x


def method_of_a_sparse_matrix(x):
    matrix = scipy.sparse.lil_matrix((2, 2))
    matrix.setdiag(x)
    return (matrix.tocsr() @ np.ones(2)).sum() + x


def product_by_a_rule(x):
    matrix = scipy.sparse.lil_matrix((2, 2))
    matrix[0, 0] = x
    return (matrix @ np.ones(2)).sum() + x


def element_of_a_masked_array(x):
    masked = np.ma.array([1.0, 1.0, 1.0], mask=[0, 1, 0])
    masked[0] = x
    return masked.sum() + x


def column_of_a_frame(x):
    frame = FRAME.copy()
    frame["y"] = x
    return frame["y"].sum() + x


def cell_of_a_frame_on_the_turn_before(x):
    frame, total = FRAME.copy(), x
    for _ in range(50):
        total += np.sum(frame.to_numpy())
        frame.loc[0, "y"] = x
    return total


def series_under_another_name(x):
    series = alias = pd.Series([1.0, 2.0])
    alias *= x
    return series.sum() + x


def coefficient_of_a_polynomial(x):
    polynomial = np.poly1d([1.0, 2.0])
    polynomial[0] = x
    return float(polynomial(1.0)) + x


def view_that_was_made_before(x):
    counts = Counter({0: 1.0})
    values = counts.values()
    counts[0] = x
    return sum(values) + x


def attribute_of_any_object(x):
    holder = queue.Queue()
    holder.amount = x
    return float(holder.amount) + x


@pytest.mark.parametrize(
    "function",
    [
        element_of_a_sparse_matrix,
        method_of_a_sparse_matrix,
        product_by_a_rule,
        element_of_a_masked_array,
        column_of_a_frame,
        cell_of_a_frame_on_the_turn_before,
        series_under_another_name,
        coefficient_of_a_polynomial,
        view_that_was_made_before,
        attribute_of_any_object,
    ],
)
def test_the_value_is_right_and_the_gradient_is_refused(function):
    assert tg.compiled(function)(0.5) == pytest.approx(function(0.5))
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(function)(0.5)


@differentiated_at(0.5)
def test_constants_in_a_sparse_matrix(x):
    matrix = scipy.sparse.lil_matrix((3, 3))
    for k in range(3):
        matrix[k, k] = k + 1.0
    return np.sum((matrix.toarray() @ np.full(3, x)) ** 2)


@differentiated_at(0.5)
def test_recording_beside_the_data(x):
    results = FRAME.copy()
    results["fit"] = x * FRAME["t"].to_numpy()
    return np.sum((x * FRAME["t"].to_numpy() - FRAME["y"].to_numpy()) ** 2)


@differentiated_at(0.5)
def test_a_series_with_one_name_takes_a_differentiated_value(x):
    residual = FRAME["y"].copy()
    residual -= x * FRAME["t"].to_numpy()
    return np.sum(residual**2)


def standardize(series):
    series -= series.mean()
    series /= series.std()


@differentiated_at(0.5)
def test_a_helper_changes_the_callers_series(x):
    series = FRAME["y"].copy()
    standardize(series)
    return np.sum(np.exp(x * series.to_numpy()))


def test_a_history_beside_a_set():
    def function(x, history, chosen):
        history.append(float(x[0]))
        return sum(x[k] ** 2 for k in range(len(x)) if k in chosen) + sum(x[k] for k in chosen) / len(chosen)

    assert_gradient_agrees(function, np.arange(4.0), deque(), {1, 2})
