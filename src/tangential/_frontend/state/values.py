"""What stands for a Python value while a function is compiled.

A value that is known stands for itself, and tuples and slices hold other stand-ins. Everything else is `Abstract`.
"""

from __future__ import annotations

import enum
import itertools
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import GeneratorType, MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, LARGEST_INT, SMALLEST_INT, Type, constant

if TYPE_CHECKING:
    from tangential._frontend.state.layouts import Layout

BOOLEAN, INTEGER, DOUBLE, COMPLEX = map(np.dtype, (bool, np.int64, np.float64, np.complex128))
WEAK_DTYPES: dict[type, np.dtype] = {bool: BOOLEAN, int: INTEGER, float: DOUBLE, complex: COMPLEX}
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
ELEMENT_TYPES: dict[np.dtype, Type] = {
    BOOLEAN: BOOL,
    **{np.dtype(code): INT for code in "bhilqBHILQ"},
    **{np.dtype(code): FLOAT32 for code in "fF"},
    **{np.dtype(code): FLOAT64 for code in "dD"},
}
# Each class of number has a code, which is its position here. A kind is its dtype, and whether it is weak.
NUMBER_KINDS = (*((dtype, True) for dtype in WEAK_DTYPES.values()), *((dtype, False) for dtype in ELEMENT_TYPES))
NUMBER_CLASSES = (*WEAK_DTYPES, *(dtype.type for dtype in ELEMENT_TYPES))
_CODES = {kind: code for code, kind in enumerate(NUMBER_KINDS)}
# Arrays of a known size up to this are unrolled, so that they end up in registers.
SMALL_SIZE = 64
NUMBERS = (int, float, complex, np.number, np.bool_)
# An array's flags. What is read through a detached one has no derivative. A sealed one is a copy where Python has
# a view, so writing to it is refused.
READ_ONLY, DETACHED, SEALED = 1, 2, 4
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
    """A view of a buffer. `offset` and `steps` count elements, and `steps` is None for a dense array in C order."""

    __slots__ = ("dtype", "flags", "offset", "pointer", "shape", "steps")

    def __init__(
        self, pointer: Any, offset: Any, shape: tuple[Any, ...], steps: Any, dtype: np.dtype, flags: int = 0
    ) -> None:
        self.pointer, self.offset, self.shape, self.steps = pointer, offset, shape, steps
        self.dtype, self.flags = dtype, flags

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


def is_instance(value: Any) -> bool:
    return isinstance(value, Object | Reference)


def next_serial() -> int:
    return next(_serials)


def is_number(value: Any) -> bool:
    return type(value) is Scalar or (isinstance(value, NUMBERS) and not isinstance(value, np.timedelta64))


def is_mixed(value: Any) -> bool:
    return type(value) is Scalar and value.mixture is not None


def is_numeric(value: Any) -> bool:
    return type(value) is Array or is_number(value)


def is_known(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_known, value))
    if isinstance(value, slice):
        return is_known((value.start, value.stop, value.step))
    return not isinstance(value, Abstract)


def is_list(value: Any) -> bool:
    return isinstance(value, Object | Reference) and issubclass(value.cls, list)


def is_dict(value: Any) -> bool:
    return isinstance(value, Object | Reference | InstanceDict) and issubclass(value.cls, dict)


def _kind_of_number(number: Any) -> tuple[np.dtype, bool]:
    if type(number) is Scalar:
        return number.dtype, number.weak
    weak = not isinstance(number, np.generic)
    dtype = next(d for cls, d in WEAK_DTYPES.items() if isinstance(number, cls)) if weak else number.dtype
    return dtype if dtype in ELEMENT_TYPES else COMPLEX if dtype.kind == "c" else DOUBLE, weak


def class_code(number: Any) -> int:
    return _CODES[_kind_of_number(number)]


def mixture_of(number: Any) -> Mixture:
    if is_mixed(number):
        found: Mixture = number.mixture
        return found
    return Mixture((class_code(number),), constant(class_code(number), INT))


def as_scalar(number: Any) -> Scalar:
    """Raises OverflowError for an int that does not fit."""
    if type(number) is Scalar:
        return number
    dtype, weak = _kind_of_number(number)
    type_ = ELEMENT_TYPES[dtype]
    if dtype.kind == "c":
        return Scalar(constant(number.real, type_), dtype, weak, constant(number.imag, type_))
    if dtype == np.uint64:
        number = number.view(np.int64)
    if type_ is INT and not SMALLEST_INT <= int(number) <= LARGEST_INT:
        raise OverflowError("Python int too large for compiled code, which has 64 bits")
    return Scalar(constant(number, type_), dtype, weak)


