"""Limiting the length of a gradient."""

from typing import Any

import tangential as tg

from ._base import non_negative


def clip_by_norm(gradient: Any, max_norm: float) -> Any:
    """`gradient`, scaled down if its length over all its leaves is more than `max_norm`."""
    limit, length = non_negative("max_norm", max_norm), float(tg.norm(gradient))
    return tg.moved(tg.zero_tangent_vector(gradient), along=gradient) * (limit / length if length > limit else 1.0)
