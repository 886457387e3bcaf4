import inspect
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np
import pytest

import tangential as tg
from tangential._declarations import check_declared, declarations_in, declared_sets, registry, resolve_wrt

S = TypeVar("S")
T = TypeVar("T")
FLOATS, INTEGERS = np.ones(2, np.float32), np.ones(2, np.int64)


def refusal(function, examples, positions):
    try:
        check_declared(function, examples, positions, None)
    except tg.DifferentiationError as error:
        return error.code
    return None


def resolve(function, wrt, bound=0):
    return resolve_wrt(function, inspect.signature(function), wrt, bound, None)


@tg.differentiable(wrt="x", where={S: (tg.Differentiable, tg.FloatingPoint)})
def scale(x: tg.Tensor[S], by: tg.Tensor[S]) -> tg.Tensor[S]:
    return x * by


@dataclass
class Box(Generic[S]):
    content: tg.Tensor[S]

    @tg.differentiable(where={S: tg.FloatingPoint})
    def total(self, weight: float):
        return weight * self.content.sum()


def test_the_function_is_returned_and_the_version_grows():
    def f(x): ...

    before = registry.version
    assert tg.differentiable(f) is f
    assert tg.differentiable(wrt=0)(f) is f
    assert registry.version == before + 2


def test_inference():
    @dataclass
    class Options:
        steps: int

    @tg.differentiable
    def annotated(n: int, x: float, g: Callable, xs: list[tg.Vector], options: Options, y: float | None): ...

    @tg.differentiable
    def bare(n: int, x): ...

    assert declared_sets(annotated) == [(1, 3, 5)]
    assert declared_sets(bare) == [None]
    assert declared_sets(len) == []
    assert refusal(bare, [1, 1.0], (1,)) is None
    assert refusal(bare, [1.0, 1.0], (0,)) == "undeclared-parameter"


def test_a_set_or_part_of_one_is_permitted():
    @tg.differentiable(wrt=("x", "y"))
    @tg.differentiable(wrt="z")
    def f(x, y, z): ...

    assert [refusal(f, [1.0] * 3, wrt) for wrt in [(0, 1), (1,), (2,), (1, 0)]] == [None] * 4
    with pytest.raises(tg.DifferentiationError, match=r"`x` and `z`: it is declared .* `x` and `y`, or to `z`"):
        check_declared(f, [1.0] * 3, (0, 2), None)


def test_members_of_a_class():
    class Model:
        @tg.differentiable
        def __init__(self, n: int, x: float) -> None: ...

        @property
        @tg.differentiable
        def inner(self) -> float: ...

        @tg.differentiable(wrt="self")
        @property
        def outer(self) -> float: ...

        @tg.differentiable(wrt=("self", "x"))
        def __call__(self, x: float) -> "Model": ...

    assert declared_sets(Model.__init__) == [(2,)]
    assert declared_sets(Model) == [(1,)]
    assert refusal(Model, [1, 1.0], (1,)) is None
    assert declared_sets(Model.inner.fget) == [None]
    assert declared_sets(Model.outer.fget) == [(0,)]
    assert declared_sets(Model(1, 1.0).__call__) == [(0, 1)]


def test_where_limits_differentiation_and_not_calling():
    assert scale(INTEGERS, INTEGERS).tolist() == [1, 1]
    assert refusal(scale, [FLOATS, FLOATS], (0,)) is None
    with pytest.raises(tg.DifferentiationError, match="`S: Differentiable`, but S is int64"):
        check_declared(scale, [INTEGERS, INTEGERS], (0,), None)


@pytest.mark.parametrize(
    ("hint", "make"),
    [
        (T, lambda array: array[0]),
        (list[T], list),
        (tuple[int, T], lambda array: (1, array[0])),
        (dict[str, tg.Tensor[T]], lambda array: {"a": array}),
        (tg.Tensor[T] | None, lambda array: array),
        (Box[T], Box),
        (list[Box[T]], lambda array: [Box(array)]),
    ],
)
def test_variables_are_bound_through_containers(hint, make):
    @tg.differentiable(wrt="x", where={T: tg.FloatingPoint})
    def f(x: float, other: hint): ...

    assert refusal(f, [1.0, make(FLOATS)], (0,)) is None
    assert refusal(f, [1.0, make(INTEGERS)], (0,)) == "unmet-requirement"


def test_variables_are_bound_through_self():
    class Renamed(Box[T]):
        @tg.differentiable(where={T: tg.FloatingPoint, Self: Box})
        def mean(self, weight): ...

    for method, cls in [(Box.total, Box), (Box.total, Renamed), (Renamed.mean, Renamed)]:
        assert refusal(method, [cls(FLOATS), 1.0], (1,)) is None
        assert refusal(method, [cls(INTEGERS), 1.0], (1,)) == "unmet-requirement"


def test_string_annotations_see_local_names():
    U = TypeVar("U")

    @tg.differentiable(where={U: tg.FloatingPoint})
    def f(x: "tg.Tensor[U]"): ...

    assert refusal(f, [INTEGERS], (0,)) == "unmet-requirement"


def test_an_operators_wrt():
    def f(x, y, *rest, last=1.0): ...

    assert resolve(f, None) == ((0,), True)
    assert resolve(f, "y") == ((1,), True)
    assert resolve(f, ("y", 0, 5)) == ((1, 0, 5), False)
    assert resolve(f, "last") == ((-1,), True)
    assert resolve(f, tg.ALL) == (None, False)
    assert resolve(Box.total, None, bound=1) == ((1,), True)
    assert resolve(Box.total, "self", bound=1) == ((0,), True)
    assert resolve(tg.differentiable(wrt="y")(f), None) == ((1,), True)
    assert resolve_wrt(None, inspect.signature(f), 1, 0, None) == ((1,), True)


@pytest.mark.parametrize(
    ("wrt", "code"), [("z", "unknown-parameter"), (2, "position-out-of-range"), ((0, "x"), "repeated-parameter")]
)
def test_an_operators_wrong_wrt(wrt, code):
    with pytest.raises(tg.DifferentiationError) as caught:
        resolve(lambda x, y: x, wrt)
    assert caught.value.code == code


def test_all_survives_pickling():
    assert pickle.loads(pickle.dumps(tg.ALL)) is tg.ALL


def test_a_modules_declarations():
    module = type(sys)("stand_in")
    module.__file__ = __file__
    assert [each.function for each in declarations_in(module)[:2]] == [scale, Box.total]
