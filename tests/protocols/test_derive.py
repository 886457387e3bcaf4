"""Which tangent each type has."""

import copy
import dataclasses
import gc
import pickle
import subprocess
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pytest

import tangential as tg
from support.structures import HOLDERS, Layer, Named, Network, Pair, Plain, flat, names, network

T = TypeVar("T")


@pytest.mark.parametrize(
    "value", [1.5, np.float32(2), np.float64(2), 1j, np.ones((2, 3), np.float32), np.array(1.0), np.ones((0, 2))]
)
def test_a_float_or_array_is_its_own_tangent(value):
    zero = tg.zero_tangent_vector(value)
    assert tg.tangent_type(type(value)) is type(zero) is type(value)
    np.testing.assert_array_equal(zero, np.zeros_like(value), strict=True)


@pytest.mark.parametrize("value", [1, True, "text", np.tanh, np.arange(3), [1, 2]])
def test_constants_have_no_tangent(value):
    assert tg.key_paths(value) == []
    with pytest.raises(TypeError, match="not differentiable"):
        tg.zero_tangent_vector(value)


@pytest.mark.parametrize("hint", [int, bool, str, Callable, tg.Tensor[np.int64], list[int], tg.NoDerivative[float]])
def test_their_types_have_no_tangent_type(hint):
    with pytest.raises(TypeError, match="not differentiable"):
        tg.tangent_type(hint)


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_has_a_tangent_that_is_its_own_tangent(holder):
    value = holder(1.0, np.ones(2))
    zero = tg.zero_tangent_vector(value)
    assert type(zero) is tg.tangent_type(type(value)) is type(zero).TangentVector
    assert names(zero) == names(value)
    assert zero.zero_tangent_vector == zero == tg.zero_tangent_vector_initializer(value)()
    assert flat(tg.moved(zero, along=zero + 2.0)).tolist() == [2, 2, 2]
    protocols = (tg.AdditiveArithmetic, tg.VectorProtocol, tg.PointwiseMultiplicative, tg.ElementaryFunctions)
    assert tg.conforms(type(zero), (tg.Differentiable, *protocols))


def test_the_protocol_has_four_members():
    members = {name for name in dir(tg.Differentiable) if not name.startswith("_")}
    assert members == {"TangentVector", "move", "zero_tangent_vector", "zero_tangent_vector_initializer"}


def test_container_tangents_add_and_never_concatenate():
    for value in ([1.0, 2.0], (1.0, 2.0)):
        t = tg.zero_tangent_vector(value) + value
        assert list(t + t) == list(2 * t) == list(t * 2) == list(value + t) == [2.0, 4.0]
        assert list(t[1:] + t[1:]) == [4.0]
        t += t
        t *= 2
        assert list(t) == [4.0, 8.0]
    t = tg.zero_tangent_vector({"a": 1.0, "b": 2.0}) + {"b": 1.0, "a": 3.0}
    assert dict(t + t) == {"a": 6.0, "b": 2.0}


def test_an_optional_is_none_where_the_value_is():
    @dataclass
    class Model(tg.Differentiable):
        weight: float
        bias: np.ndarray | None

    assert (Model(1.0, None).zero_tangent_vector + 1.0).bias is None
    assert Model(1.0, np.ones(2)).zero_tangent_vector.bias.shape == (2,)
    assert tg.tangent_type(Model | None) == Model.TangentVector | None
    assert tg.zero_tangent_vector(None) is None


def test_fields_that_are_left_out_say_why():
    @dataclass
    class Model(tg.Differentiable):
        weight: float
        rate: tg.NoDerivative[float]
        count: int

    for tangent in (Model(1.0, 2.0, 3).zero_tangent_vector, Model.TangentVector.zero):
        with pytest.raises(AttributeError, match=r"Model\.rate is marked NoDerivative"):
            tangent.rate
        with pytest.raises(AttributeError, match=r"Model\.count is annotated int"):
            tangent.count
    assert tg.moved(Model(1.0, 2.0, 3), along=Model.TangentVector.one) == Model(2.0, 2.0, 3)


@pytest.mark.parametrize("hint", [np.ndarray, Any, T])
def test_the_value_decides_where_the_annotation_does_not(hint):
    model = dataclasses.make_dataclass("Model", [("field", hint)])
    assert tg.zero_tangent_vector(model(np.arange(2))).field is None
    assert tg.zero_tangent_vector(model(np.ones(2))).field.shape == (2,)


def test_an_int_in_a_float_field_counts_as_a_float():
    layer = Layer(np.ones(1), 2)
    layer.move(along=Layer.TangentVector.one * 0.5)
    assert layer.bias == 2.5


def test_inherited_generic_recursive_and_string_annotated_classes():
    @dataclass
    class Base(tg.Differentiable, Generic[T]):
        payload: T
        fixed: "tg.NoDerivative[float]"

    @dataclass
    class Tree(Base[float]):
        children: "list[Tree]"
        count: "int" = 0

    tree = Tree(1.0, 2.0, [Tree(3.0, 4.0, [])])
    assert names(tree) == names(tree.zero_tangent_vector) == ["payload", "children[0].payload"]
    assert Tree.TangentVector is not Base.TangentVector
    assert names(Base[float](1.0, 2.0)) == ["payload"]


def test_a_plain_class_has_its_differentiable_attributes():
    class Body:
        mass: tg.NoDerivative[float]

        def __init__(self):
            self.mass, self.position, self.label = 1.0, np.ones(2), "body"

    assert list(vars(tg.zero_tangent_vector(Body()))) == ["position"]


