"""The algebra, against the same operations on one flat vector."""

import operator
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tangential as tg
from support.structures import Layer, Network, Pair, flat, network, random_tangent, random_value

FUNCTIONS = "sqrt cos sin tan acos asin atan cosh sinh tanh acosh asinh atanh exp exp2 expm1 log log2 log10 log1p"


@dataclass
class Point(tg.Differentiable, tg.VectorProtocol, tg.PointwiseMultiplicative, tg.ElementaryFunctions):
    x: float
    y: np.ndarray


def assert_close(t, u):
    assert type(t) is type(u) and tg.key_paths(t) == tg.key_paths(u)
    assert_allclose(flat(t), flat(u), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_vector_space_laws(seed):
    rng = np.random.default_rng(seed)
    value = random_value(rng)
    t, u, v = (random_tangent(rng, value) for _ in range(3))
    a, b = rng.normal(size=2)
    shaped = tg.zero_tangent_vector(value)
    for zero in (shaped, type(t).zero):
        assert t + zero == zero + t == t - zero == t
        assert t + -t == 0 * t == a * zero == zero * t == -zero == zero
        assert zero - t == -t
        assert tg.inner(t, zero) == 0
        assert_array_equal(flat(tg.moved(value, along=zero)), flat(value))
    for w in (v, type(t).zero, type(t).one):
        assert t + w == w + t and t * w == w * t
        assert_close((t + u) + w, t + (u + w))
        assert_close(a * (t + w), a * t + a * w)
        assert_close(t * (u + w), t * u + t * w)
        assert_close(tg.moved(tg.moved(value, along=t), along=w), tg.moved(value, along=t + w))
        assert tg.inner(t, a * u + w) == pytest.approx(a * tg.inner(u, t) + tg.inner(t, w))
    assert 1 * t == type(t).one * t == t
    assert_close((a + b) * t, a * t + b * t)
    assert_close(a * (b * t), (a * b) * t)
    assert_close(t * t.reciprocal, shaped + type(t).one)
    assert_allclose(flat(tg.moved(value, along=t)), flat(value) + flat(t))
    assert tg.inner(t, u) == pytest.approx(flat(t) @ flat(u))
    assert tg.norm(t) == pytest.approx(np.linalg.norm(flat(t)))


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow])
@pytest.mark.parametrize("scalar", [2, 0.5, np.float64(1.5), np.array(3.0)])
def test_operators(operation, scalar):
    rng = np.random.default_rng(0)
    value = random_value(rng)
    pairs = [[abs(random_tangent(rng, value)) for _ in range(2)], [Point(1.0, np.ones(2)), Point(2.0, np.full(2, 3.0))]]
    for t, u in pairs:
        assert_allclose(flat(operation(t, u)), operation(flat(t), flat(u)))
        assert_allclose(flat(operation(t, scalar)), operation(flat(t), scalar))
        assert_allclose(flat(operation(scalar, t)), operation(scalar, flat(t)))


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_elementary_functions(name):
    shift = 1.0 if name == "acosh" else 0.0
    for t in (Point(0.25, np.array([0.5, 0.75])), Pair.TangentVector(first=[0.25], second={"a": np.array([0.5])})):
        result = getattr(type(t), name)(t + shift)
        assert type(result) is type(t) and result == getattr(np, name)(t + shift)
        assert_allclose(flat(result), getattr(np, name)(flat(t) + shift))


def test_powers_and_roots():
    t = Point(8.0, np.array([-27.0, 1.0]))
    assert_allclose(flat(Point.root(t, 3)), [2, -3, 1])
    assert_allclose(flat(Point.root(abs(t), 2)), np.sqrt([8, 27, 1]))
    assert_allclose(flat(Point.pow(t, 2)), [64, 729, 1])
    assert_allclose(flat(Point.pow(t, Point(0.5, np.array([1.0, 3.0])))), [8**0.5, -27, 1])
    assert_allclose(flat(Point.exp10(t)), [1e8, 1e-27, 10])
    assert_allclose(flat(np.maximum(t, -t)), [8, 27, 1])


