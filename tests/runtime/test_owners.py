"""What we keep for the user's functions and classes goes when they do, and no sooner."""

import contextlib
import functools
import gc
import pickle
import runpy
import weakref
from dataclasses import dataclass
from typing import NamedTuple
from unittest import mock

import cloudpickle
import numpy as np
import pytest
import scipy.interpolate

import tangential as tg
from tangential._runtime import pipeline


def apply(x, model):
    return model(x)


def plain_closure(data):
    tg.gradient(lambda x: np.sum(x * data))(1.0)


def declared_closure(data):
    @tg.differentiable
    def loss(x: float) -> float:
        return np.sum(x * data)

    tg.gradient(loss)(1.0)


def closure_with_rule(data):
    def loss(x):
        return np.sum(x * data)

    @tg.derivative(of=loss)
    def rule(x):
        return tg.ValueWithDifferential(loss(x), lambda dx: dx * data.sum())

    tg.gradient(apply)(1.0, loss)


def partial_with_rule(data):
    loss = functools.partial(np.dot, data)

    @tg.derivative(of=loss)
    def rule(x):
        return tg.ValueWithDifferential(loss(x), lambda dx: data @ dx)

    tg.gradient(apply)(np.ones(len(data)), loss)


def local_class(data):
    class Model:
        def __call__(self, x):
            return np.sum(x * data)

    tg.gradient(Model())(1.0)
    tg.gradient(apply)(1.0, Model())
    tg.gradient(Model().__call__)(1.0)
    tg.gradient(functools.partial(apply, model=Model()))(1.0)


def class_with_no_method(data):
    class Settings:
        weights = data

    tg.gradient(lambda x, settings: np.sum(x * settings.weights))(1.0, Settings())


def local_dataclass(data):
    @dataclass(slots=True)
    class Model(tg.Differentiable):
        scale: float

        @tg.differentiable
        def loss(self, other: "Model | None" = None) -> float:
            return np.sum(self.scale * data)

    model = Model(1.0)
    model.move(along=tg.gradient(Model.loss)(model) + Model.TangentVector.zero)


def list_of_local_tuples(data):
    class Point(NamedTuple):
        at: float

        def value(self):
            return self.at * data[0]

    tg.gradient(lambda points: sum(point.value() for point in points))([Point(1.0)] * 40)


def local_manifold(data):
    @dataclass
    class Positive(tg.Differentiable):
        value: float
        TangentVector = float

        def move(self, along):
            self.value *= np.exp(along * data[0])

    tg.gradient(lambda point: point.value**2)(Positive(2.0))


def refused(data):
    class Model:
        def __call__(self, x):
            class Inner:
                pass

            return np.sum(x * data)

    with contextlib.suppress(tg.DifferentiationError):
        tg.gradient(Model())(1.0)


def only_checked(data):
    def loss(x: float):
        return np.sum(x * data)

    tg.check(loss)
    tg.explain(loss, 1.0)


def foreign_argument(data):
    spline = scipy.interpolate.BarycentricInterpolator([0.0, 1.0], [0.0, 1.0])
    spline.payload = data
    tg.gradient(lambda x, f: x * float(f(0.5)))(1.0, spline)


def resumed_generator(data):
    def terms(x):
        yield x * data[0]
        yield x * data[1]

    def loss(x):
        source = terms(x)
        return next(source) * next(source)

    tg.gradient(loss)(1.0)


def survivors(use):
    references = []
    for _ in range(3):
        references.append(weakref.ref(data := np.ones(20)))
        use(data)
    del data
    for _ in range(3):
        gc.collect()
    return sum(reference() is not None for reference in references)


@pytest.mark.parametrize(
    "use",
    [
        *(plain_closure, declared_closure, closure_with_rule, partial_with_rule, resumed_generator),
        *(local_class, class_with_no_method, local_dataclass, list_of_local_tuples, local_manifold),
        *(refused, only_checked, foreign_argument),
    ],
)
def test_local_definitions_are_freed_with_their_data(use):
    assert survivors(use) == 0


@pytest.mark.parametrize(
    "text",
    [
        "def loss(x):\n    return (x * DATA).sum()\ntg.gradient(loss)(1.0)",
        "@tg.differentiable\ndef loss(x: float):\n    return (x * DATA).sum()",
        "tg.gradient(lambda x: (x * DATA).sum())(1.0)",
        "def terms(x):\n    yield x\ndef loss(x):\n    return next(terms(x)) * DATA[0]\ntg.gradient(loss)(1.0)",
        "class Model:\n    def __call__(self, x):\n        return x * DATA[0]\ntg.gradient(apply)(1.0, Model())",
    ],
)
def test_the_globals_of_a_script_are_freed(text, tmp_path):
    (tmp_path / "script.py").write_text(text)

    def use(data):
        runpy.run_path(str(tmp_path / "script.py"), {"DATA": data, "tg": tg, "apply": apply}, "__main__")

    assert survivors(use) == 0


def test_what_is_still_in_use_keeps_its_code_its_rule_and_its_tangent_type():
    @dataclass
    class Model(tg.Differentiable):
        scale: float

    def rounded(x):
        return np.round(x)

    @tg.derivative(of=rounded)
    def rule(x):
        return tg.ValueWithDifferential(rounded(x), lambda dx: dx)

    def slope():
        return tg.gradient(lambda model: 3.0 * rounded(model.scale))(Model(1.2))

    tangent_type = weakref.ref(type(slope()))
    functools.update_wrapper(rounded, plain_closure)
    gc.collect()
    with mock.patch.object(pipeline, "build", side_effect=AssertionError("compiled again")):
        assert slope().scale == 3.0
    assert pickle.loads(cloudpickle.dumps(Model)) is Model
    gc.collect()
    assert Model.TangentVector is tangent_type()


def test_nothing_of_ours_is_pickled_with_a_class():
    class Model:
        def __call__(self, x):
            return x * x

    tg.gradient(Model())(1.0)
    assert b"tangential." not in cloudpickle.dumps(Model())
