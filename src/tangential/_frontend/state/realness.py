"""Results that are real or complex as the numbers decide, as those of `np.linalg.eigvals` and `np.emath.sqrt` are.

Such a result has one dtype, unless the function could tell. Then it is traced again with a variant of the two.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import leaves_of
from tangential._frontend.values.stand_ins import Array, Scalar

# These give NaN for some real numbers, and have a value for the same ones as complex numbers.
CUT_UFUNCS = frozenset(
    [np.sqrt, np.log, np.log2, np.log10, np.log1p, np.power, np.arcsin, np.arccos, np.arccosh, np.arctanh]
)
_SITE = "one dtype for results that are real or complex"


def _kinds_in(value: Any) -> set[str]:
    return {leaf.dtype.kind for leaf in leaves_of(value) if isinstance(leaf, Array | Scalar)}


def _revise(trace: Trace) -> None:
    if not trace.observed.assumed_kinds.isdisjoint(trace.observed.tested_kinds):
        trace.plan.retrace(Decision.REFUSED, _SITE)


def note_test(trace: Trace, value: Any, kinds: str = "c") -> None:
    """The user's code can tell a real value from a complex one.

    A real result that proves complex is an error, and no wrong number. So only a later test counts for it.
    """
    if not trace.in_numpy:
        trace.observed.tested_kinds |= _kinds_in(value).intersection(kinds, {"c", *trace.observed.assumed_kinds})
        _revise(trace)


def is_told_apart(trace: Trace, kind: str = "c") -> bool:
    """Whether such a result has to be a variant. Otherwise it is taken to be of this kind."""
    trace.observed.assumed_kinds.add(kind)
    _revise(trace)
    return trace.plan.has(Decision.REFUSED, _SITE)
