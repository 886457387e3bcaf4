"""The errors that a decorator raises as it runs: their code, line and text."""

import runpy
import textwrap
import traceback

import pytest

import tangential as tg
from tangential._declarations import collecting_errors

PRELUDE = """
import ctypes, math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar
import numpy as np
import tangential as tg
from tangential import ValueWithDifferential as D, ValueWithPullback as P

S = TypeVar("S")
T = TypeVar("T")

def f(x: float, y: float) -> float:
    return x * y

def blur(signal: tg.Vector, width: int) -> tg.Vector:
    return signal

@dataclass
class Ball(tg.Differentiable):
    speed: float = 1.0

    def energy(self, mass: float) -> float:
        return mass * self.speed**2

    @staticmethod
    def unit(x: float) -> float:
        return x
"""

# Each case is a code, the words that its text must hold, and a program whose wrong line ends in "# here".
CASES = """
== unknown-parameter | `z` | g(x: float)
@tg.differentiable(wrt="z")  # here
def g(x: float): ...
== unknown-parameter | `self`
@tg.differentiable(wrt="self")  # here
def g(x): ...
== unknown-parameter | help: write `speed` instead
@tg.differentiable(wrt="sped")  # here
def g(mass, speed): ...
== position-out-of-range | position 2 | g(x, y)
@tg.differentiable(wrt=2)  # here
def g(x, y): ...
== position-out-of-range | position -1
@tg.differentiable(wrt=-1)  # here
def g(x, y): ...
== repeated-parameter | repeats `x`
@tg.differentiable(wrt=("x", 0))  # here
def g(x, y): ...
== parameter-order | `x` and `y`
@tg.differentiable(wrt="x")
@tg.differentiable(wrt=("y", "x"))  # here
def g(x, y): ...
== invalid-wrt | 1.5
@tg.differentiable(wrt=1.5)  # here
def g(x, y): ...
== invalid-wrt | `*rest`
@tg.differentiable(wrt="rest")  # here
def g(*rest): ...
== non-differentiable-parameter | `n` | annotated int
@tg.differentiable(wrt="n")  # here
def g(x: float, n: int): ...
== non-differentiable-parameter | Tensor[int64]
@tg.differentiable(wrt=0)  # here
def g(x: tg.Tensor[np.int64]): ...
== non-differentiable-parameter | NoDerivative[float]
@tg.differentiable(wrt=0)  # here
def g(x: tg.NoDerivative[float]): ...
== non-differentiable-parameter | `self`
class A:
    @tg.differentiable(wrt="self")  # here
    def __init__(self, x: float) -> None: ...
== non-differentiable-result | annotated str
@tg.differentiable  # here
def g(x: float) -> str: ...
== non-differentiable-result | annotated None
@tg.differentiable  # here
def g(x: float) -> None: ...
== nothing-to-differentiate | g(n: int, names: list[str])
@tg.differentiable  # here
def g(n: int, names: list[str]) -> float: ...
== nothing-to-differentiate | empty
@tg.differentiable(wrt=())  # here
def g(x): ...
== unused-requirement | constrains T | g(x: Tensor[S])
@tg.differentiable(where={T: tg.FloatingPoint})  # here
def g(x: tg.Tensor[S]): ...
== unused-requirement | constrains T
class Box(Generic[S]):
    @tg.differentiable(where={T: tg.FloatingPoint})  # here
    def g(self): ...
== invalid-requirement | not a protocol
@tg.differentiable(where={S: "float"})  # here
def g(x: S): ...
== invalid-declaration | `__init__`
@tg.differentiable  # here
class A: ...
== invalid-declaration | a rule is a function
tg.derivative(of=f)(3)  # here
== invalid-original | `Ball.speed` is a stored field | expected: | found:
@tg.derivative(of=Ball.speed)  # here
def rule(self): ...
== invalid-original | stored field
class Pair(NamedTuple):
    x: float
@tg.derivative(of=Pair.x)  # here
def rule(self): ...
== invalid-original | not callable | found:    of='f'
@tg.derivative(of="f")  # here
def rule(x): ...
== rule-parameters | should take 2 | expected: rule(x: float, y: float) -> | found:    rule(x: float)
@tg.derivative(of=f)  # here
def rule(x: float): ...
== rule-parameters | `y` is Vector, but the original's is float
@tg.derivative(of=f)  # here
def rule(x: float, y: tg.Vector): ...
== rule-parameters | Matrix, but the original's is Vector
@tg.derivative(of=blur)  # here
def rule(signal: tg.Matrix, width: int): ...
== rule-parameters | another order
@tg.derivative(of=f)  # here
def rule(y, x): ...
== rule-parameters | should take 2
@tg.derivative(of=np.hypot)  # here
def rule(x): ...
== rule-parameters | should take 1
@tg.derivative(of=math.erf)  # here
def rule(x, y): ...
== rule-parameters | should take 1
@tg.derivative(of=ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.sin))  # here
def rule(x, y): ...
== rule-value | value is Vector | returns float
@tg.derivative(of=f)  # here
def rule(x, y) -> D[tg.Vector, Callable]: ...
== rule-result | neither | found:    rule(x, y) -> float
@tg.derivative(of=f)  # here
def rule(x, y) -> float: ...
== rule-result | neither | it returns `(x * y, lambda t: t)`
@tg.derivative(of=f)  # here
def rule(x, y):
    return x * y, lambda t: t
== rule-result | annotated ValueWithPullback, but returns ValueWithDifferential
@tg.derivative(of=f)  # here
def rule(x, y) -> P:
    return D(x * y, lambda dx, dy: dx)
== rule-linear-map | takes 1 tangent, and should take 2 | Callable[[float, float], float] | Callable[[float], float]
@tg.derivative(of=f)  # here
def rule(x, y) -> D[float, Callable[[float], float]]: ...
== rule-linear-map | takes 2 tangents, and should take 1
@tg.derivative(of=f, wrt="y")  # here
def rule(x, y):
    return D(x * y, lambda dx, dy: dx)
== rule-linear-map | pullback returns float | `x` and `y` | tuple[float, float]
@tg.derivative(of=f)  # here
def rule(x, y) -> P[float, Callable[[float], float]]: ...
== rule-linear-map | pullback returns tuple[Any, Any]
@tg.derivative(of=f, wrt=0)  # here
def rule(x, y):
    def pullback(t):
        return t * y, t * x
    return P(x * y, pullback)
== rule-linear-map | takes Ball, which is not the tangent of Ball | Ball.TangentVector
def g(ball: Ball) -> float: ...
@tg.derivative(of=g)  # here
def rule(ball) -> D[float, Callable[[Ball], float]]: ...
== static-mismatch | `Ball.energy` is an instance method | expected: rule(self, mass: float)
@tg.derivative(of=Ball.energy)  # here
def rule(mass: float): ...
== static-mismatch | `Ball.unit` is static
@tg.derivative(of=Ball.unit)  # here
def rule(self, x: float): ...
== static-mismatch | instance method
class A:
    def g(self, x): ...
    @tg.derivative(of=g)  # here
    @staticmethod
    def rule(x): ...
== ambiguous-rule | two pullback rules for `f` | first(x, y) | second(x, y)
@tg.derivative(of=f)
def first(x, y) -> P: ...
@tg.derivative(of=f, wrt=(0, 1))  # here
def second(x, y) -> P: ...
== rule-parameters | expected: rule(width: int, t: Vector) -> Vector
@tg.transpose(of=blur, wrt=0)  # here
def rule(t: tg.Vector): ...
== rule-parameters | `t` is Vector, but the original's is int
@tg.transpose(of=blur, wrt=0)  # here
def rule(t: tg.Vector, width: int): ...
== rule-linear-map | transpose returns float
@tg.transpose(of=blur)  # here
def rule(width: int, t: tg.Vector) -> float: ...
== non-differentiable-parameter | `width`
@tg.transpose(of=blur, wrt="width")  # here
def rule(signal, t): ...
"""


