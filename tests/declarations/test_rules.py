import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pytest
import scipy.special
import scipy.stats

import tangential as tg
from tangential import ValueWithDifferential, ValueWithPullback
from tangential._declarations import applicable_rules, has_rules, registry

S = TypeVar("S")


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(registry, "rules", {})
    yield
    registry.version += 1


def functions(target, *examples):
    return [rule.function for rule in applicable_rules(target, examples)]


def test_kind_comes_from_the_annotation_or_the_return():
    def f(x): ...

    @tg.derivative(of=f)
    def annotated(x) -> "tg.ValueWithPullback[float, Callable[[Later], float]]": ...  # noqa: F821

    @tg.derivative(of=f)
    def returned(x):
        return tg.ValueWithDifferential(value=x, differential=lambda dx, x=x: dx)

    @tg.derivative(of=f)
    def delegated(x):
        return returned(x)

    assert [rule.kind for rule in applicable_rules(f, [1.0])] == ["pullback", "differential", None]


def test_positions_by_annotation_and_by_value():
    def f(x: float, n, y, name: str): ...

    @tg.derivative(of=f)
    def rule(x, n, y, name): ...

    (found,) = applicable_rules(f, [1.0, 2, 3.0, "a"])
    assert found.wrt is None
    assert found.positions([1, 2, np.ones(2), "a"]) == (0, 2)
    assert found.positions([1.0, 2.0, np.arange(2), "a"]) == (0, 1)


def test_larger_sets_come_first():
    def f(x: float, y: float): ...

    @tg.derivative(of=f, wrt="y")
    def part(x, y) -> ValueWithPullback: ...

    @tg.derivative(of=f)
    def whole(x, y) -> ValueWithPullback: ...

    assert [rule.wrt for rule in applicable_rules(f, [1.0, 1.0])] == [(0, 1), (1,)]


def test_foreign_originals():
    foreign = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.sin)
    for original in (math.erf, math.log, scipy.special.j0, foreign, np.sum, scipy.special.logsumexp):

        @tg.derivative(of=original, wrt="value")
        def rule(value: float) -> ValueWithDifferential[float, Callable[[float], float]]: ...

        (found,) = applicable_rules(original, [1.0])
        assert (found.function, found.wrt, len(found.signature.parameters), found.builtin) == (rule, (0,), 1, False)


def test_a_library_rule_may_skip_optional_parameters():
    @tg.derivative(of=np.sum)
    def rule(a, axis=None, keepdims=False): ...

    signature = applicable_rules(np.sum, [1.0])[0].signature
    assert signature.bind(1.0, 0, keepdims=True).arguments == {"a": 1.0, "axis": 0, "keepdims": True}
    with pytest.raises(TypeError):
        signature.bind(1.0, 0, np.float32)


def test_a_bound_method_has_its_own_rule():
    @tg.derivative(of=scipy.stats.norm.cdf)
    def rule(x): ...

    assert functions(scipy.stats.norm.cdf, 1.0) == [rule]
    assert not has_rules(scipy.stats.expon.cdf)


def test_has_rules_takes_anything():
    assert not any(map(has_rules, [[], {}, np.ones(2), None, math.sin]))


def test_members_of_a_class():
    @dataclass
    class Point:
        x: float

        @property
        def square(self) -> float: ...

        @staticmethod
        def unit(x: float): ...

        @classmethod
        def make(cls, x: float): ...

        def __add__(self, other): ...

        @tg.derivative(of=__add__)
        def add_rule(self, other): ...

    @tg.derivative(of=Point)
    def initializer(x: float) -> ValueWithPullback[Point, Callable[[tg.tangent_type(Point)], float]]: ...

    @tg.derivative(of=Point.square)
    def getter(point: Point): ...

    @tg.derivative(of=Point.unit)
    def static(x): ...

    @tg.derivative(of=Point.make)
    def of_class(x):
        return ValueWithPullback(x, None)

    assert functions(Point, 1.0) == [initializer]
    assert functions(Point.square.fget, Point(1.0)) == [getter]
    assert functions(Point.unit, 1.0) == [static]
    assert functions(Point.__add__, Point(1.0), Point(1.0)) == [Point.add_rule]
    (made,) = applicable_rules(Point.make.__func__, [Point, 1.0])
    assert (made.wrt, made.function(Point, 2.0).value) == ((1,), 2.0)


def test_a_rule_named_through_a_subclass_is_for_that_subclass():
    class Base:
        def f(self, x: float): ...

    class Child(Base): ...

    @tg.derivative(of=Child.f)
    def child_rule(self, x) -> ValueWithPullback: ...

    assert functions(Base.f, Base(), 1.0) == []

    @tg.derivative(of=Base.f)
    def base_rule(self, x) -> ValueWithPullback: ...

    assert functions(Base.f, Base(), 1.0) == [base_rule]
    assert functions(Base.f, Child(), 1.0) == [child_rule]


def test_where_selects_and_overlap_is_ambiguous():
    def f(x: tg.Tensor[S]): ...

    @tg.derivative(of=f, where={S: np.float32})
    def single(x) -> ValueWithPullback: ...

    @tg.derivative(of=f, where={S: tg.FloatingPoint})
    def general(x) -> ValueWithPullback: ...

    assert functions(f, np.ones(1)) == [general]
    assert functions(f, np.ones(1, int)) == []
    with pytest.raises(tg.DifferentiationError, match=r"(?s)ambiguous-rule.*single.*general"):
        functions(f, np.ones(1, np.float32))


def test_defining_again_replaces():
    def f(x): ...

    for _ in range(2):
        before = registry.version

        @tg.derivative(of=f)
        def rule(x) -> ValueWithPullback: ...

        assert registry.version > before
    assert functions(f, 1.0) == [rule]


def test_a_users_rule_overrides_a_built_in_one():
    def f(x): ...

    def ours(x) -> ValueWithPullback: ...

    ours.__module__ = "tangential._library.example"
    tg.derivative(of=f)(ours)
    assert functions(f, 1.0) == [ours]

    @tg.derivative(of=f)
    def theirs(x) -> ValueWithPullback: ...

    assert functions(f, 1.0) == [theirs]


def test_a_transpose_infers_wrt_from_what_it_leaves_out():
    def blur(width, signal): ...

    @tg.transpose(of=blur)
    def blur_transposed(width, t): ...

    @tg.transpose(of=np.cumsum)
    def cumsum_transposed(t): ...

    assert [(rule.kind, rule.wrt) for rule in applicable_rules(blur, [1.0, 1.0])] == [("transpose", (1,))]
    assert [rule.wrt for rule in applicable_rules(np.cumsum, [np.ones(2)])] == [(0,)]