def test_floats_give_inf_and_nan_as_arrays_do():
    t = Pair.TangentVector(first=0.0, second=-1.0)
    with np.errstate(all="ignore"):
        assert_array_equal(flat(1.0 / t), [np.inf, -1])
        assert_array_equal(flat(t**0.5), [0, np.nan])


def test_fills_are_closed_and_take_the_shape_beside_them():
    tangent = Network.TangentVector
    fill = tangent.sqrt(tangent.zero) + 1e-8
    assert isinstance(fill, tangent)
    assert np.exp(tangent.zero) == tangent.one == (2 * tangent.one).reciprocal * 2 != fill
    result = network().zero_tangent_vector + fill
    assert [layer.weight.shape for layer in result.layers] == [(2, 3), (2,)]
    assert result.layers[1].weight.dtype == np.float32 and type(result.scale) is float
    assert_allclose(flat(result), 1e-8)
    with pytest.raises(ValueError, match="no shape"):
        tg.flatten(fill)
    with pytest.raises(ValueError, match="no shape"):
        tg.norm(fill)
    with pytest.raises(ValueError, match="does not match"):
        fill + Pair(1.0, 2.0).zero_tangent_vector


def test_a_users_dataclass_is_its_own_tangent_and_keeps_the_protocols_equality():
    point = Point(1.0, np.ones(2))
    assert Point.TangentVector is Point
    assert point == Point(1.0, np.ones(2)) != Point(1.0, np.array([1.0, 2.0]))
    assert Point.zero + point == point == Point.one * point
    point.move(along=point)
    assert point == Point(2.0, np.full(2, 2.0))


def test_a_field_that_is_not_its_own_tangent_makes_the_tangent_derived():
    @dataclass
    class Tally(tg.Differentiable, tg.AdditiveArithmetic):
        total: float
        count: int

    assert Tally.TangentVector is not Tally
    assert Tally.zero + Tally(1.0, 2) + Tally(2.0, 3) == Tally(3.0, 5)
    assert type((Tally.zero - Tally(1.0, 2)).count) is int


def test_a_struct_has_only_the_protocols_that_it_subclasses():
    @dataclass
    class Additive(tg.AdditiveArithmetic):
        x: float

    @dataclass
    class Scaled(tg.VectorProtocol):
        x: float

    assert 2 * Scaled(1.0) - 1 == Scaled(1.0)
    for operation in (lambda: 2 * Additive(1.0), lambda: Additive(1.0) + 1, lambda: Scaled(1.0) * Scaled(1.0)):
        with pytest.raises(TypeError, match="unsupported operand"):
            operation()


def test_a_field_that_cannot_support_a_protocol_is_named():
    @dataclass
    class Labelled(tg.VectorProtocol):
        x: float
        label: str

    assert not tg.conforms(Labelled, tg.VectorProtocol)
    with pytest.raises(TypeError, match="field `label`"):
        Labelled(1.0, "a") + Labelled(2.0, "b")


@pytest.mark.parametrize("operation", [operator.add, operator.mul, np.maximum, tg.inner])
def test_a_mismatch_names_the_key_path_and_never_broadcasts(operation):
    t, u = network().zero_tangent_vector, network().zero_tangent_vector
    u.layers[0].weight = np.zeros(3)
    with pytest.raises(ValueError, match=r"`layers\[0\]\.weight`.*\(2, 3\).*\(3,\)"):
        operation(t, u)
    u.layers.pop()
    with pytest.raises(ValueError, match=r"`layers`.*length 2.*length 1"):
        operation(t, u)
    with pytest.raises(TypeError, match=r"Layer\.TangentVector"):
        operation(t, Layer(np.ones(1), 1.0).zero_tangent_vector)


def test_a_complex_number_counts_as_two_real_ones():
    assert tg.norm([3 + 4j]) == 5
    assert tg.inner([np.array([1 + 2j])], [np.array([3 + 5j])]) == 13