def settled(scalar: Scalar) -> Any:
    """The number itself, if it is known."""
    number = scalar.value.constant
    if number is None or scalar.mixture:
        return scalar
    if scalar.imaginary is not None:
        if scalar.imaginary.constant is None:
            return scalar
        number = complex(number, scalar.imaginary.constant)
    return number if scalar.weak else number_of_class(class_code(scalar), number)


def number_of_class(code: int, held: Any) -> Any:
    """From the number as compiled code holds it: in a wider dtype, or as the bits of a uint64."""
    dtype = NUMBER_KINDS[code][0]
    held = held if dtype.kind == "c" else held.real
    return NUMBER_CLASSES[code](held % 2**64 if dtype == np.uint64 else held)


def integer(value: Any) -> Any:
    return Scalar(value, INTEGER, True) if value.constant is None else value.constant


def boolean(value: Any) -> Any:
    return Scalar(value, BOOLEAN, True) if value.constant is None else value.constant


def known_size(shape: tuple[Any, ...]) -> int | None:
    size = 1
    for extent in shape:
        if extent.constant is None:
            return None
        size *= extent.constant
    return size


def is_small(shape: tuple[Any, ...]) -> bool:
    size = known_size(shape)
    return size is not None and size <= SMALL_SIZE


def type_of(value: Any) -> Any:
    """The Python class, or None if it is not known."""
    if not isinstance(value, Abstract):
        return type(value)
    if isinstance(value, Scalar):
        return PYTHON_TYPES[value.dtype.kind] if value.weak else value.dtype.type
    return np.ndarray if isinstance(value, Array) else getattr(value, "cls", None)


def type_name(value: Any) -> str:
    return getattr(type_of(value), "__name__", "object")


def parts_of(value: Any) -> tuple[Any, ...] | None:
    """The parts of a tuple, slice or compound."""
    if isinstance(value, tuple):
        return tuple(tuple.__iter__(value))
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return value.parts if isinstance(value, Compound) else None


def with_parts(value: Any, parts: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), parts)
    return slice(*parts) if isinstance(value, slice) else type(value)(value.label, *parts)


def keys_of(fields: Any) -> Any:
    return range(len(fields)) if isinstance(fields, list) else fields.keys()


def leaves_of(value: Any, seen: set[Object] | None = None) -> Iterator[Any]:
    """Every scalar, array, reference and opaque object that a value holds."""
    seen = set() if seen is None else seen
    if isinstance(value, Scalar | Array | Reference | Opaque):
        yield value
        return
    children: Any = parts_of(value) or ()
    if isinstance(value, Variant):
        children = value.alternatives.values()
    elif isinstance(value, Object) and value not in seen:
        seen.add(value)
        children = value.fields if isinstance(value.fields, list) else value.fields.values()
    for child in children:
        yield from leaves_of(child, seen)


def is_same_constant(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if type(left) is not type(right) or isinstance(left, Abstract | enum.Enum):
        return False
    if isinstance(left, NUMBERS):
        return repr(left) == repr(right)
    return isinstance(left, str | bytes | range | frozenset | np.dtype | types.BuiltinFunctionType) and left == right


Keywords = Mapping[str, Any]
NO_KEYWORDS: Keywords = MappingProxyType({})

FACTORY = Marker("factory")  # the key under which a defaultdict keeps its factory


def static_items(value: Any) -> Sequence[Any] | None:
    if isinstance(value, Object) and isinstance(value.fields, list):
        return value.fields
    return tuple(tuple.__iter__(value)) if isinstance(value, tuple) else None


class Cursor(Iterator[Any]):
    """The class of iterators over sequences. Their fields are the "sequence" and the next "position"."""


def is_cursor(value: Any) -> bool:
    return is_instance(value) and value.cls is Cursor


def is_iterator(value: Any) -> bool:
    return (is_instance(value) and value.cls in (Cursor, GeneratorType)) or isinstance(value, View)


class View(Compound):
    """The keys, values or items of a dict. The label is the name of the method."""

    @property
    def cls(self) -> Any:  # type: ignore[override]
        return type(getattr({}, self.label)())
