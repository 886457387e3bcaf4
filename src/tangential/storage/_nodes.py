"""The kinds of node in the outline of a value. Each knows what it stores, and how to make a new one of its kind."""

from __future__ import annotations

import copy
import enum
import functools
import json
import random
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from . import _records

if TYPE_CHECKING:
    from ._loading import Loader

RECORD, CLASS = "#record", "#class"
NUMBERS = (bool, int, float, complex, np.number, np.bool_)


class Misfit(ValueError):
    """The file and the pattern disagree."""


class Place(NamedTuple):
    name: str = ""
    is_new: bool = False
    """Whether version 1 of the format left out what is here."""
    is_foreign: bool = False
    """Whether this is inside another library's object, whose structure is not the user's to match."""

    def item(self, key: Any) -> Place:
        return Place(f"{self.name}[{key!r}]", self.is_new, self.is_foreign)

    def attribute(self, name: str, is_new: bool = False) -> Place:
        return Place(f"{self.name}.{name}" if self.name else name, self.is_new or is_new, self.is_foreign)


@dataclass(eq=False)
class Node:
    """By itself, something that stores nothing, and is taken from `like`."""

    value: Any
    place: Place
    parts: dict[Any, Node] = field(default_factory=dict)
    attributes: dict[str, Node] = field(default_factory=dict)
    suffixes: ClassVar[tuple[str, ...]] = (RECORD,)
    """What may follow its name in a file."""
    has_identity: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.place.name

    def tensors(self) -> dict[str, np.ndarray]:
        return {}

    def make(self, loader: Loader) -> Any:
        """The new value, but for its attributes."""
        return self.value


@dataclass(eq=False)
class Cycle(Node):
    target: Any = None

    def make(self, loader: Loader) -> Any:
        return loader.filled(self.target)


class Numbers(Node):
    """A number or a numeric array."""

    suffixes = ("", RECORD)

    def tensors(self) -> dict[str, np.ndarray]:
        array = np.asarray(self.value, order="C")
        if array.dtype.kind == "O":
            return {self.name + RECORD: _records.encode(int(self.value))}
        if array.real.dtype.itemsize > 8:
            return {self.name + RECORD: _records.encode(array)}
        array = array.view(array.dtype.str)  # on Windows and on Apple's processors, a long double is a double
        return {self.name: np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array}


class Number(Numbers):
    def make(self, loader: Loader) -> Any:
        cls, number = type(self.value), loader.number(self)
        if cls in NUMBERS or cls is type(number):
            return number
        if isinstance(self.value, enum.Enum):
            return cls(number)
        return next(base for base in cls.__mro__ if base.__module__ in ("builtins", "numpy")).__new__(cls, number)


class Array(Numbers):
    has_identity = True

    def make(self, loader: Loader) -> Any:
        result = loader.array(self)
        if isinstance(self.value, np.ma.MaskedArray):
            mask, fill_value = loader.filled(self.parts["mask"])
            data = result.view(type(self.value.data))
            return type(self.value)(data, copy.copy(mask), fill_value=fill_value, hard_mask=self.value.hardmask)
        if type(self.value) is not np.ndarray:
            result = result.view(type(self.value))
            result.__array_finalize__(self.value)
        return result


class Record(Node):
    """Plain data, whose size and contents need no pattern."""

    has_identity = True

    def content(self) -> Any:
        return self.value

    def tensors(self) -> dict[str, np.ndarray]:
        return {self.name + RECORD: _records.encode(self.content())}

    def make(self, loader: Loader) -> Any:
        return loader.replacement(self)


class Member(Record):
    has_identity = False

    def content(self) -> Any:
        return self.value.value if isinstance(self.value, enum.Flag) else self.value.name

    def make(self, loader: Loader) -> Any:
        cls = type(self.value)
        return cls(loader.record(self)) if issubclass(cls, enum.Flag) else cls[loader.record(self)]


class Seeds(Record):
    """A seed sequence, or a bit generator's lack of one."""

    def content(self) -> Any:
        if not isinstance(self.value, np.random.SeedSequence):
            return None
        return self.value.state | {"entropy": np.asarray(self.value.entropy, object).tolist()}

    def make(self, loader: Loader) -> Any:
        state = loader.record(self)
        cls = type(self.value) if isinstance(self.value, np.random.SeedSequence) else np.random.SeedSequence
        return None if state is None else _initialized(cls, np.random.SeedSequence, **state)


class Bits(Node):
    suffixes, has_identity = ("",), True

    def tensors(self) -> dict[str, np.ndarray]:
        return {self.name: np.frombuffer(json.dumps(self.value.state, default=np.ndarray.tolist).encode(), np.uint8)}

    def make(self, loader: Loader) -> Any:
        seeds = loader.filled(self.parts["seeds"])
        is_stored = seeds is not None and seeds is not self.value.seed_seq
        result = type(self.value)(seeds) if is_stored else copy.deepcopy(self.value)
        result.state = json.loads(loader.tensor(self.name).tobytes())
        return result


class Generator(Node):
    suffixes, has_identity = (), True

    def make(self, loader: Loader) -> Any:
        return _initialized(type(self.value), np.random.Generator, loader.filled(self.parts["bits"]))


class RandomState(Record):
    def content(self) -> Any:
        return self.value.get_state(legacy=False)

    def make(self, loader: Loader) -> Any:
        result = _initialized(type(self.value), np.random.RandomState, loader.filled(self.parts["bits"]))
        result.set_state(loader.record(self))
        return result


class Random(Record):
    def content(self) -> Any:
        return random.Random.getstate(self.value)

    def make(self, loader: Loader) -> Any:
        result = _initialized(type(self.value), random.Random, 0)
        random.Random.setstate(result, loader.record(self))
        return result


