"""`move` and `moved`: what is written, tied weights, custom moves, and bad input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tangential as tg
from support.structures import Frozen, Layer, Named, Network, Pair, flat, network


@dataclass
class Scale(tg.Differentiable):
    factor: float
    TangentVector = float

    def move(self, along):
        self.factor *= 2.0**along


def ones(value):
    return tg.zero_tangent_vector(value) + 1.0


def test_move_writes_in_place_and_keeps_dtypes():
    model = network()
    layer, weight, before = model.layers[1], model.layers[1].weight, flat(model)
    tangent = ones(model)
    tangent.layers[1].weight = np.ones(2)
    assert model.move(along=tangent) is None
    assert model.layers[1] is layer and layer.weight is weight and weight.dtype == np.float32
    assert type(model.scale) is float
    assert_array_equal(flat(model), before + 1)


def test_move_rebuilds_immutable_children():
    locked = np.zeros(1)
    locked.flags.writeable = False
    frozen = Frozen(1.0, Named(2.0, (3.0, locked)))
    model = Pair(frozen, None)
    model.move(along=Pair.TangentVector.one)
    assert flat(model).tolist() == [2, 3, 4, 1] and flat(frozen).tolist() == [1, 2, 3, 0]
    assert type(model.first.second) is Named


@pytest.mark.parametrize("value", [1.0, np.float32(1), (1.0, np.ones(1)), Named(1.0, 2.0), Frozen(np.ones(1), 2.0)])
def test_an_immutable_value_is_moved_and_does_not_move(value):
    before = flat(value)
    with pytest.raises(TypeError, match="use `moved"):
        tg.move(value, along=ones(value))
    result = tg.moved(value, along=ones(value))
    assert type(result) is type(value)
    assert_array_equal(flat(result), before + 1)
    assert_array_equal(flat(value), before)


def test_moved_runs_no_initializer_and_drops_cached_properties():
    @dataclass
    class Circle:
        radius: float

        def __post_init__(self):
            self.radius *= 10

        @cached_property
        def diameter(self):
            return 2 * self.radius

    circle = Circle(1.0)
    assert circle.diameter == 20
    assert tg.moved(circle, along=ones(circle)).diameter == 22
    circle = Circle(1.0)
    assert circle.diameter == 20
    tg.move(circle, along=ones(circle))
    assert circle.diameter == 22


def test_moved_shares_no_array_with_the_original():
    model = network()
    result = tg.moved(model, along=Network.TangentVector.zero)
    assert not np.shares_memory(result.layers[0].weight, model.layers[0].weight)
    assert_array_equal(flat(result), flat(model))


def test_a_tangent_that_aliases_the_value_is_read_first():
    a, b = np.array([1.0]), np.array([10.0])
    tg.move([a, b], along=[b, a])
    assert a == b == 11


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: setattr(t.layers[1], "weight", np.ones(1)), r"`layers\[1\]\.weight`.*\(2,\).*\(1,\)"),
        (lambda t: setattr(t.layers[1], "weight", 1.0), r"`layers\[1\]\.weight`"),
        (lambda t: setattr(t.layers[1], "weight", np.ones(2, complex)), r"`layers\[1\]\.weight`.*complex"),
        (lambda t: setattr(t, "scale", "text"), "`scale`.*str"),
        (lambda t: setattr(t, "scale", None), "`scale`.*None"),
        (lambda t: setattr(t, "scale", np.ones(2)), "`scale`"),
        (lambda t: t.layers.pop(), "`layers`.*length 2.*length 1"),
        (lambda t: t.layers.__setitem__(1, ones(Pair(1.0, 2.0))), r"`layers\[1\]`.*expected a Layer.TangentVector"),
    ],
)
@pytest.mark.parametrize("operation", [tg.move, tg.moved])
def test_a_bad_tangent_names_the_key_path_and_moves_nothing(operation, spoil, message):
    model = network()
    tangent = ones(model)
    spoil(tangent)
    with pytest.raises(ValueError, match=message):
        operation(model, along=tangent)
    assert_array_equal(flat(model), flat(network()))


def test_other_keys_are_refused():
    with pytest.raises(ValueError, match=r"keys \['a'\].*keys \['b'\]"):
        tg.move({"a": 1.0}, along={"b": 1.0})


@pytest.mark.parametrize(
    "operation", [tg.zero_tangent_vector, tg.flatten, tg.key_paths, tg.norm, lambda x: tg.move(x, along=None)]
)
def test_a_cycle_is_refused_by_name(operation):
    model = Pair(1.0, [])
    model.second.append(model)
    with pytest.raises(ValueError, match=r"`second\[0\].*`: the structure is cyclic"):
        operation(model)


def test_no_derivative_breaks_a_cycle():
    @dataclass
    class Child(tg.Differentiable):
        weight: float
        parent: tg.NoDerivative[object]

    model = Pair(1.0, None)
    model.second = Child(2.0, model)
    model.move(along=ones(model))
    assert flat(model).tolist() == [2, 3]


def test_a_shared_array_or_object_moves_once_by_the_sum():
    layer = Layer(np.zeros(2), 0.0)
    model = [layer, layer, layer.weight]
    result = tg.moved(model, along=ones(model))
    tg.move(model, along=ones(model))
    for first, second, weight in (model, result):
        assert first is second and first.weight is weight
        assert (weight.tolist(), first.bias) == ([3, 3], 2)


def test_views_stay_tied():
    weight = np.zeros((2, 2))
    model = Pair(weight, weight.T)
    tangent = Pair.TangentVector(first=np.array([[1.0, 2.0], [3.0, 4.0]]), second=np.array([[0.0, 10.0], [0.0, 0.0]]))
    total, result = tg.sum_tied(model, tangent), tg.moved(model, along=tangent)
    model.move(along=tangent)
    for pair in (model, result, total):
        assert pair.first.tolist() == pair.second.T.tolist() == [[1, 2], [13, 4]]
    assert np.shares_memory(result.first, result.second) and not np.shares_memory(result.first, weight)


def test_sum_tied_gives_every_path_the_total():
    memory, scale = np.zeros(3, np.float32), Scale(1.0)
    model = [memory[:2], memory[1:], scale, scale, 1.0]
    total = tg.sum_tied(model, ones(model))
    assert flat(total).tolist() == [1, 2, 2, 1, 2, 2, 1]
    assert total[0].dtype == np.float32


def test_equal_floats_and_tuples_are_not_tied():
    number, pair = 1.0, (1.0, 2.0)
    assert tg.moved([number, number, pair, pair], along=[1.0, 2.0, (0.0, 0.0), (1.0, 1.0)]) == [2, 3, (1, 2), (2, 3)]


def test_a_custom_move_is_used_at_any_depth_and_once():
    scale = Scale(1.0)
    model = Pair([scale, scale], 0.0)
    assert [str(path) for path in tg.manifold_paths(model)] == ["first[0]", "first[1]"]
    assert tg.moved(model, along=ones(model)).first[1].factor == 4
    assert scale.factor == 1
    model.move(along=Pair.TangentVector.one)
    assert model.first[0] is scale and scale.factor == 4


def test_a_method_named_move_for_another_purpose_is_not_called():
    @dataclass
    class Particle:
        position: float

        def move(self, dt):
            raise AssertionError

    assert tg.moved(Particle(1.0), along=ones(Particle(1.0))).position == 2
