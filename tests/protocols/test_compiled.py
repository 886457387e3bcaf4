"""Inside compiled code the protocols do what they do in plain Python, errors included."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.agreement import assert_compiles, assert_differentiates, assert_fails_alike
from support.structures import Frozen, Layer, Named, Network, Pair, Plain, network, random_tangent, random_value
from tangential.manifolds import Rotation, Sphere

Tangent = Network.TangentVector


def ones(x):
    return tg.zero_tangent_vector(x) + 1.0


def some_tangent(x):
    return random_tangent(np.random.default_rng(0), x)


def layers(count):
    """More than 16 make a list that compiled code keeps in memory."""
    return [Layer(np.arange(2.0 + index % 2) + index, 0.5 * index) for index in range(count)]


def everything(x, t):
    vector, unflatten = tg.flatten(x)
    results = (
        tg.zero_tangent_vector(x),
        tg.zero_tangent_vector_initializer(x)(),
        np.maximum(2.0 * t - t * t, -t) / 3,
        tg.inner(t, t),
        tg.norm(x),
        tg.moved(x, along=t),
        tg.sum_tied(x, t),
        vector,
        unflatten(2 * vector),
    )
    tg.move([x], along=[t])
    return results


@pytest.mark.parametrize("seed", range(6))
def test_random_structures(seed):
    rng = np.random.default_rng(seed)
    x = random_value(rng, 3)
    assert_compiles(everything, x, random_tangent(rng, x))


@pytest.mark.parametrize(
    "x",
    [
        network(),
        Network(layers(20)),
        [0.5 * index for index in range(40)],
        [None if index % 3 else np.full(index, 1.0) for index in range(20)],
        Pair([], {}),
        Pair(np.ones((4, 5)), np.ones(8)),
        Pair(np.array([1 + 2j, 3j]), 1j),
        Pair(np.float32(2), np.array(3.0)),
        Pair(OrderedDict(a=1.0), defaultdict(list, b=[2.0])),
        Layer(np.zeros((0, 3)), 2),
        Pair(np.ones((20, 30), order="F"), np.arange(200.0)[::-2]),
    ],
    ids=["network", "long", "floats", "optionals", "empty", "small", "complex", "scalars", "dicts", "int", "layouts"],
)
def test_kinds_of_structure(x):
    assert_compiles(everything, x, some_tangent(x))


def elementary(t):
    return (
        (Tangent.sqrt(t), Tangent.cos(t), Tangent.sin(t), Tangent.tan(t), Tangent.acos(t), Tangent.asin(t)),
        (Tangent.atan(t), Tangent.cosh(t), Tangent.sinh(t), Tangent.tanh(t), Tangent.acosh(t + 1), Tangent.asinh(t)),
        (Tangent.atanh(t), Tangent.exp(t), Tangent.exp2(t), Tangent.exp10(t), Tangent.expm1(t), Tangent.log(t)),
        (Tangent.log2(t), Tangent.log10(t), Tangent.log1p(t), Tangent.root(-t, 3), Tangent.root(t, 2)),
        (Tangent.pow(t, t), Tangent.pow(t, 2), t**0.5, 2**t, 1 - t, 1 / t, t.reciprocal, +t, abs(-t)),
    )


def test_every_elementary_function():
    t = Tangent(layers=[Layer.TangentVector(weight=np.float32([0.2, 0.4]), bias=0.1)], scale=0.3)
    assert_compiles(elementary, t)
    assert_differentiates(lambda t: tg.norm(elementary(t)), Tangent(layers=[], scale=0.3))


def test_a_scalar_on_either_side():
    assert_compiles(lambda t, a: (a * t, t / a, np.float32(2) * t, np.array(2.0) + t), ones(network()), np.float64(3))


def with_fills(t, given):
    zero, one = Tangent.zero, Tangent.one
    total = zero
    for _ in range(3):
        total += t
    mixed = Tangent(layers=[Layer.TangentVector.zero, t.layers[1]], scale=2)
    comparisons = t == t, t != t, t == zero, 0 * t == zero, zero == one, given == zero
    fills = np.sqrt(zero) + 1e-8, one / 4, given * 2, one.scale, one.layers[0].bias, one.layers[1].weight
    return total, t * one, zero - t, given + t, mixed + t, t + mixed, tg.inner(t, one), comparisons, fills


def test_fills():
    assert_compiles(with_fills, some_tangent(network()), Tangent.one * 3)
    assert_compiles(lambda x, t: (tg.moved(x, along=t), x.move(along=Tangent.one)), network(), Tangent.zero)
    assert_differentiates(lambda s, x: tg.norm(tg.moved(x, along=s * Tangent.one)), 0.5, network())


@dataclass
class Tally(tg.AdditiveArithmetic):
    count: int
    totals: list[float]


def test_a_users_struct_keeps_its_ints_and_lists():
    assert_compiles(lambda x: (x + x, -x, x + Tally.zero, x == x), Tally(2, [1.0, 2.0]))


def test_each_zero_of_a_users_struct_is_new():
    @dataclass
    class Point(tg.AdditiveArithmetic):
        x: float

    def f(step):
        total = Point.zero
        total.x += step
        return total

    assert [tg.compiled(f)(1.0).x for _ in range(2)] == [1, 1]


def tied_array():
    weight = np.array([[1.0, 2.0], [3.0, 4.0]])
    return Pair(weight, [weight, 1.0])


def tied_views():
    weight = np.arange(120.0).reshape(10, 12) / 100
    return Pair(weight, [weight.T, weight[::-2, 3]])


def tied_objects():
    layer, frozen, fixed = Layer(np.ones(2), 0.5), Frozen(1.0, np.ones(3)), np.ones(2)
    fixed.flags.writeable = False
    holder = Plain(frozen, fixed)
    return [layer, layer, frozen, holder, holder, Named(layer.weight, 2.0)]


def tied_manifold():
    sphere = Sphere([1.0, 2.0, 2.0])
    return Pair(sphere, [sphere, Rotation()])


def tied_long_list():
    many = layers(20)
    many[7], many[4].weight = many[3], many[0].weight[::-1]
    return Network(many)


TIED = [tied_array, tied_views, tied_objects, tied_manifold, tied_long_list]


def moves(x, t):
    results = tg.moved(x, along=t), tg.sum_tied(x, t)
    tg.move(x, along=t)
    return results


@pytest.mark.parametrize("make", TIED)
def test_ties_hold(make):
    assert_compiles(moves, lambda: (make(), some_tangent(make())))


@pytest.mark.parametrize("make", TIED)
def test_ties_hold_under_a_derivative(make):
    def f(x, t):
        return tg.norm(tg.moved(x, along=t))

    assert_differentiates(f, lambda: (make(), some_tangent(make())))
    assert_differentiates(lambda t, x: f(x, t), lambda: (some_tangent(make()), make()))


def test_code_for_untied_weights_never_serves_tied_ones():
    def step(x):
        return tg.moved(x, along=ones(x))

    for second in (np.copy, lambda w: w, np.transpose, np.copy):
        weight = np.zeros((2, 2))
        pair, long = Pair(weight, second(weight)), [weight, *np.zeros((20, 2, 2)), second(weight)]
        assert tg.compiled(step)(pair).first[0, 0] == step(pair).first[0, 0]
        assert tg.compiled(step)(long)[0][0, 0] == step(long)[0][0, 0]


def test_views_made_inside_stay_tied():
    def f(vector):
        model = tg.moved(Pair(vector[:3], vector[2:]), along=Pair.TangentVector.one)
        return np.sum(model.first**2) * np.sum(model.second)

    assert_differentiates(f, np.arange(5.0))


def repeated_steps(x, count):
    for _ in range(count):
        x = tg.moved(x, along=0.1 * ones(x))
    return x


def test_a_model_is_carried_round_a_loop():
    for x in (network(), Network(layers(20)), [Frozen(1.0, 2.0), Frozen(3.0, 4.0)], [Rotation(), Rotation()]):
        assert_compiles(lambda x, count: tg.flatten(repeated_steps(x, count))[0], x, 30)


@pytest.mark.parametrize("x", [tied_array(), 2 * [Frozen(1.0, 2.0)]])
def test_a_tie_that_shows_only_at_run_time_is_refused(x):
    with pytest.raises(tg.DifferentiationError, match="tied weights"):
        tg.compiled(repeated_steps)(x, 30)


def test_a_tangent_that_aliases_the_value_is_read_first():
    assert_compiles(lambda a, b: tg.move([a, b], along=[b, a]), np.array([1.0]), np.array([10.0]))


def test_a_zero_step_leaves_a_manifold_alone():
    @dataclass
    class Direction(tg.Differentiable):
        vector: np.ndarray

        def move(self, along):
            self.vector = self.vector + along.vector / np.linalg.norm(along.vector)

    x = Direction(np.ones(2))
    assert_compiles(moves, x, x.zero_tangent_vector)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda t: setattr(t.layers[-1], "weight", np.ones(1)),
        lambda t: setattr(t.layers[-1], "weight", 1.0),
        lambda t: setattr(t.layers[-1], "weight", 1j * t.layers[-1].weight),
        lambda t: setattr(t.layers[-1], "activation", 1.0),
        lambda t: setattr(t, "scale", "text"),
        lambda t: setattr(t, "scale", None),
        lambda t: setattr(t, "layers", None),
        lambda t: setattr(t, "layers", np.ones(2)),
        lambda t: t.layers.pop(),
        lambda t: t.layers.__setitem__(1, ones(Pair(1.0, 2.0))),
        lambda t: t.layers.__setitem__(1, Pair.TangentVector.one),
        lambda t: t.layers.__setitem__(1, Layer(np.ones(3), 1.0)),
    ],
)
@pytest.mark.parametrize("count", [2, 20])
def test_a_bad_tangent_gives_the_same_error_and_moves_nothing(spoil, count):
    tangent = ones(Network(layers(count)))
    spoil(tangent)
    assert_fails_alike(lambda x, t: x.move(along=t), Network(layers(count)), tangent)


@pytest.mark.parametrize(
    ("f", "arguments"),
    [
        (lambda t, u: t + u, (ones(Pair(1.0, np.ones(2))), ones(Pair(1.0, np.ones(3))))),
        (lambda t, u: t + u, (ones(Pair(1.0, None)), ones(Pair(1.0, 2.0)))),
        (lambda t, u: t * u, (ones(Pair(1.0, 2.0)), ones(Frozen(1.0, 2.0)))),
        (lambda t, u: tg.inner(t, u), ({"a": 1.0}, {"b": 1.0})),
        (lambda x: tg.move(x, along=(1.0, 1.0)), ((1.0, 2.0),)),
        (lambda x: tg.moved(x, along=1.0), (np.arange(3),)),
        (lambda x: tg.zero_tangent_vector(x), ("text",)),
        (lambda t: t.name, (ones(network()),)),
        (lambda x: Layer.TangentVector(weight=x), (1.0,)),
    ],
)
def test_other_mistakes_give_the_same_error(f, arguments):
    assert_fails_alike(f, *arguments)


def test_tangents_of_other_shapes_are_unequal():
    assert_compiles(lambda t, u: (t == u, t != u), ones([np.ones(20)]), ones([np.ones(30)]))


def by_key_paths(x):
    total = 0.0
    for path in tg.key_paths(x, to=np.ndarray):
        total += np.sum(path.get(x) ** 2)
        path.set(x, 2 * path.get(x))
    return total * len(tg.key_paths(x)) * (1 + len(tg.manifold_paths(x)))


@pytest.mark.parametrize("x", [network(), Network(layers(20)), [Frozen(np.ones(2), Named(1.0, np.ones(3)))]])
def test_key_paths(x):
    assert_differentiates(by_key_paths, x)


def test_a_key_path_from_outside():
    path = tg.key_paths(network())[2]
    assert_differentiates(lambda x: np.sum(path.get(x) ** 2), network())
    assert_compiles(lambda x: [str(path) for path in tg.key_paths(x)], network())


@pytest.mark.parametrize("x", [Network(layers(2)), Network(layers(20)), tied_array()])
def test_flatten_and_unflatten_are_differentiable(x):
    vector, unflatten = tg.flatten(x)
    assert_differentiates(lambda vector: tg.norm(unflatten(vector)), vector)
    assert_differentiates(lambda x: np.sum(np.cumsum(tg.flatten(x)[0]) ** 2), x)


def test_flatten_refuses_overlapping_views():
    with pytest.raises(tg.DifferentiationError, match="tied weights"):
        tg.compiled(lambda x: tg.flatten(x)[0])(tied_views())
