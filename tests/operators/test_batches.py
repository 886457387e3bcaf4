"""`vmap`, beside a loop and beside JAX."""

import math
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close, curvatures, slopes

ROWS = np.random.default_rng(0).uniform(-1, 1, (12, 10))


@pytest.fixture(params=["compiled", "general"])
def tier(request, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", request.param)


def settle(x, rate):
    state, turns = x.copy(), 0
    while turns < 3 + 4 * (x[0] > 0):
        state[1:] += rate * np.sin(state[:-1])
        turns += 1
    return 0 if x[1] < -0.5 else np.sum(state**2)


def test_bodies_branch_loop_and_write(tier):
    rows = ROWS[np.argsort(ROWS[:, 1])]  # the first result is an int
    assert_close(tg.vmap(settle, (0, None))(rows, 0.1), np.array([settle(row, 0.1) for row in rows]), 1e-13)


def test_writes_reach_the_batch_and_what_is_shared(tier):
    def step(row, total):
        row *= 2
        total += row
        return total

    rows, total = ROWS.copy(), np.zeros(10)
    assert_close(tg.vmap(step, (0, None))(rows, total), np.cumsum(2 * ROWS, 0))
    assert_close(rows, 2 * ROWS)
    assert_close(total, 2 * ROWS.sum(0))


class Sample(NamedTuple):
    features: np.ndarray
    label: np.ndarray


@dataclass
class Model(tg.Differentiable):
    weights: np.ndarray
    bias: float
    name: str = "model"


def loss(model, sample):
    logits = model.weights @ sample.features + model.bias * np.arange(3)
    return np.log(np.sum(np.exp(logits))) - logits[sample.label]


def test_gradients_for_each_sample(tier):
    model, samples = Model(ROWS[:3], 0.5), Sample(ROWS, np.arange(12) % 3)
    values, gradients = tg.vmap(tg.value_with_gradient(loss), (None, 0))(model, samples)
    assert type(gradients) is Model.TangentVector
    for at, sample in enumerate(map(Sample, *samples)):
        value, gradient = tg.value_with_gradient(loss)(model, sample)
        assert_close([values[at], gradients.bias[at]], [value, gradient.bias], 1e-13)
        assert_close(gradients.weights[at], gradient.weights, 1e-13)


def test_a_struct_as_a_batch_shares_what_is_not_an_array(tier):
    def scaled(model):
        return Model(model.weights * model.bias, model.weights.sum(), model.name)

    found = tg.vmap(scaled)(Model(ROWS, 2.0))
    assert found.name == "model"
    assert_close(found.weights, 2 * ROWS)
    assert_close(found.bias, ROWS.sum(1))
    assert_close(tg.vmap(scaled, (Model(None, 0),))(Model(ROWS[0], ROWS[:, 0])).weights, np.outer(ROWS[:, 0], ROWS[0]))


def combine(x, options, shift=0.0):
    return {"outer": x[:, None] * options["a"] + shift, "flags": [x[0] > 0, options["b"] * 1j], "nothing": None}


@pytest.mark.parametrize(
    ("in_axes", "out_axes"),
    [(0, 0), ((1, {"a": None, "b": 0}), -1), ([-1, {"a": 0, "b": None}], {"outer": 1, "flags": 0, "nothing": 0})],
)
def test_axes_are_those_of_jax(tier, in_axes, out_axes):
    jax = pytest.importorskip("jax")
    arguments, shift = (ROWS[:10], {"a": ROWS[2:], "b": ROWS[0]}), ROWS[1]
    found = tg.vmap(combine, in_axes, out_axes)(*arguments, shift=shift)
    expected = jax.vmap(combine, in_axes, out_axes)(*arguments, shift=shift)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected)):
        assert ours.dtype.kind == theirs.dtype.kind
        assert_close(ours * 1, theirs * 1)


def test_it_nests(tier):
    def distance(a, b):
        return math.sqrt(np.sum((a - b) ** 2))

    table = tg.vmap(tg.vmap(distance, (None, 0)), (0, None))(ROWS, ROWS[:5])
    assert_close(table, np.linalg.norm(ROWS[:, None] - ROWS[:5], axis=2))


def total(rate, rows):
    return np.sum(
        np.sin(tg.vmap(lambda p: settle(p["x"], p["rate"]), ({"x": 0, "rate": None},))({"x": rows, "rate": rate}))
    )


def test_operators_of_a_vmap(tier):
    mapped = tg.vmap(settle, (0, None))
    assert_close(tg.gradient(total)(0.1, ROWS), slopes(lambda rate: total(rate, ROWS), 0.1), 1e-5)
    expected = slopes(lambda rows: mapped(rows, 0.1), ROWS)
    assert_close(tg.jacobian(mapped)(ROWS, 0.1), expected)
    assert_close(tg.jacobian(mapped, sparse=True)(ROWS, 0.1).toarray(), expected.reshape(12, -1))
    assert_close(tg.pullback(mapped)(ROWS, 0.1)(np.ones(12)), expected.sum(0))
    assert_close(tg.differential(mapped, "rate")(ROWS, 0.1)(1.0), slopes(lambda rate: mapped(ROWS, rate), 0.1))