class TorchTensor(Record):
    """PyTorch's own state for a tensor is a pickle, which is never read from a file."""

    def content(self) -> Any:
        return self.value.numpy(force=True)

    def make(self, loader: Loader) -> Any:
        torch = sys.modules["torch"]
        data = torch.from_numpy(loader.record(self)).to(self.value.device)
        return torch.Tensor._make_subclass(type(self.value), data, self.value.requires_grad)


def _initialized(cls: Any, base: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A subclass's own `__init__` may take anything, so only that of the base runs."""
    result = base.__new__(cls)
    base.__init__(result, *arguments, **keywords)
    return result


class Tuple(Node):
    def make(self, loader: Loader) -> Any:
        return tuple.__new__(type(self.value), [loader.filled(part) for part in self.parts.values()])


class BuiltinTuple(Node):
    """One that only its own class can make, and that has fields beyond its items, as `time.struct_time` does."""

    def make(self, loader: Loader) -> Any:
        *items, hidden = (loader.filled(part) for part in self.parts.values())
        return type(self.value)(items, hidden)


class Container(Node):
    """A list or a dict."""

    has_identity = True

    def make(self, loader: Loader) -> Any:
        result = loader.remember(self, copy.copy(self.value))
        for key, part in self.parts.items():
            result[key] = loader.filled(part)
        if getattr(self.value, "__dict__", None) is self.value:
            object.__setattr__(result, "__dict__", result)
        return result


class Struct(Node):
    has_identity = True

    def make(self, loader: Loader) -> Any:
        if not attributes_of(self.value):
            return self.value
        result = copy.copy(self.value)
        for name in attributes_of(result).keys() - self.attributes.keys():
            object.__delattr__(result, name)
        return result


class Method(Node):
    def make(self, loader: Loader) -> Any:
        owner = loader.filled(self.parts["self"])
        if owner is self.value.__self__:
            return self.value
        if isinstance(self.value, types.MethodType):
            return types.MethodType(self.value.__func__, owner)
        return getattr(owner, self.value.__name__)


class Partial(Node):
    def make(self, loader: Loader) -> Any:
        function, arguments, keywords = (loader.filled(part) for part in self.parts.values())
        return functools.partial.__new__(type(self.value), function, *arguments, **keywords)


class State(Record):
    """A dict inside a foreign object. Its plain entries are one record, as caches among them come and go."""

    def content(self) -> Any:
        return {key: item for key, item in self.value.items() if key not in self.parts}

    def make(self, loader: Loader) -> Any:
        if not isinstance(stored := loader.record(self), dict):
            return stored
        result = loader.remember(self, {})
        for key in self.value | stored:
            if key in stored and not is_text(self.value.get(key)):
                result[key] = loader.tied(self.value.get(key), stored[key])
            elif key in self.parts:
                result[key] = loader.filled(self.parts[key])
        return result


def is_text(x: Any) -> bool:
    """Documentation, or source that its object may run."""
    return isinstance(x, str) and "\n" in x


class Checked(Node):
    """A class or a dtype that gives a foreign object's numbers their meaning, so the one in `like` has to match."""

    suffixes = (CLASS, RECORD)

    def label(self) -> str:
        return self.value.__name__ if isinstance(self.value, type) else str(self.value)

    def tensors(self) -> dict[str, np.ndarray]:
        return {self.name + CLASS: np.frombuffer(self.label().encode(), np.uint8)}

    def make(self, loader: Loader) -> Any:
        if (stored := loader.tensor(self.name + CLASS).tobytes().decode()) != self.label():
            raise Misfit(f"`{self.name}` is a {stored} in the file, but a {self.label()} in `like`")
        return self.value


class Factors(Checked):
    """SciPy's sparse LU never changes, and cannot be rebuilt."""

    def label(self) -> str:
        return f"factorization of magnitude {abs(self.value.U).sum():.8g}"


@dataclass(eq=False)
class Foreign(Checked):
    """Another library's object, in the pieces that it gives to `copy`. What puts them together comes from `like`."""

    constructor: Any = None
    has_identity = True

    def label(self) -> str:
        return type(self.value).__name__

    def make(self, loader: Loader) -> Any:
        super().make(loader)
        # As a function is itself, so is a distribution such as `scipy.stats.norm`.
        if callable(self.value) and loader.is_unchanged(self):
            return self.value
        cls, arguments = type(self.value), loader.filled(self.parts["arguments"])
        # A `__new__` in Python that is given nothing may still want arguments, or choose another class.
        is_pythons = all(isinstance(vars(base).get("__new__"), staticmethod | None) for base in cls.__mro__[:-1])
        is_blank = is_pythons and len(arguments) == 1 and getattr(self.constructor, "__name__", "") == "__newobj__"
        result = loader.remember(self, object.__new__(cls) if is_blank else self.constructor(*arguments))
        state, items, pairs = (loader.filled(self.parts[key]) for key in ("state", "items", "pairs"))
        if state is not None and hasattr(result, "__setstate__"):
            result.__setstate__(state)
        elif state is not None:
            in_dict, in_slots = _halves(state)
            getattr(result, "__dict__", {}).update(in_dict)
            for name, item in in_slots.items():
                setattr(result, name, item)
        for item in items:
            result.append(item)
        for key, item in pairs.items():
            result[key] = item
        return result


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed([*node.parts.values(), *node.attributes.values()])


def _halves(state: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return in_dict or {}, in_slots or {}


def attributes_of(x: Any) -> dict[str, Any]:
    in_dict, in_slots = _halves(object.__getstate__(x))
    return in_slots | in_dict
