"""The terms in which compiled code and the runtime speak of a doubtful call, its rehearsals, and sweeps."""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from typing import NamedTuple


class Rehearsal(Enum):
    VALUES = auto()
    PINNED = auto()  # values, with the choices of searches and of loops noted in a plan, or taken from it
    DERIVATIVES = auto()  # whose loops can be held past their tolerances


class Findings(NamedTuple):
    doubt: float  # not zero if the call has to be examined
    hits: float  # choices on their boundary, guards that were met, and singular points
    exits: float  # tests of a loop's tolerance that were passed
    effort: float  # roughly, those that were failed, but continuous in the arguments
    searches: float  # choices that have closed in on their boundary
    repeated: float  # eigenvalues or singular values
    poles: float  # the hits where a slope is infinite
    turns: float  # at least those of the longest loop that may stop early


class Column(IntEnum):
    """Of the table of tallies, which in a rehearsal has a row for each choice in the source."""

    HITS = 0
    HITS_THAT_HOLD = auto()
    EXITS = auto()
    EFFORT = auto()
    REPEATED = auto()
    POLES = auto()
    TURNS = auto()  # the sum of their fourth powers, since threads can share only sums
    HOLDS = auto()  # how often the comparison is true
    UNREPEATABLE = auto()  # the zeros that are given to foreign code which decides a test, and is not run again
    SEARCHES = auto()
    COUNT = auto()
    MARGINS = auto()
    NEAR_ABOVE = auto()  # the sum of the reciprocals of the margins
    NEAR_BELOW = auto()


class Summary(IntEnum):
    """The rows of what a rehearsal observes. Each has a weighted sum of some numbers, and then one of their sizes."""

    OUTERMOST = 0  # the results of the functions that are differentiated
    INNERMOST = 1  # and of those among them that take no derivative themselves
    DERIVATIVES = 2  # those that compiled code takes


class Motion(IntEnum):
    """Which way a rehearsal moves its point. A number grows by about the step, or by that share of itself."""

    ABSOLUTE = 0  # only those above 1 by a share
    RELATIVE = 1  # all but zeros by a share
    SYMMETRIC = 2  # likewise, and a symmetric matrix stays so
    ZEROS = 3  # nothing else moves
    SLIGHT = 4  # by a share, unless it is small enough to be inside a guard


class Direction(IntEnum):
    """How the linear map of a sparse Jacobian is swept."""

    FORWARD = 0
    REVERSE = 1
    STRUCTURE = 2  # forward, counting paths: see `_autodiff/structure.py`


UNREPEATABLE = (
    "this foreign code is given a zero and decides a branch, and it cannot be run again to see if that is a guard",
    "compare the numbers in Python, or pass them through tg.without_derivative if the branch is right as it is",
)
MOST_STEPPED_DIGITS = 5  # rounding to more decimals only tidies a number, and keeps its slope
# A gap between eigenvalues whose inverse lies here may be all that rounding has left of a matrix of zeros.
INVERSE_NOISE = 1e13, 1e18
PATH_MODULUS = 8_388_593  # a prime, so small that a float32 holds the sum of two counts
TOO_WIDE = "the result does not fit the 64 bits that an int has in compiled code"


def is_too_wide(error: BaseException) -> bool:
    return type(error) is OverflowError and error.args == (TOO_WIDE,)
