"""Taking a value apart into a tree of nodes."""

from __future__ import annotations

import copyreg
import enum
import functools
import io
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator, KeysView
from typing import Any

import numpy as np

import tangential as tg

from . import _records
from ._nodes import (
    NUMBERS,
    Array,
    Bits,
    BuiltinTuple,
    Checked,
    Container,
    Cycle,
    Factors,
    Foreign,
    Generator,
    Member,
    Method,
    Node,
    Number,
    Partial,
    Place,
    Random,
    RandomState,
    Record,
    Seeds,
    State,
    Struct,
    TorchTensor,
    Tuple,
    attributes_of,
    is_text,
)

# These stand for something outside the value: text, code, a file, a thread or a display.
_OUTSIDE_TYPES = (str, type, types.ModuleType, types.NoneType, np.dtype, KeysView)
_OUTSIDE_PACKAGES = {"_csv", "_io", "_thread", "asyncio", "concurrent", "csv", "distributed", "logging", "matplotlib"}
_OUTSIDE_PACKAGES |= {"multiprocessing", "operator", "pathlib", "re", "sqlite3", "subprocess", "tempfile", "threading"}
_OUTSIDE_PACKAGES |= {"tqdm", "types", "typing", "weakref"}
_MOST_FOREIGN_NODES = 1_000_000


def outline(x: Any) -> Node:
    """Raises TypeError if some state in `x` cannot be stored."""
    return _Outliner().node(x, Place())


class _Outliner:
    def __init__(self) -> None:
        self.enclosing: dict[int, Node] = {}
        self.foreign_nodes = 0

    def node(self, x: Any, place: Place) -> Node:
        if id(x) in self.enclosing:
            return Cycle(x, place, target=self.enclosing[id(x)])
        self.foreign_nodes += place.is_foreign
        if self.foreign_nodes > _MOST_FOREIGN_NODES:
            raise _refusal(x, place, f"the objects of other libraries have over {_MOST_FOREIGN_NODES:,} parts")
        kind = _kind(x, place)
        if issubclass(kind, Record | Checked | Method | Partial | Bits):
            place = place._replace(is_new=True)
        node = self.enclosing[id(x)] = kind(x, place)
        node.parts = self.parts(node, x, place)
        node.attributes = {
            name: self.node(item, place.attribute(name, kind is not Struct or _is_cache(x, name)))
            for name, item in _own_attributes(node).items()
        }
        del self.enclosing[id(x)]
        return node

    def parts(self, node: Node, x: Any, place: Place) -> dict[Any, Node]:
        match node:
            case BuiltinTuple():
                hidden = Record(x.__reduce__()[1][1], place.attribute("<state>", True))
                return {index: self.node(item, place.item(index)) for index, item in enumerate(x)} | {-1: hidden}
            case Tuple() if hasattr(x, "_fields"):
                return {name: self.node(item, place.attribute(name)) for name, item in zip(x._fields, x)}
            case Tuple() | Container():
                items = x.items() if isinstance(x, dict) else enumerate(x)
                return {key: self.node(item, place.item(key)) for key, item in items}
            case State():
                rest = {key: item for key, item in x.items() if is_text(item) or not _records.is_plain(item)}
                return {key: self.node(item, place.item(key)) for key, item in rest.items()}
            case Array() if isinstance(x, np.ma.MaskedArray):
                return {"mask": Record((np.ma.getmask(x), x.fill_value), place.attribute("mask", True))}
            case Generator():
                bits = Bits(x.bit_generator, place)
                bits.parts = self.parts(bits, bits.value, place)
                return {"bits": bits}
            case Bits():
                return {"seeds": Seeds(x.seed_seq, place.attribute("seed_seq", True))}
            case RandomState():
                return {"bits": self.node(x._bit_generator, place.attribute("bit_generator"))}
            case Method():
                return {"self": self.node(x.__self__, place.attribute("__self__"))}
            case Partial():
                names = ("func", "args", "keywords")
                return {name: self.node(getattr(x, name), place.attribute(name)) for name in names}
            case Foreign():
                node.constructor, pieces = _reduced(x, place)
                inside = place._replace(is_foreign=True)
                return {name: self.node(piece, inside.attribute(f"<{name}>")) for name, piece in pieces.items()}
        return {}