def test_a_named_tuples_tangent_is_indexed_alike():
    class Spring(NamedTuple):
        count: int
        stiffness: float

    t = tg.tangent_type(Spring)(stiffness=2.0)
    assert (t.stiffness, t[1], tuple(t)) == (2.0, 2.0, (None, 2.0))


def test_tangents_are_built_by_keyword_and_print_readably():
    t = Network.TangentVector(scale=1, layers=[Layer.TangentVector(weight=np.zeros(1), bias=2.0)])
    assert repr(t) == "Network.TangentVector(layers=[Layer.TangentVector(weight=array([0.]), bias=2.0)], scale=1.0)"
    assert (t.layers + t.layers)[0].bias == 4.0
    assert (2 * Pair.TangentVector(first={"a": 1.0}, second=None).first)["a"] == 2.0
    with pytest.raises(TypeError, match="needs a value for `bias`"):
        Layer.TangentVector(weight=np.zeros(1))
    with pytest.raises(TypeError, match="no field `name`"):
        Network.TangentVector(layers=[], scale=1.0, name=0.0)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_tangents_compare_copy_and_pickle(duplicate):
    values = [network(), Named(1.0, (2.0, {"a": np.ones(2)})), Plain(1.0, None), [1.0], (1.0,), {"a": 1.0}]
    for t in [*(tg.zero_tangent_vector(value) + 1.0 for value in values), Network.TangentVector.one]:
        other = duplicate(t)
        assert other is not t and type(other) is type(t)
        assert other == t and other != 2 * t
    assert duplicate(Network.TangentVector) is Network.TangentVector


def test_the_tangent_of_a_scripts_class_survives_cloudpickle():
    dump = (
        "import sys, cloudpickle, dataclasses, tangential as tg\n"
        "@dataclasses.dataclass\n"
        "class Ball: speed: float\n"
        "sys.stdout.buffer.write(cloudpickle.dumps((Ball(1.0), tg.tangent_type(Ball)(speed=2.0))))"
    )
    ball, tangent = pickle.loads(subprocess.run([sys.executable, "-c", dump], capture_output=True, check=True).stdout)
    assert tg.moved(ball, along=tangent).speed == 3.0


def test_tangents_of_other_shapes_or_types_are_unequal():
    assert tg.zero_tangent_vector([np.ones(2)]) != tg.zero_tangent_vector([np.ones(3)])
    assert Pair(1.0, 1.0).zero_tangent_vector != tg.zero_tangent_vector(Plain(1.0, 1.0))


def test_the_initializer_holds_shapes_and_not_the_value():
    model = network()
    expected, initializer = model.zero_tangent_vector, model.zero_tangent_vector_initializer
    references = [weakref.ref(model), weakref.ref(model.layers[0].weight)]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    initializer().layers[0].weight += 1.0
    assert initializer() == expected
    assert initializer().layers[1].weight.dtype == np.float32


@pytest.mark.parametrize("name", ["root", "zero", "one", "move", "sqrt", "reciprocal", "value", "self"])
@pytest.mark.parametrize("slots", [False, True])
def test_a_field_may_have_any_name(name, slots):
    bases = (tg.Differentiable, tg.VectorProtocol, tg.PointwiseMultiplicative, tg.ElementaryFunctions)
    for chosen in (bases, bases[:1]):
        cls = dataclasses.make_dataclass("Model", [(name, float), ("other", np.ndarray)], bases=chosen, slots=slots)
        assert dataclasses.fields(cls)[0].default is dataclasses.MISSING
        model = cls(1.0, np.ones(2))
        t = cls.TangentVector(**{name: 2.0, "other": np.ones(2)})
        tg.move(model, along=np.sqrt(t * t))
        assert (getattr(model, name), getattr(t, name)) == (3.0, 2.0)


def test_the_class_keeps_zero_beside_a_field_of_that_name():
    @dataclass
    class Gauge(tg.Differentiable):
        zero: float

    assert (Gauge.TangentVector.zero + Gauge.TangentVector(zero=2.0)).zero == 2.0


def test_a_custom_tangent_needs_a_move():
    @dataclass
    class Angle(tg.Differentiable):
        radians: float
        TangentVector = float

    with pytest.raises(TypeError, match="has its own TangentVector but no `move`"):
        tg.moved(Angle(1.0), along=1.0)


@pytest.mark.parametrize(
    ("hint", "protocol", "expected"),
    [
        (float, (tg.Differentiable, tg.FloatingPoint, tg.VectorProtocol), True),
        (np.float32, (tg.Differentiable, tg.FloatingPoint), True),
        (int, tg.Differentiable, False),
        (int, tg.AdditiveArithmetic, True),
        (complex, tg.FloatingPoint, False),
        (tg.Tensor[np.float32], tg.Differentiable, True),
        (tg.Tensor[np.int32], tg.Differentiable, False),
        (tg.Tensor[np.complex128], tg.Differentiable, False),
        (tg.Tensor[T], tg.Differentiable, False),
        (tg.Vector, tg.Differentiable, True),
        (tg.Matrix, tg.Differentiable, True),
        (list[Layer], tg.Differentiable, True),
        (list[str], tg.Differentiable, False),
        (dict[str, float], tg.Differentiable, True),
        (Layer, tg.Differentiable, True),
        (Layer, (tg.Differentiable, tg.AdditiveArithmetic), False),
        (Named, tg.Differentiable, True),
    ],
)
def test_conforms(hint, protocol, expected):
    assert tg.conforms(hint, protocol) is expected


def test_tensor_is_numpys_alias():
    assert tg.Tensor[np.float32] == np.typing.NDArray[np.float32]
