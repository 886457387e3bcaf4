"""Whether two annotations can describe the same value. Only a certain difference counts."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from tangential._protocols import Tangent, fieldwise_tangent_type, is_struct, tangent_type
from tangential._protocols.hints import alternatives, class_of, element_hint, item_hints, unwrap

from .annotations import is_differentiable, rank_of


def same_type(expected: Any, found: Any) -> bool:
    expected, found = unwrap(expected), unwrap(found)
    if alternatives(expected) or alternatives(found):
        return any(
            same_type(a, b) for a in alternatives(expected) or [expected] for b in alternatives(found) or [found]
        )
    left, right = class_of(expected), class_of(found)
    if left is None or right is None or _is_structural(left) or _is_structural(right):
        return True
    if not (issubclass(left, right) or issubclass(right, left) or {left, right} == {float, np.floating}):
        return False
    if issubclass(left, np.ndarray) and issubclass(right, np.ndarray):
        same_rank = rank_of(expected) == rank_of(found) or None in (rank_of(expected), rank_of(found))
        return same_rank and same_type(element_hint(expected), element_hint(found))
    return _same_items(expected, found, same_type)


def _is_structural(cls: type) -> bool:
    return getattr(cls, "_is_protocol", False)


def _same_items(expected: Any, found: Any, same: Any) -> bool:
    left, right = item_hints(expected), item_hints(found)
    if left is None or right is None:
        return True
    if _is_fixed_tuple(expected) and _is_fixed_tuple(found):
        return len(left) == len(right) and all(map(same, left, right))
    return all(same(a, b) for a in left for b in right)


def _is_fixed_tuple(hint: Any) -> bool:
    return class_of(hint) is tuple and bool(get_args(hint)) and Ellipsis not in get_args(hint)


def is_tangent_of(primal: Any, found: Any) -> bool:
    if is_differentiable(primal) is False:
        return True
    primal, found = unwrap(primal), unwrap(found)
    if alternatives(primal) or alternatives(found):
        return any(
            is_tangent_of(a, b) for a in alternatives(primal) or [primal] for b in alternatives(found) or [found]
        )
    cls, found_class = class_of(primal), class_of(found)
    if cls is None or found_class is None:
        return True
    if is_struct(cls):
        return same_type(tangent_type(cls), found) or same_type(fieldwise_tangent_type(cls), found)
    if item_hints(primal) is not None:
        alike = item_hints(found) is not None and issubclass(cls, Mapping) == issubclass(found_class, Mapping)
        return alike and (issubclass(found_class, Tangent) or _same_items(primal, found, is_tangent_of))
    return same_type(primal, found)


def tangent_hint(primal: Any) -> Any:
    """The annotation to suggest for a tangent."""
    decided = is_differentiable(primal) or class_of(unwrap(primal)) is np.ndarray
    try:
        return tangent_type(primal) if decided else Any
    except TypeError:
        return Any
