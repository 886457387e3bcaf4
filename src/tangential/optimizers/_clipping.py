"""Limiting the length of a gradient."""

from typing import Any

import tangential as tg


def clip_by_norm(gradient: Any, max_norm: float) -> Any:
    """`gradient`, scaled down if its length over all its leaves is more than `max_norm`."""
    if not max_norm >= 0:
        raise ValueError("max_norm must be 0 or more")
    limit, length = float(max_norm), float(tg.norm(gradient))
    return tg.moved(tg.zero_tangent_vector(gradient), along=gradient) * (limit / length if length > limit else 1.0)
