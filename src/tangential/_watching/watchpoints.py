"""The kinds of place where the derivative along the path taken may not be that of what the program computes.

That can only be at a choice that the least change of the arguments would reverse, or at a point where an operation has
no slope.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tangential._ir.nodes import Op, Operation, Value

NARROW = 1.01e-6  # a threshold up to this is a guard, and not a region of its own
LOOSEST_TOLERANCE = 1.01e-4
COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.NOT_EQUAL)
ROOTS = ("sqrt", "cbrt", "power")
POLES = (*ROOTS, "asin", "acos", "acosh", "atan2")
EXTREMES = (Op.MAXIMUM, Op.MINIMUM)


class Kind(Enum):
    CHOICE = auto()  # a comparison
    EXIT = auto()  # one that ends a loop
    FLOOR = auto()  # a small number that keeps a value away from zero
    SINGULAR = auto()  # an operation that has no slope somewhere, at the order that is asked for
    INFINITE = auto()  # a quotient or a power whose pole a later operation may hide, as in `1 / (1 / k + 1)`
    REPEATED = auto()  # what the library marks with `degenerate`
    VERDICT = auto()  # a test that foreign code decides from moving numbers, so that its boundary is not known
    UNREPEATABLE = auto()  # such code, if a rehearsal cannot ask it again
    MAGNIFIER = auto()  # a product or quotient that is then rounded, and may be a guard if its factor is large
    CEILING = auto()  # which is zero only at zero, for a magnitude, and equals the floor only at a whole number


@dataclass
class Watchpoint:
    """`threshold` is the operand, if any, that the other is measured against."""

    kind: Kind
    threshold: Value | None = None
    repeats: bool = False
    feeds_back: bool = False  # its outcome influences what it compares the next time
    is_magnitude: bool = False  # what is measured cannot be negative
    has_pole: bool = False  # it may be infinite, so a large threshold is a guard
    has_floor: bool = False  # a ceiling may be the other end of an interval that starts at a floor
    origin: Value | None = None  # which both operands are measured from, as `b` is in `a < b + 1e-9`
    unit: Value | None = None  # which they are measured in, as in `abs(a) / 1e-9 < b`
    base: float | None = None  # of the logarithm that is measured, if its operand is what has a tolerance or a guard
    loop: Operation | None = None  # that it ends
    paces: bool = False  # it decides whether a loop's clock advances, as a step's acceptance does
    accepts: bool = False  # a value within its threshold lets the loop's work go on, as a step's error does
    order: int = 1
    tested: Sequence[Value] = ()  # the operands of a callback that move
    sweep: Operation | None = None  # the outermost of the loops over elements that it is directly in


def place_of(operation: Operation) -> str:
    return operation.location.place() if operation.location else ""