def _kind(x: Any, place: Place) -> type[Node]:
    cls = type(x)
    if place.is_foreign:
        if is_text(x) or x is np.random.mtrand._rand:  # SciPy's distributions refer to NumPy's global generator
            return Node
        if isinstance(x, type | np.dtype):
            return Checked
        if cls is dict and _records.is_plain(list(x)):
            return State
        if _records.is_plain(x):
            return Record
    if x is np.ma.masked:
        return Node
    if hasattr(cls, "n_sequence_fields"):
        return BuiltinTuple
    if isinstance(x, NUMBERS) and not isinstance(x, np.timedelta64):
        return Number
    if isinstance(x, np.ndarray) and x.dtype.kind in "biufc":
        return Array
    for base, kind in _kinds():
        if isinstance(x, base):
            return kind
    if isinstance(x, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
        # `random.random` and `np.random.normal` are functions to their users, and an operator's methods hold code.
        is_global = x.__self__ is random._inst or x.__self__ is np.random.mtrand._rand
        return Node if is_global or type(x.__self__).__module__.startswith("tangential._") else Method
    if not isinstance(x, np.ndarray | deque | set | frozenset | bytearray) and tg.conforms(cls, tg.Differentiable):
        return Struct
    if isinstance(x, _OUTSIDE_TYPES) or _is_outside(x):
        return Node
    if cls.__name__ == "SuperLU":
        return Factors
    return Record if _records.is_plain(x) else Foreign


def _kinds() -> Iterator[tuple[Any, type[Node]]]:
    yield from ((enum.Enum, Member), (tuple, Tuple), (list | dict, Container), (functools.partial, Partial))
    yield from ((random.SystemRandom, Node), (random.Random, Random), (np.random.RandomState, RandomState))
    yield from ((np.random.Generator, Generator), (np.random.BitGenerator, Bits), (np.random.SeedSequence, Seeds))
    if torch := sys.modules.get("torch"):
        yield torch.Tensor, TorchTensor


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _is_outside(x: Any) -> bool:
    if isinstance(x, io.BytesIO | io.StringIO | memoryview):
        return False
    is_function = callable(x) and (hasattr(x, "__name__") or hasattr(x, "argtypes"))
    is_library = hasattr(type(x), "_func_flags_")  # of ctypes
    bases = (base for base in type(x).__mro__ if base.__name__ not in ("Generic", "Protocol"))
    if is_function or is_library or type(x) is object or any(_package(base) in _OUTSIDE_PACKAGES for base in bases):
        return True
    try:
        return isinstance(_reducer(x)(x), str)  # the name of a global, such as `Ellipsis`
    except Exception:  # what is opened and closed is a handle, and the rest is refused when it is taken apart
        return hasattr(x, "__exit__")


def _reducer(x: Any) -> Callable[[Any], Any]:
    if isinstance(x, types.MappingProxyType):
        return lambda x: (types.MappingProxyType, (dict(x),))
    if isinstance(x, set | frozenset):
        return lambda x: (type(x), (sorted(x, key=repr),))
    return copyreg.dispatch_table.get(type(x), lambda x: x.__reduce_ex__(4))  # type: ignore[attr-defined]


def _reduced(x: Any, place: Place) -> tuple[Any, dict[str, Any]]:
    try:
        constructor, arguments, state, items, pairs, setter = (*_reducer(x)(x), None, None, None, None)[:6]
    except Exception as error:  # each library has its own way to say no
        raise _refusal(x, place, str(error)) from None
    if setter is not None:
        raise _refusal(x, place, "it has a function of its own to set its state")
    return constructor, {"arguments": arguments, "state": state, "items": list(items or ()), "pairs": dict(pairs or ())}


def _refusal(x: Any, place: Place, reason: str) -> TypeError:
    where = f"`{place.name}`" if place.name else "the value"
    return TypeError(
        f"cannot store {where}, a {type(x).__name__}: {reason}; "
        "keep its state in numbers and arrays, or make it a `functools.cached_property`, which is not saved"
    )


def _is_cache(x: Any, name: str) -> bool:
    return isinstance(getattr(type(x), name, None), functools.cached_property)


def _own_attributes(node: Node) -> dict[str, Any]:
    """Those of a struct, or those that a subclass adds to what its base stores. A cache is made again."""
    x = node.value
    if type(node) in (Node, Checked, Method) or isinstance(x, enum.Enum) or getattr(x, "__dict__", None) is x:
        return {}
    if not isinstance(node, Struct) and _package(type(x)) in ("builtins", "numpy", "random"):
        return {}
    if isinstance(node, Foreign):
        hooks = {"__reduce_ex__", "__reduce__", "__getstate__"}
        author = next(base for base in type(x).__mro__ if hooks & vars(base).keys())
        if author is object or _package(author) == _package(type(x)):
            return {}
    generators = random.Random | np.random.RandomState | np.random.Generator
    found = attributes_of(x).items()
    return {name: item for name, item in found if not _is_cache(x, name) or isinstance(item, generators)}
