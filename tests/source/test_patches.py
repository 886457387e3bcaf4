"""Compiled code follows a patch, and its removal, as Python does."""

import builtins
import math
import random
import subprocess
import sys
import time
import types
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
import scipy.special

import tangential as tg
from tangential._runtime import pipeline


def follows(function, patch, x=1.5):
    operator = tg.value_with_gradient(function)

    def value():
        found, slope = operator(x)
        assert found == pytest.approx(function(x))
        assert slope == pytest.approx((function(x + 1e-6) - function(x - 1e-6)) / 2e-6, rel=1e-5)
        return found

    before = value()
    with patch:
        assert value() != before
    assert value() == before


def imports_inside(x):
    from math import sin

    return sin(x)


def imports_a_submodule(x):
    import scipy.special as special

    return special.erf(x)


@pytest.mark.parametrize(
    ("function", "target", "replacement"),
    [
        (lambda x: math.sin(x), "math.sin", math.cos),
        (lambda x: math.sin(x), "math.sin", lambda x: x**3),
        (lambda x: math.pi * x, "math.pi", 3.0),
        (lambda x: np.exp(x), "numpy.exp", np.tanh),
        (lambda x: np.e**x, "numpy.e", 2.0),
        (lambda x: np.linalg.norm(x * np.ones(3)), "numpy.linalg.norm", np.sum),
        (lambda x: np.linalg.norm(x * np.ones(3)), "numpy.linalg", types.SimpleNamespace(norm=np.sum)),
        (lambda x: scipy.special.expit(x), "scipy.special.expit", scipy.special.erf),
        (lambda x: x * (random.random() > 1) + x, "random.random", lambda: 2.0),
        (lambda x: x * (random.random() > 1) + x, "random.random", mock.Mock(return_value=2.0)),
        (lambda x: x * (np.random.rand() > 1) + x, "numpy.random.rand", lambda: 2.0),
        (lambda x: x * min(time.time(), 7.0), "time.time", lambda: 2.0),
        (lambda x: x * min(time.time(), 7.0), "time.time", mock.MagicMock(return_value=2.0)),
        (lambda x: pow(x, 3), "builtins.pow", lambda x, y: x * y),
        (lambda x: tg.norm(x), "tangential.norm", np.sin),
        (imports_inside, "math.sin", math.cos),
        (imports_a_submodule, "scipy.special.erf", np.sin),
    ],
)
def test_an_attribute_of_a_module(function, target, replacement):
    follows(function, mock.patch(target, replacement))


def test_an_attribute_that_was_missing():
    follows(lambda x: x * getattr(math, "golden", 1.0), mock.patch.object(math, "golden", 1.6, create=True))


def test_a_name_that_is_added_to_the_builtins():
    operator = tg.compiled(lambda x: x * scale_of_all)  # noqa: F821
    with pytest.raises(NameError):
        operator(1.0)
    with mock.patch.object(builtins, "scale_of_all", 3.0, create=True):
        assert operator(1.0) == 3.0


def test_a_module_that_computes_its_attributes():
    settings, values = types.ModuleType("settings"), {"rate": 2.0}
    settings.__getattr__ = lambda name: values[name] if name in values else object.__getattribute__(settings, name)
    follows(lambda x: x * settings.rate, mock.patch.dict(values, rate=3.0))


def test_a_number_that_keeps_changing_is_not_compiled_in():
    operator = tg.compiled(lambda x: x * math.tau)
    with mock.patch.object(pipeline, "build", wraps=pipeline.build) as build:
        for number in range(6):
            with mock.patch("math.tau", number + 0.5):
                assert operator(2.0) == 2 * number + 1
    assert build.call_count == 2


@pytest.mark.parametrize("target", ["math.log", "numpy.log", "numpy.sum", "numpy.mean", "numpy.sqrt"])
def test_a_patch_does_not_reach_into_the_library(target, tmp_path, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path))
    space, x = {}, np.array([0.5, 1.0, 2.0])
    (tmp_path / "f.py").write_text("import numpy as np\ndef f(x):\n    return np.std(x) + np.log2(x[0])")
    exec(compile((tmp_path / "f.py").read_text(), tmp_path / "f.py", "exec"), space)
    expected = (x - x.mean()) / (3 * x.std()) + [1 / (0.5 * math.log(2)), 0, 0]
    with mock.patch(target, lambda *_, **__: 7.0):
        found = tg.gradient(space["f"])(x)
    np.testing.assert_allclose(found, expected)


FIRST_CALL = """
import math
from unittest import mock
import numpy as np
import tangential as tg
from scipy import special, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, spatial, stats, fft
from tangential._source import patches

def f(x):
    return math.sin(x) + np.exp(x) + special.erf(x) + np.linalg.det(x * np.eye(2))

def check():
    assert abs(tg.compiled(f)(0.5) - f(0.5)) < 1e-12

with mock.patch("math.sin", math.cos), mock.patch("numpy.exp", lambda x: x), mock.patch("scipy.special.erf", np.sin):
    with mock.patch("numpy.linalg.det", np.sum):
        check()
check()
with patches.lifted():
    assert not patches._lifted
"""


def test_a_patch_that_is_on_while_the_library_loads(tmp_path):
    (tmp_path / "script.py").write_text(FIRST_CALL)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Base:
    def scaled(self, x):
        return 2.0 * x


class Other:
    def scaled(self, x):
        return 5.0 * x


@dataclass
class Model(Base):
    weight: float = 1.5


def set_weight(self, weight=0.0):
    self.weight = 9.0


@pytest.mark.parametrize(
    ("function", "owner", "name", "member"),
    [
        (lambda x: Model().scaled(x), Base, "scaled", Other.scaled),
        (lambda x: Model().scaled(x), Model, "scaled", Other.scaled),
        (lambda x: Model().weight * x, Model, "__init__", set_weight),
        (lambda x: x if Model() == Model() else x * x, Model, "__eq__", lambda self, other: False),
        (lambda x: x if Model() else x * x, Base, "__bool__", lambda self: False),
        (lambda x: x * getattr(Model(), "extra", 1.0), Base, "extra", 4.0),
        (lambda x: x * Model().weight, Base, "__setattr__", lambda s, n, v: object.__setattr__(s, n, 2 * v)),
    ],
)
def test_a_member_of_a_class(function, owner, name, member):
    follows(function, mock.patch.object(owner, name, member, create=True))


def test_the_bases_of_a_class():
    class Child(Base):
        pass

    operator = tg.gradient(lambda x: Child().scaled(x))
    assert operator(1.0) == 2.0
    Child.__bases__ = (Other,)
    assert operator(1.0) == 5.0


def test_the_defaults_and_the_code_of_a_function():
    def power(x, n=2, *, scale=1.0):
        return scale * x**n

    def other(x, n=2, *, scale=1.0):
        return scale * x / n

    operator = tg.compiled(lambda x: power(x))
    assert operator(3.0) == 9.0
    for name, value in [("__defaults__", (3,)), ("__kwdefaults__", {"scale": 2.0}), ("__code__", other.__code__)]:
        setattr(power, name, value)
        assert operator(3.0) == power(3.0)
