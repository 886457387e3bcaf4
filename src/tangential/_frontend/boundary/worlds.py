"""The state that foreign code keeps out of the compiler's sight, through which a differentiated value could pass.

Each library's state is one word of memory. Callbacks that may change the state write the word, and those that may use
it read the word, so a derivative that would be lost on the way is found like any other.
"""

from __future__ import annotations

from collections.abc import Iterator, MappingView
from typing import Any

from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import leaves_of
from tangential._frontend.values.stand_ins import Opaque
from tangential._ir.nodes import FLOAT64, ONE, ZERO, Value
from tangential._source.origins import is_scientific


def is_table(value: Any) -> bool:
    """Whether the value is an argument or global whose data can be read before the call."""
    if not isinstance(value, Opaque) or not value.is_given:
        return False
    module = value.cls.__module__
    return (is_scientific(module) and "random" not in module) or module.startswith("pandas")


def is_given_container(value: Any) -> bool:
    """Whether it is an argument or global that is one of Python's own containers, views or iterators."""
    if not isinstance(value, Opaque) or not value.is_given:
        return False
    return value.cls is not str and value.cls.__module__ in ("builtins", "collections", "itertools", "weakref")


def of_module(module: str) -> str:
    return module.partition(".")[0].lstrip("_")


def _of_class(cls: type) -> tuple[str, ...]:
    if cls is str or "random" in cls.__module__:  # a generator keeps no number that it is given
        return ()
    # The views of a `Counter` are built-in types.
    is_borrowed = cls.__module__ == "builtins" and issubclass(cls, MappingView | Iterator)
    return ("builtins", "collections") if is_borrowed else (of_module(cls.__module__),)


def of_objects(values: Any) -> list[str]:
    """Those of the foreign objects that could keep a number."""
    objects = (
        leaf for leaf in leaves_of(values) if isinstance(leaf, Opaque) and leaf.cls is not None and not is_table(leaf)
    )
    return [world for each in objects for world in _of_class(each.cls)]


def operand(trace: Trace, world: str, keeps: bool) -> Value:
    key = world, trace.here.depth - len(trace.here.levels)  # a rule answers for what its own calls depend on
    if key not in trace.inputs.worlds:
        with trace.builder.inside(trace.entry.body):
            trace.inputs.worlds[key] = trace.builder.allocate(ONE, FLOAT64, zeroed=True)
    return trace.inputs.worlds[key] if keeps else trace.builder.load(trace.inputs.worlds[key], ZERO, FLOAT64)
