"""Stand-ins for immutable values that are made of others, such as functions and ranges."""

from __future__ import annotations

import types
from typing import Any

from tangential._frontend.values.stand_ins import Abstract


class Compound(Abstract):
    """An immutable value with a `label` that is known, and `parts` that need not be."""

    __slots__ = ("label", "parts")
    cls: Any = object
    keeps_kinds = False  # whether it merges only with one whose parts are of the same kinds

    def __init__(self, label: Any, *parts: Any) -> None:
        self.label, self.parts = label, parts


class Closure(Compound):
    """A function. The label is its `Definition`.

    The parts are its defaults, its keyword defaults, the enclosing cells, and None or an object with its attributes.
    """

    cls = types.FunctionType


class Method(Compound):
    """The parts are a function and its first argument. A function must stay with the receiver that it was found on."""

    cls = types.MethodType
    keeps_kinds = True


class Partial(Compound):
    """The label is the keywords' names. The parts are the function, the arguments and the keywords' values."""

    cls = types.FunctionType


class Native(Compound):
    """A callable of the compiler's own: calling it runs `label(trace, *parts, *arguments)`."""

    cls = types.FunctionType
    keeps_kinds = True


class Derived(Compound):
    """What an operator such as `gradient` returns. The label is its `Request`, and the part its function."""

    cls = types.FunctionType


class Port(Compound):
    """The tangent of one leaf, in the array that is its part. For a scalar, the label says whether it is weak."""


class InstanceDict(Compound):
    """The `__dict__` of the instance that is its part."""

    cls = dict


class Range(Compound):
    cls = range


class Raised(Compound):
    """An exception. The label is its class and how to build it from the parts."""

    @property
    def cls(self) -> Any:  # type: ignore[override]
        return self.label[0]


class View(Compound):
    """The keys, values or items of a dict. The label is the name of the method."""

    @property
    def cls(self) -> Any:  # type: ignore[override]
        return type(getattr({}, self.label)())