def cases():
    for case in CASES.split("\n== ")[1:]:
        heading, program = case.split("\n", 1)
        code, *words = heading.split(" | ")
        yield pytest.param(code, words, program, id=code)


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"], ids=["objects", "strings"])
@pytest.mark.parametrize(("code", "words", "program"), list(cases()))
def test_error(tmp_path, future, code, words, program):
    text = future + PRELUDE + program
    path = tmp_path / "model.py"
    path.write_text(text)
    with pytest.raises(tg.DifferentiationError) as caught:
        runpy.run_path(str(path))
    error = caught.value
    lineno, line = next((n, line) for n, line in enumerate(text.splitlines(), 1) if line.endswith("# here"))
    assert (error.code, error.filename, error.lineno) == (code, str(path), lineno)
    for word in [*words, line.strip(), "^^^", "help: "]:
        assert word in str(error)
    assert sum("_declarations" in frame.filename for frame in traceback.extract_tb(error.__traceback__)) <= 2


def test_errors_can_be_collected():
    with collecting_errors() as errors:
        tg.differentiable(wrt="y")(lambda x: x)
        tg.derivative(of=3)(lambda x: x)
    assert [error.code for error in errors] == ["unknown-parameter", "invalid-original"]


def test_decorators_work_without_source():
    names = {"tg": tg}
    program = """
        @tg.differentiable
        def g(x: float) -> float:
            return 2 * x
        @tg.derivative(of=g)
        def rule(x):
            return tg.ValueWithPullback(g(x), lambda t: 2 * t)
    """
    exec(textwrap.dedent(program), names)
    assert names["rule"](2.0).value == 4.0
