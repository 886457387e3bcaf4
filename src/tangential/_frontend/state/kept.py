"""Sparse matrices that a derivative will use again, and so must not change.

A product or a solve keeps the matrix itself for its transpose, and a matrix keeps the arrays that it was built on.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tangential._ir.nodes import Op, Region, Value

if TYPE_CHECKING:
    from tangential._frontend.state.trace import Trace

_FIX = "build a new matrix from new arrays"


def is_sparse(cls: Any) -> bool:
    return str(getattr(cls, "__module__", "")).startswith("scipy.sparse")


class Kept:
    """A key is a pointer, or None for all the matrices, since they may share their entries."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.recipes: dict[Value, Any] = {}  # by the handle of each matrix. See `foreign/recipes.py`.
        self._kept: set[Value | None] = set()
        self._changed: dict[Value | None, set[Region]] = {}  # in which loops

    def _loops(self, key: Value | None) -> set[Region]:
        """Those that are open, and whose turns all see the same one."""
        region: Any = self._trace.builder.region
        found = set()
        while region is not None and (key is None or region is not key.region):
            if region.kind is Op.LOOP:
                found.add(region)
            region = region.parent
        return found

    def keep(self, key: Value | None) -> None:
        self._kept.add(key)
        if key in self._changed and not self._changed[key].isdisjoint(self._loops(key)):
            self._trace.refuse("this loop changes a sparse matrix that an earlier turn has used", _FIX)

    def change(self, key: Value | None) -> None:
        is_sole = self._trace.buffers.is_sole_pointer
        may_be_kept = key is not None and not is_sole(key) and not all(map(is_sole, filter(None, self._kept)))
        if key in self._kept or may_be_kept:
            self._trace.refuse("this changes a sparse matrix that has been used, or an array that it holds", _FIX)
        self._changed.setdefault(key, set()).update(self._loops(key))
