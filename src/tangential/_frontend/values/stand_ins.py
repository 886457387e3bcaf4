"""What stands for a Python value while a function is compiled.

A value that is known stands for itself, and tuples and slices hold other stand-ins. Everything else is `Abstract`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from tangential._frontend.values.layouts import Layout

# An array's flags. What is read through a detached one has no derivative. A sealed one is a copy where Python has
# a view, so writing to it is refused.
READ_ONLY, DETACHED, SEALED = 1, 2, 4
LOST = -1
_serials = itertools.count()
_markers: dict[str, Marker] = {}


class Abstract:
    __slots__ = ()


class Marker(Abstract):
    """There is one for each name."""

    __slots__ = ("name",)
    name: str

    def __new__(cls, name: str) -> Marker:
        marker = _markers.setdefault(name, super().__new__(cls))
        marker.name = name
        return marker

    def __reduce__(self) -> tuple[Any, ...]:
        return Marker, (self.name,)

    def __repr__(self) -> str:
        return self.name


NOTHING = Marker("nothing")  # never read on this path
UNBOUND = Marker("unbound")  # an error to read
POISON = Marker("poison")  # the result of code that has been refused


@dataclass(frozen=True, slots=True)
class Mixture:
    """The codes of the classes that a number has on different paths. The `tag` is that of the path taken."""

    codes: tuple[int, ...]
    tag: Any


class Scalar(Abstract):
    """A number. A weak one is Python's own, and gives way to the dtype of what it meets."""

    __slots__ = ("dtype", "imaginary", "mixture", "value", "weak")

    def __init__(
        self, value: Any, dtype: np.dtype, weak: bool, imaginary: Any = None, *, mixture: Mixture | None = None
    ) -> None:
        self.value, self.dtype, self.weak, self.imaginary, self.mixture = value, dtype, weak, imaginary, mixture

    @property
    def parts(self) -> tuple[Any, ...]:
        return (self.value,) if self.imaginary is None else (self.value, self.imaginary)


class Array(Abstract):
    """A view of a buffer. `offset` and `steps` count elements, and `steps` is None for a dense array in C order.

    Two of Python's views can have the same elements. One that is made as a view has a serial number as its `identity`,
    which is `LOST` once it has been through a join or memory. Any other array has zero, and is known by its elements.
    """

    __slots__ = ("dtype", "flags", "identity", "offset", "pointer", "shape", "steps")

    def __init__(
        self, pointer: Any, offset: Any, shape: tuple[Any, ...], steps: Any, dtype: np.dtype, flags: int = 0
    ) -> None:
        self.pointer, self.offset, self.shape, self.steps = pointer, offset, shape, steps
        self.dtype, self.flags, self.identity = dtype, flags, 0

    def as_new_view(self) -> Array:
        self.identity = next_serial() + 1
        return self

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Variables:
    """The class of objects that hold a frame's variables. A name that one lacks is dead, rather than unbound."""


class Cells:
    """The class of objects that hold captured variables, or a global."""


class Object(Abstract):
    """A list, dict or instance that exists only while compiling: its `fields` become separate values in the IR.

    Once it has been copied at a join, `frozen` holds the sites whose objects must move to the heap if it is written.
    A copy may have an `identity`: the handle of the caller's object that it is a copy of on this path, or else -1.
    """

    __slots__ = ("born", "cls", "epoch", "fields", "frozen", "identity", "serial", "site")

    def __init__(self, cls: Any, fields: Any, site: object, epoch: Any) -> None:
        self.cls, self.fields, self.site = cls, fields, site
        self.born = self.epoch = epoch
        self.frozen: set[object] | None = None
        self.identity: Any = None
        self.serial = next_serial()


class Reference(Abstract):
    """A list, dict or instance in memory."""

    __slots__ = ("layout", "pointer")

    def __init__(self, pointer: Any, layout: Layout) -> None:
        self.pointer, self.layout = pointer, layout

    @property
    def cls(self) -> Any:
        return self.layout.cls


class Variant(Abstract):
    """One of several kinds of value: `alternatives[tag]`."""

    __slots__ = ("alternatives", "tag")

    def __init__(self, tag: Any, alternatives: dict[int, Any]) -> None:
        self.tag, self.alternatives = tag, alternatives


class Opaque(Abstract):
    """A Python object that only callbacks can use. Its handle is a float, so that activity is followed through it."""

    __slots__ = ("cls", "example", "handle", "source")

    def __init__(self, handle: Any, cls: Any = None, example: Any = None, source: str | None = None) -> None:
        self.handle, self.cls, self.example, self.source = handle, cls, example, source

    @property
    def is_given(self) -> bool:
        """Whether it is an argument or a global, so that `example` is the object itself."""
        return self.source is not None and self.handle.constant is not None


def next_serial() -> int:
    return next(_serials)


Keywords = Mapping[str, Any]
NO_KEYWORDS: Keywords = MappingProxyType({})

FACTORY = Marker("factory")  # the key under which a defaultdict keeps its factory


@Iterator.register
class Cursor:
    """The class of iterators over sequences. Their fields are the "sequence" and the next "position"."""
