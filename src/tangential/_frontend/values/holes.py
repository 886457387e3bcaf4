"""The parts of a pattern: a value with holes where it differs from path to path."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tangential._frontend.values.numbers import ELEMENT_TYPES
from tangential._frontend.values.queries import keys_of, parts_of
from tangential._frontend.values.stand_ins import Abstract, Array, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import INT, LARGEST_INT, SMALLEST_INT, Type, Value, constant


class Hole:
    __slots__ = ("high", "low", "type")
    constant = None

    def __init__(self, type: Type, low: int = SMALLEST_INT, high: int = LARGEST_INT) -> None:
        self.type, self.low, self.high = type, low if type is INT else 0, high

    def placeholder(self) -> Value:
        return constant(max(self.low, 0), self.type)


class Elements:
    """In place of a pointer: a small array that travels as its elements. `sites` would otherwise pass pointers."""

    def __init__(self, site: object, dtype: np.dtype, size: int) -> None:
        self.sites = {site}
        self.holes = [Hole(ELEMENT_TYPES[dtype]) for _ in range(size * (2 if dtype.kind == "c" else 1))]
        self.sources: list[Value] = []
        self.exclusive = False
        self.is_second_hand = False  # whether a source is itself a copy that must not be written


class Record(Abstract):
    """Any of several objects, which travels as its fields. That is right only while none of them is written."""

    __slots__ = ("cls", "fields", "identity", "sites")

    def __init__(self, cls: Any, fields: Any, sites: set[object], is_identified: bool = False) -> None:
        self.cls, self.fields, self.sites = cls, fields, sites
        self.identity = Hole(INT) if is_identified else None


def held_parts(scalar: Scalar) -> tuple[Any, ...]:
    return (*scalar.parts, scalar.mixture.tag) if scalar.mixture else scalar.parts


def holes_of(pattern: Any) -> Iterator[Hole]:
    if isinstance(pattern, Hole):
        yield pattern
        return
    children: Any
    if isinstance(pattern, Scalar):
        children = held_parts(pattern)
    elif isinstance(pattern, Array):
        if isinstance(pattern.pointer, Elements):
            children = pattern.pointer.holes
        else:
            children = (pattern.pointer, pattern.offset, *pattern.shape, *(pattern.steps or ()))
    elif isinstance(pattern, Reference):
        children = (pattern.pointer,)
    elif isinstance(pattern, Opaque):
        children = (pattern.handle,)
    elif isinstance(pattern, Variant):
        children = (pattern.tag, *pattern.alternatives.values())
    elif isinstance(pattern, Record):
        children = (*(pattern.fields[key] for key in keys_of(pattern.fields)), pattern.identity)
    else:
        children = parts_of(pattern) or ()
    for child in children:
        yield from holes_of(child)
