"""The fields of the hash table that stands for a large dict of the caller's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tangential._frontend.running.packing import require
from tangential._library.python.hashing import chains_for


def can_hash(given: dict[Any, Any]) -> bool:
    classes = set(map(type, given))
    return classes == {str} or (classes == {int} and max(map(abs, given)) < 2**63)


def table_fields(given: dict[Any, Any], key_class: type, number_of_text: Callable[[str], int]) -> dict[str, Any]:
    require(can_hash(given) and type(next(iter(given))) is key_class)
    heads, links = chains_for(keys := list(given), number_of_text)
    held, present = list(given.values()), [True] * len(keys)
    return {"entries": keys, "held": held, "present": present, "links": links, "heads": heads, "count": len(keys)}
