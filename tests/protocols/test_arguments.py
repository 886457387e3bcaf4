"""Derivatives with respect to every kind of struct, of functions that read it and of those that write to it."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from types import SimpleNamespace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest

import tangential as tg
from support.agreement import assert_differentiates
from support.structures import Frozen, Layer, Named, Network, Pair, Plain, Slotted, network, random_value
from tangential.manifolds import Rotation, Sphere

T = TypeVar("T")


@pytest.mark.parametrize("seed", range(5))
def test_random_structures(seed):
    assert_differentiates(
        lambda x: np.sum(np.sin(np.cumsum(tg.flatten(x)[0]))), random_value(np.random.default_rng(seed))
    )


@dataclass(frozen=True, slots=True)
class Base:
    mass: float
    count: int = 3
    gravity: tg.NoDerivative[float] = 9.8


@dataclass(frozen=True, slots=True)
class Derived(Base):
    drag: "float | None" = None
    offsets: list[float] = field(default_factory=list)
    label: str = "ball"


def weigh(x):
    total = x.mass**2 * x.count * x.gravity + sum(offset**2 for offset in x.offsets)
    return total if x.drag is None else total * x.drag


@pytest.mark.parametrize("x", [Derived(2.0), Derived(2, drag=3), Derived(2.0, offsets=[1, 2.5] * 10)])
def test_inherited_optional_and_whole_numbers(x):
    assert_differentiates(weigh, x)


@dataclass
class Box(tg.Differentiable, Generic[T]):
    item: T
    scale: float


@pytest.mark.parametrize("item", [2.0, 2, np.ones(2, np.float32), np.arange(3)])
def test_a_generic_field_goes_by_its_value(item):
    assert_differentiates(lambda box: np.sum(box.item**2) * box.scale, Box[T](item, 1.5))


@dataclass
class Tree:
    value: float
    children: "list[Tree]" = field(default_factory=list)

    def total(self):
        return self.value**2 + self.value * sum(child.total() for child in self.children)


@dataclass
class Link:
    value: float
    rest: "Link | None" = None


def along_links(link):
    total = 1.0
    while link is not None:
        total = total * link.value + 1
        link = link.rest
    return total


def chain(length):
    return Link(0.5 + 0.01 * length, chain(length - 1)) if length else None


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (Tree.total, Tree(1.5, [Tree(2.0, [Tree(3.0)]), Tree(0.5)])),
        (Tree.total, Tree(1.5, [Tree(0.1 * index, [Tree(1.0)] * (index % 2)) for index in range(20)])),
        (along_links, chain(3)),
        (along_links, chain(30)),
    ],
)
def test_recursive_types(f, x):
    assert_differentiates(f, x)


class Point(NamedTuple):
    x: float
    y: float
    name: str = "point"


def perimeter(points):
    return sum(np.hypot(a.x - b.x, a.y - b.y) for a, b in pairwise(points))


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("holder", [list, tuple])
def test_sequences_of_named_tuples(holder, count):
    assert_differentiates(perimeter, holder(Point(index, float(index**2)) for index in range(count)))


def test_a_long_list_can_be_made_a_tuple():
    assert_differentiates(lambda xs: np.sum(np.array(tuple(xs)) ** 2) * tuple(xs)[3], [0.1 * n for n in range(20)])


def test_an_int_in_a_container_has_no_tangent():
    assert tg.gradient(lambda pair: np.sum(np.linspace(0, pair[0], pair[1])))((2.0, 5)) == (2.5, None)


@pytest.mark.parametrize("count", [3, 20])
def test_dicts_and_optionals_in_a_list(count):
    def f(rows):
        return sum(row["a"] ** 2 * np.sum(row["b"]) * row["n"] for row in rows if row["b"] is not None)

    assert_differentiates(f, [{"a": 0.1 * n, "b": np.ones(n) if n % 2 else None, "n": n} for n in range(count)])


@dataclass
class Circle:
    radius: float

    @cached_property
    def area(self):
        return 3.0 * self.radius**2


@pytest.mark.parametrize("count", [1, 20])
def test_a_cached_property_has_a_derivative_and_never_goes_stale(count):
    circles = [Circle(2.0) for _ in range(count)]
    for expected in (12.0, 18.0):
        assert circles[0].area == expected**2 / 12
        assert tg.gradient(lambda circles: sum(circle.area for circle in circles))(circles)[0].radius == expected
        tg.compiled(lambda circles: tg.move(circles, along=tg.zero_tangent_vector(circles) + 1))(circles)


def test_a_shared_object_with_a_cached_property():
    circle = Circle(2.0)
    assert tg.gradient(lambda x: x.first.area * 2 + x.second.area)(Pair(circle, circle)).first.radius == 24


@dataclass
class Child:
    weight: float
    parent: tg.NoDerivative[object]


@pytest.mark.parametrize("count", [1, 20])
def test_a_cycle_is_refused_by_name_unless_it_is_marked(count):
    model = Pair(2.0, [])
    model.second += [Child(3.0, model) for _ in range(count)]
    assert tg.gradient(lambda x: x.first * x.second[0].weight)(model).second[0].weight == 2
    model.second[0] = model
    with pytest.raises(tg.DifferentiationError, match=r"cyclic at `second\["):
        tg.gradient(lambda x: x.first)(model)


def test_a_tied_object_is_itself():
    layer = Layer(np.ones(2), 1.0)
    assert_differentiates(lambda x: x.first.bias * (2.0 if x.first is x.second else 3.0), Pair(layer, layer))


@pytest.mark.parametrize("leaf", [np.ones(2, np.float16), np.ma.ones(2)])
def test_a_leaf_that_does_not_compile_is_refused_and_not_dropped(leaf):
    with pytest.raises(tg.DifferentiationError, match="NoDerivative"):
        tg.gradient(lambda x: 2 * x.second)(Pair(leaf, 1.0))


def test_fields_named_like_the_protocol():
    @dataclass
    class Odd(tg.Differentiable):
        zero: float
        move: float
        root: float

    def f(x):
        t = 2 * Odd.TangentVector(zero=x.move, move=x.root, root=x.zero) + Odd.TangentVector.one
        return t.zero * t.move * tg.moved(x, along=t).root

    assert_differentiates(f, Odd(1.0, 2.0, 3.0))


# Writes.


def update_fields(x):
    x.second *= x.first
    x.second[0] = x.second[1] ** 2
    x.first = x.first * np.sum(x.second)
    return x.first**2


@pytest.mark.parametrize("holder", [Pair, Slotted, Plain, lambda a, b: SimpleNamespace(first=a, second=b)])
def test_fields_and_arrays_are_written(holder):
    assert_differentiates(update_fields, holder(2.0, np.array([1.0, 3.0])))


def relax(model):
    for _ in range(30):
        for layer in model.layers:
            layer.weight *= np.cos(layer.bias)
            layer.bias += 0.01 * model.scale * np.sum(layer.weight)
    return tg.norm(model)


def rebind(model):
    for index in range(1, len(model.layers)):
        model.layers[index].weight = model.layers[index].weight * model.layers[index - 1].bias
    return tg.norm(model)


def rearrange(model):
    model.layers.append(Layer(model.layers[0].weight * model.scale, model.scale**2))
    model.layers.reverse()
    model.layers.pop()
    return model.layers[0].bias * tg.norm(model)


def step_itself(model):
    model.move(along=-0.1 * tg.gradient(tg.norm)(model))
    return tg.norm(model) * model.scale


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("f", [relax, rebind, rearrange, step_itself])
def test_lists_of_objects_are_written(f, count):
    def make():
        return Network([Layer(np.linspace(0, 0.1 * index, 3), 0.05 * index) for index in range(count)], 0.5)

    assert_differentiates(f, make())
    models = make(), make()
    before = [list(model.layers) for model in models]
    f(models[0]), tg.gradient(f)(models[1])
    expected, found = (
        [[layer is each for each in old] for layer in model.layers] for model, old in zip(models, before)
    )
    assert found == expected


@pytest.mark.parametrize("count", [3, 40])
def test_lists_of_floats_and_dicts_are_written(count):
    def f(x):
        for index in range(1, count):
            x["values"][index] *= np.sin(x["values"][index - 1])
        x["total"] = sum(x["values"]) * x.pop("scale")
        return x["total"]

    assert_differentiates(f, {"values": [1.0 + 0.01 * index for index in range(count)], "scale": 2.0})


def test_what_is_not_differentiable_is_written_too():
    def f(x):
        x.calls += 1
        x.log.append(x.calls)
        x.result = np.sum(x.inner.first * x.inner.second)
        x.inner.second[:] = 0.0
        return x.result

    assert_differentiates(f, SimpleNamespace(calls=0, log=[7], inner=Frozen(2.0, np.ones(3))))


def double_if_present(x):
    if x.first is not None:
        x.first.bias *= 2
    return x.second**2


@pytest.mark.parametrize("x", [1.0, -1.0])
def test_a_write_reaches_an_object_that_is_there_on_one_path(x):
    def f(x):
        layer = Layer(np.ones(1), x)
        return tg.gradient(double_if_present)(Pair(layer if x > 0 else None, x)).second * layer.bias

    assert_differentiates(f, x)


def test_a_write_reaches_optional_objects_in_a_long_list():
    pairs = [Pair(Layer(np.ones(1), 1.0) if index % 2 else None, 0.5) for index in range(20)]
    assert_differentiates(lambda pairs: sum(double_if_present(pair) for pair in pairs), pairs)


def test_a_dict_whose_keys_depend_on_the_data_has_no_tangent():
    with pytest.raises(tg.DifferentiationError, match="keys of this dict"):
        tg.pullback(lambda x, keys: {key: x * key for key in keys})(2.0, np.arange(30))


def test_a_write_reaches_a_strided_field():
    def make():
        return (Pair(2.0, np.arange(8.0)[::-3]),)

    assert_differentiates(update_fields, make)


def test_writing_to_a_tied_weight_is_refused():
    weight, layer = np.ones(2), Layer(np.ones(2), 1.0)
    for x in (Pair(2.0, [weight, weight]), Pair(2.0, [weight, weight[::-1]]), Pair(2.0, [weight] * 20)):
        with pytest.raises(tg.DifferentiationError, match="two paths"):
            tg.gradient(lambda x: np.sum(np.multiply(x.second[0], x.first, out=x.second[0])))(x)
    for count in (2, 20):
        with pytest.raises(tg.DifferentiationError, match="two paths"):
            tg.gradient(relax)(Network([layer] * count))
    assert weight.tolist() == layer.weight.tolist() == [1, 1] and layer.bias == 1


def test_a_method_is_differentiated_with_respect_to_self():
    class Model:
        def __init__(self):
            self.layer, self.steps = Layer(np.ones(2), 0.5), 3

        def loss(self, x):
            return np.sum(self.layer.activation(self.layer.weight * x)) * self.layer.bias

    assert tg.gradient(Model().loss, wrt="self")(0.0).layer.bias == 0
    assert_differentiates(Model.loss, Model(), 0.7)


def test_structs_as_results():
    f = lambda x: Named(Frozen(x.scale**2, 3), [layer.bias * x.scale for layer in x.layers])
    value, pullback = tg.value_with_pullback(f)(network())
    assert pullback(tg.zero_tangent_vector(value) + 1).scale == pullback(tg.tangent_type(Named).one).scale == 3.5
    assert tg.differential(f)(network())(Network.TangentVector.one).second == [2.5, 1.0]
    with pytest.raises(ValueError, match=r"`second`.*length 2.*length 1"):
        pullback(tg.tangent_type(Named)(first=tg.zero_tangent_vector(value.first), second=[1.0]))


# Manifolds.


@pytest.mark.parametrize("count", [2, 20])
def test_a_list_of_manifolds(count):
    def f(x):
        point = x.second.point
        for rotation in x.first:
            point = rotation(point) + 0.1
        return point[0] * point[1]

    assert_differentiates(f, Pair([Rotation() for _ in range(count)], Sphere([1.0, 2.0, 3.0])))


@dataclass
class Stretch:
    rates: np.ndarray


@dataclass
class Sizes:
    lengths: np.ndarray
    TangentVector = Stretch

    @property
    def zero_tangent_vector(self):
        return Stretch(np.zeros_like(self.lengths))

    def move(self, along):
        self.lengths *= np.exp(along.rates)


def test_a_gradient_has_the_declared_type_whatever_its_protocols():
    sizes = Sizes(np.array([2.0, 3.0]))
    gradient = tg.gradient(lambda x: np.prod(x.lengths))(sizes)
    assert type(gradient) is Stretch and gradient.rates.tolist() == [6, 6]
    assert tg.compiled(tg.moved)(sizes, gradient).lengths == pytest.approx(np.exp(6) * sizes.lengths)


def test_a_write_reaches_the_parts_of_a_manifold():
    @dataclass
    class Logged(tg.Differentiable):
        value: float
        log: list
        TangentVector = float

        def move(self, along):
            self.value *= np.exp(along)

    def f(x):
        x.log.append(1)
        return x.value

    assert_differentiates(f, Logged(2.0, [0]))


def test_a_function_moves_its_manifold():
    def f(rotation, vector):
        rotation.move(along=Rotation.TangentVector(vector * rotation.matrix[0, 1] + 0.3))
        return rotation.matrix[1, 2]

    assert_differentiates(f, Rotation(), np.ones(3))


def test_a_hessian_vector_product_of_a_struct():
    x = Layer(np.array([1.0, 2.0]), 3.0)
    product = tg.hessian_vector_product(lambda x: np.sum(x.weight**2) * x.bias)(x, Layer.TangentVector.one)
    assert product == Layer.TangentVector(weight=np.array([8.0, 10.0]), bias=6.0)


@dataclass
class Careless(tg.Differentiable):
    position: np.ndarray

    def move(self, along):
        length = np.linalg.norm(along.position)
        if length > 0:
            self.position = self.position + np.sin(length) * along.position / length


START = Careless(np.ones(2))


def height(x):
    return np.sum(x.position)


@pytest.mark.parametrize(
    "use",
    [
        lambda: tg.differential(height)(START),
        lambda: tg.gradient(lambda x: height(x[3]))([Careless(np.ones(2)) for _ in range(20)]),
        lambda: tg.compiled(lambda: tg.gradient(height)(START))(),
        lambda: tg.compiled(lambda x: tg.gradient(height)(Careless(x)))(np.ones(2)),
        lambda: tg.minimize(height, START),
    ],
)
def test_a_singular_move_is_refused_however_it_is_reached(use):
    with pytest.raises(tg.DifferentiationError, match=r"Careless\.move"):
        use()
