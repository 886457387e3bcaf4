"""What the library's stand-in for a pandas `Series` is written with. Each body says what the intrinsic means."""

from __future__ import annotations

from typing import Any

from tangential._diagnostics import DifferentiationError


class Column:
    """The base of the stand-in, which cannot be imported before pandas is."""


def in_pandas(series: Any) -> Any:
    """A real copy."""
    return series


def labels_of(series: Any) -> Any:
    """A `Series` whose index and name stay as this one's are now."""
    return series.copy(deep=False)


def require_same_labels(left: Any, right: Any, error: DifferentiationError | None = None) -> bool:
    """Whether they have the same name too."""
    if not left.index.equals(right.index):
        raise error or ValueError("the labels differ")
    return bool(left.name == right.name)
