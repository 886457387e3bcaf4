"""What there is to know of a scalar primitive, and the notation for its derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from tangential._ir.nodes import Value, constant

if TYPE_CHECKING:
    from tangential._ir.builder import Builder


# fmt: off
_VECTOR_FUNCTIONS = frozenset({
    "exp", "log", "tanh", "pow", "expm1", "log1p", "erf", "erfc",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh",
})
# fmt: on


class Term:
    """A float value with operators, so that a partial derivative reads as a formula."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    def _lift(self, other: Term | float) -> Value:
        return other.value if isinstance(other, Term) else constant(other, self.value.type)

    def apply(self, name: str, *others: Term | float) -> Term:
        return Term(self.builder, self.builder.scalar(name, self.value, *map(self._lift, others)))

    def like(self, number: float) -> Term:
        return Term(self.builder, self._lift(number))

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        return Term(self.builder, self.builder.select(condition.value, self.value, self._lift(otherwise)))

    def with_slopes(self, *pairs: Term) -> Term:
        """This number, whose derivative is given by operands and their coefficients, in turn."""
        return self.apply("with_slopes", *pairs)

    def sign(self) -> Term:
        below = self.like(-1.0).where(self.apply("less", 0.0), self * 0.0)
        return self.like(1.0).where(self.like(0.0).apply("less", self), below)

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("subtract", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("divide", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.apply("negate")


class Slope(Enum):
    """A partial derivative that is not a formula."""

    ZERO = auto()  # the result is constant in the operand, apart from jumps
    LINEAR = auto()  # the tangent is the same operation on the operands' tangents
    UNKNOWN = auto()  # there is one, but we lack it: a program that needs it is refused


# A formula takes the result and then the operands.
Partial = Callable[..., Term | float] | Slope


@dataclass(frozen=True)
class Primitive:
    """`partials` has an entry for each operand, or is one `Slope` for them all, or makes entries for any count of them.

    `floats` and `integers` are LLVM code for operands {0}, {1}, ... of type {type}, with {suffix} as f64 or f32, one
    instruction a line; the last line is the result, and {t} makes a temporary's name unique. Bools use `integers`.
    `external` names a function of the operands' type instead: the backend's own if there is one, else the C library's,
    else `scipy.special`'s.
    """

    fold: Callable[..., Any] | None
    partials: tuple[Partial, ...] | Slope | Callable[[int], Sequence[Partial]]
    floats: str = ""
    integers: str = ""
    external: str = ""
    predicate: bool = False
    commutative: bool = False
    cost: int = 1  # roughly, in additions

    @property
    def vectorizes(self) -> bool:
        """Whether it is a costly function that the backend can compute for many operands at once."""
        return self.external in _VECTOR_FUNCTIONS

    def partials_by(self, operands: Sequence[Value]) -> list[tuple[Value, Partial]]:
        """Each operand, with the partial derivative in it."""
        if isinstance(self.partials, Slope):
            return [(operand, self.partials) for operand in operands]
        partials = self.partials if isinstance(self.partials, tuple) else self.partials(len(operands))
        return list(zip(operands, partials, strict=True))