def test_second_derivatives_both_ways():
    assert_close(tg.hessian(total)(0.1, ROWS[:2]), curvatures(lambda rate: total(rate, ROWS[:2]), 0.1), 1e-3)
    for operator in (tg.hessian, tg.jacobian):
        expected = [operator(settle)(row, 0.1) for row in ROWS]
        assert_close(tg.vmap(operator(settle), (0, None))(ROWS, 0.1), np.array(expected), 1e-12)
    products = tg.vmap(tg.hessian_vector_product(settle), (None, 0, None))(ROWS[1], np.eye(10), 0.1)
    assert_close(products, tg.hessian(settle)(ROWS[1], 0.1), 1e-12)

    def spread(rate):
        return np.var(tg.vmap(tg.gradient(settle), (0, None))(ROWS, rate))

    assert_close(tg.gradient(spread)(0.1), slopes(spread, 0.1))


def test_a_vmap_of_a_pullback(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")

    def rows(x):
        return tg.vmap(tg.pullback(np.cumsum)(x))(np.eye(len(x)))

    assert_close(tg.compiled(rows)(ROWS[0]), np.tri(10))
    assert_close(rows(ROWS[0]), np.tri(10))


def test_a_shape_that_depends_on_the_data(tier):
    def largest(row):
        return row[row >= np.median(row)]

    assert_close(tg.vmap(largest)(ROWS), np.array([largest(row) for row in ROWS]))
    assert_close(tg.jacobian(tg.vmap(largest))(ROWS[:3]), slopes(tg.vmap(largest), ROWS[:3]))
    with pytest.raises(ValueError, match="cannot stack results of shapes"):
        tg.vmap(lambda row: row[row > 0])(ROWS)


def test_one_awkward_member_among_many_is_mended():
    def ratio(x, calls):
        calls += 1
        return math.expm1(x) / x if x != 0 else 1.0

    points, calls = np.linspace(0, 1, 20_000), np.zeros(1)
    assert_close(tg.vmap(tg.gradient(ratio), (0, None))(points, calls)[[0, -1]], [0.5, 1.0])
    assert calls == len(points)


def test_draws_and_prints_come_in_order(tier, capsys):
    def noisy(x, numbers):
        print(int(x))
        return x + numbers.normal()

    found = tg.vmap(noisy, (0, None))(np.arange(3.0), np.random.default_rng(1))
    assert_close(found, np.arange(3) + np.random.default_rng(1).normal(size=3))
    assert capsys.readouterr().out == "0\n1\n2\n"


def test_a_body_that_does_not_compile(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")

    def price(x):
        return x * x * int(x)

    with pytest.warns(tg.DifferentiationWarning, match="general-tier"):
        assert_close(tg.vmap(tg.gradient(price))(np.array([1.5, 2.5])), [3.0, 10.0])
        assert_close(tg.jacobian(tg.vmap(price))(np.array([1.5, 2.5])), np.diag([3.0, 10.0]))


@pytest.mark.parametrize(
    ("in_axes", "arguments", "message"),
    [
        (0, (ROWS, ROWS[:11]), "batches of 12 and 11 members"),
        (0, (ROWS, 1.0), "give None in `in_axes`"),
        ((2, None), (ROWS, 1.0), "axis 2 of a value of rank 2"),
        ((0,), (ROWS, ROWS), r"axes for the parts \[0\]"),
        (None, (ROWS, ROWS), "no array to map over"),
    ],
)
def test_mistakes(tier, in_axes, arguments, message):
    with pytest.raises(ValueError, match=message):
        tg.vmap(lambda a, b: a + b, in_axes)(*arguments)


def test_an_empty_batch_and_a_pickle():
    assert pickle.loads(pickle.dumps(tg.vmap(np.cos)))(ROWS[:0]).shape == (0, 10)


def test_a_batch_that_threads_share():
    def layer(weights, x):
        return np.sum(np.tanh(weights @ np.sin(weights @ x)))

    numbers, mapped = np.random.default_rng(3), tg.vmap(tg.gradient(layer), (None, 0))
    weights, rows = numbers.normal(size=(30, 30)), numbers.normal(size=(3000, 30))
    assert_close(mapped(weights, rows)[::97], np.array([tg.gradient(layer)(weights, x) for x in rows[::97]]), 1e-12)
    with pytest.raises(ValueError, match="mismatch in its core dimension"):
        mapped(weights, rows[:, 1:].copy())


def test_an_unmapped_result_must_be_the_same_for_every_member(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    assert tg.vmap(lambda x, y: (x, 2 * y), (0, None), (0, None))(ROWS, 1.5)[1] == 3.0
    with pytest.raises(ValueError, match="differs from member to member"):
        tg.vmap(np.sin, out_axes=None)(ROWS)
    with pytest.raises(ValueError, match="cannot stack a csr_array"):
        tg.vmap(tg.jacobian(np.sin, sparse=True))(ROWS)
