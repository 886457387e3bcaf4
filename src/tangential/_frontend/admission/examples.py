"""Between real values and types: an example of what a stand-in may be, and the pattern that covers a real value."""

from __future__ import annotations

import collections.abc
import copy
import ctypes
import enum
import functools
import types
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tangential._frontend.machine import heap, patterns
from tangential._frontend.running.real_objects import Finished, assemble, can_assemble, construct, fields_of
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.holes import Hole, Record
from tangential._frontend.values.layouts import ITEM, Layout
from tangential._frontend.values.numbers import ELEMENT_TYPES, PYTHON_TYPES, as_scalar, is_number
from tangential._frontend.values.queries import keys_of, parts_of, with_parts
from tangential._frontend.values.stand_ins import NOTHING, UNBOUND, Array, Object, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import FLOAT64, INT, POINTER, ZERO, Op, constant
from tangential._ir.scalars import PRIMITIVES
from tangential._protocols import ClassProperty, Fill, InstanceProperty, is_struct
from tangential._source.reach import reachable

_MOST_STRINGS, _DEEPEST = 16, 64
LONGEST_STATIC_EXTENT = 8
_GUESSED_EXTENT = 5
_HARMLESS_METHODS = ("__new__", "__init__", "__repr__", "__str__", "__format__", "__reduce__", "__getnewargs__")
_CONSTANTS = (
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.ModuleType),
    *(str, bytes, range, frozenset, enum.Enum, type),
    *(np.dtype, np.ufunc, np.finfo, np.iinfo, ctypes._CFuncPtr, ctypes.CDLL),  # type: ignore[attr-defined]
    *(property, staticmethod, classmethod, functools.cached_property, ClassProperty, InstanceProperty),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MemberDescriptorType),
    *(types.GenericAlias, types.UnionType, typing.TypeVar),
    type(getattr(functools, "Placeholder", None)),  # Python 3.14
)


def is_constant(value: Any) -> bool:
    """Whether the value stands for itself while compiling, and has no numbers that could change."""
    if isinstance(value, _CONSTANTS) or type(value) is object or type(value).__module__ in ("typing", "dataclasses"):
        return True
    if isinstance(value, tuple) and hasattr(value, "n_sequence_fields"):  # such as `sys.float_info`
        return True
    if isinstance(value, types.BuiltinFunctionType):
        return value.__self__ is None or is_constant(value.__self__)
    return type(value).__name__ in ("_ArrayFunctionDispatcher", "_lru_cache_wrapper", "CPUDispatcher", "fortran") or (
        type(value).__name__ == "cython_function_or_method"
    )


def is_plain_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.newbyteorder("=") in ELEMENT_TYPES


def is_plain_number(value: Any) -> bool:
    if isinstance(value, np.generic):
        return value.dtype in ELEMENT_TYPES
    return is_number(value) and not isinstance(value, enum.Enum) and not _redefines_operators(type(value))


def _redefines_operators(cls: type) -> bool:
    own = (item for base in cls.__mro__ if base.__module__ != "builtins" for item in vars(base).items())
    return any(name.startswith("__") and callable(member) and name not in _HARMLESS_METHODS for name, member in own)


def is_mutable_structure(value: Any) -> bool:
    cls = type(value)
    if isinstance(value, Finished):
        return False
    if isinstance(value, list | dict):
        return not getattr(value, "__dict__", None) and not cls.__module__.startswith(("scipy", "numpy"))
    return cls is Fill or (is_struct(cls) and not isinstance(value, tuple | BaseException))


def opaque_like(value: Any) -> Opaque:
    return Opaque(Hole(FLOAT64), type(value), value)


class Describer:
    """Finds the pattern of real values. For a callback's result, nothing but the types can be relied on."""

    def __init__(self, trace: Trace, is_result: bool, fixed_shapes: bool = False, any_keys: bool = False) -> None:
        self.trace, self.is_result, self.fixed_shapes, self.any_keys = trace, is_result, fixed_shapes, any_keys
        self._enclosing: dict[int, Any] = {}
        self._sites: list[tuple[object, type]] = []  # of those
        self._described = {} if is_result else trace.inputs.described
        self._postponed: list[Any] = []  # objects deep in a chain, which would overflow the stack
        self._root: object = NOTHING  # a site that is in memory though the plan does not say so
        self._strings: dict[object, set[str]] = {}

    def pattern(self, value: Any, site: object) -> Any:
        if is_plain_number(value):
            scalar = as_scalar(type(value)(0))
            return patterns.scalar_pattern(scalar.dtype, scalar.weak)
        if type(value) is np.ndarray and value.dtype in ELEMENT_TYPES:
            return Array(Hole(POINTER), ZERO, tuple(map(self._extent, value.shape)), None, value.dtype)
        if isinstance(value, tuple) and (type(value) is tuple or not getattr(value, "__dict__", None)):
            return with_parts(value, [self.pattern(item, (site, at)) for at, item in enumerate(tuple.__iter__(value))])
        if is_mutable_structure(value) and not (self.any_keys and isinstance(value, dict)):
            pattern = self._structure(value, site)
            while self._postponed and not self._sites:
                self._sites, *waiting = self._postponed.pop()
                self._describe(*waiting)
                self._sites = []
            return pattern
        if isinstance(value, str):
            if self.is_result or self.trace.plan.has(Decision.WORDY, site):
                return opaque_like(value)
            self._strings.setdefault(site, set()).add(value)
            if len(self._strings[site]) > _MOST_STRINGS:
                self.trace.plan.retrace(Decision.WORDY, site)
            return value
        if value is None or (not self.is_result and (is_constant(value) or isinstance(value, types.FunctionType))):
            return value
        return opaque_like(value)

    def in_memory(self, value: Any, site: object) -> Layout:
        self._root = site
        layout: Layout = self.pattern(value, site).layout
        return layout

    def _extent(self, extent: int) -> Any:
        if self.fixed_shapes or (not self.is_result and extent <= LONGEST_STATIC_EXTENT):
            return constant(extent, INT)
        return patterns.extent_hole(constant(0 if self.is_result else extent, INT))

    def _structure(self, value: Any, site: object) -> Any:
        trace, cls = self.trace, type(value)
        if id(value) in self._described:  # a graph has far more paths than objects, and each object has one layout
            return self._described[id(value)][0]
        if id(value) in self._enclosing:
            trace.store.move_to_heap({self._enclosing[id(value)]})
        # A type that holds itself shares one layout at every depth.
        outer = next((site for site, each in self._sites if each is cls and cls not in (list, dict)), None)
        site, is_deep = site if outer is None else outer, len(self._sites) >= _DEEPEST
        is_in_memory = trace.plan.has(Decision.IN_MEMORY, site) or (isinstance(value, list) and not self.fixed_shapes)
        if not is_in_memory and site is not self._root:
            if is_deep and outer is not None:
                trace.store.move_to_heap({site})
            with self._inside(value, site):
                fields = fields_of(value)
                parts = {key: self.pattern(fields[key], (site, key)) for key in keys_of(fields)}
            return Record(cls, list(parts.values()) if isinstance(value, list) else parts, {site})
        reference = Reference(Hole(POINTER), heap.layout_at(trace, cls, site))
        self._described[id(value)] = reference, value
        if is_deep:
            self._postponed.append((list(dict.fromkeys(self._sites)), value, site, reference))
        else:
            self._describe(value, site, reference)
        return reference

    @contextmanager
    def _inside(self, value: Any, site: object) -> Iterator[None]:
        self._sites.append((site, type(value)))
        self._enclosing[id(value)] = site
        try:
            yield
        finally:
            self._sites.pop()
            del self._enclosing[id(value)]

    def _describe(self, value: Any, site: object, reference: Reference) -> None:
        """Widens the layout of an object in memory."""
        trace, layout, fields = self.trace, reference.layout, fields_of(value)
        with self._inside(value, site):
            if isinstance(value, list):
                if self.is_result and not value and layout.pattern(ITEM) is NOTHING:
                    patterns.widen(trace, layout, ITEM, Opaque(Hole(FLOAT64)))
                numbers = all(map(is_plain_number, value))
                items = {type(item): item for item in value}.values() if numbers else value
                for pattern in [self.pattern(item, (site, ITEM)) for item in items]:
                    patterns.widen(trace, layout, ITEM, pattern)
                return
            for key in dict.fromkeys([*layout.names(), *fields]):
                patterns.widen(trace, layout, key, self.pattern(fields[key], (site, key)) if key in fields else UNBOUND)
            if isinstance(value, dict):
                trace.plan.note_order(layout.root().site, fields, layout.names())
                layout.root().takes_any_order = trace.plan.has(Decision.UNORDERED, layout.root().site)


def remember(trace: Trace, value: Any, result: Any) -> None:
    """What a trial gave is the best example of its stand-in, for code that expects the output of other code."""
    if isinstance(value, Array):
        trace.inputs.tried.update({value.pointer: result, **dict(zip(value.shape, result.shape, strict=True))})
    elif isinstance(value, tuple):
        for pair in zip(value, result, strict=True):
            remember(trace, *pair)


class Inventor:
    """Makes real values like stand-ins, to try foreign code on. `style` picks among several kinds of filling."""

    STYLES = 5

    def __init__(self, trace: Trace, style: int = 0, with_data: bool = True) -> None:
        self.trace, self.style, self.with_data = trace, style, with_data
        self.arrays: list[np.ndarray] = []
        self.pointers: list[Any] = []  # of the stand-in for each
        self.structures: list[tuple[Any, Any]] = []  # each stand-in with its example
        self.opaques: list[Any] = []  # the examples of foreign objects
        self._enclosing: list[Any] = []
        self._numbers = 0

    def integer(self, value: Any, guess: int) -> int:
        """Its value in the call that is being compiled, as far as the arguments tell."""
        if value.constant is not None:
            return int(value.constant)
        if value in self.trace.inputs.integers:
            return self.trace.inputs.integers[value][1]
        if value in self.trace.inputs.tried:
            return int(self.trace.inputs.tried[value])
        operation = getattr(value, "operation", None)
        if (
            operation is not None
            and operation.name in PRIMITIVES
            and all(not x.type.is_float for x in operation.operands)
        ):
            operands = [self.integer(operand, guess) for operand in operation.operands]
            if operation.name is Op.SELECT:
                return operands[1] if operands[0] else operands[2]
            return int((PRIMITIVES[operation.name].fold or int)(*operands))
        return int(min(max(guess, value.low), value.high))

    def axes_in_memory(self, array: Array) -> list[int]:
        """From the outermost."""
        return sorted(
            range(array.ndim), key=lambda axis: -abs(self.integer(array.steps[axis], 1)) if array.steps else 0
        )

    def example(self, value: Any) -> Any:
        if isinstance(value, Scalar) and value.dtype.kind == "b" and value.value in self.trace.inputs.integers:
            return (bool if value.weak else np.bool_)(self.trace.inputs.integers[value.value][1])
        if isinstance(value, Scalar):
            self._numbers += 1
            number = 0.25 + 0.125 * (self._numbers % 5) + self.style
            whole = value.dtype.kind in "iu" and self.integer(value.value, (2, 1, 0)[self.style % 3])
            return (PYTHON_TYPES[value.dtype.kind] if value.weak else value.dtype.type)(
                whole if value.dtype.kind in "iu" else number
            )
        if isinstance(value, Array):
            return self._array(value)
        if isinstance(value, Opaque):
            self.opaques.append(self._opaque(value))
            return self.opaques[-1]
        if isinstance(value, Variant):
            return self.example(
                max(value.alternatives.values(), key=lambda one: one is not None and one is not UNBOUND)
            )
        if isinstance(value, Object | Record | Reference):
            self.structures.append((value, self._structure(value)))
            return self.structures[-1][1]
        if (parts := parts_of(value)) is None:
            return value
        if isinstance(value, Compound) and not (self.with_data and can_assemble(value)):
            return print
        built = [self.example(part) for part in parts]
        return assemble(type(value), value.label, *built) if isinstance(value, Compound) else with_parts(value, built)

    def _opaque(self, value: Opaque) -> Any:
        if not self.with_data or type(value.example).__module__.startswith(("pandas", "scipy.sparse.linalg")):
            return value.example
        if value.cls is None:
            raise LookupError("the type of a foreign value is not known")
        is_view = isinstance(value.example, types.MappingProxyType | collections.abc.MappingView)
        # `deepcopy` would leave a method such as `log.append` bound to the user's own list.
        methods = (x for x in reachable(value.example) if isinstance(x, types.BuiltinMethodType))
        copies = {id(x): getattr(copy.deepcopy(x.__self__), x.__name__) for x in methods if not is_constant(x)}
        return value.example if is_view else copy.deepcopy(value.example, copies)

    def _structure(self, value: Any) -> Any:
        identity = value.layout.root() if isinstance(value, Reference) else value
        if identity in self._enclosing or (
            hasattr(value.cls, "__next__") and value.cls.__module__.startswith(("builtins", "tangential."))
        ):
            return None
        self._enclosing.append(identity)
        if not isinstance(value, Reference):
            fields = value.fields
        elif value.layout.is_list:
            fields = [] if (item := value.layout.pattern(ITEM)) is NOTHING else [item] * _GUESSED_EXTENT
        else:
            fields = {name: value.layout.pattern(name) for name in value.layout.names()}
        built = {key: self.example(fields[key]) for key in keys_of(fields)}
        self._enclosing.pop()
        return construct(value.cls, list(built.values()) if isinstance(fields, list) else built)

    def _usual_extent(self) -> int:
        """An extent that a loop carries is most often that of an input."""
        extents = [record.value.shape[-1] for record in self.trace.inputs.arrays if record.value.ndim]
        return extents[0] if extents and self.style == 0 else _GUESSED_EXTENT

    def _array(self, array: Array) -> np.ndarray:
        shape = tuple(max(self.integer(extent, self._usual_extent()), 0) for extent in array.shape)
        if not self.with_data:
            return np.broadcast_to(array.dtype.type(1), shape)
        given = self.trace.inputs.example_of(array)
        if given is None and array.steps is None and np.shape(self.trace.inputs.tried.get(array.pointer, ())) == shape:
            given = self.trace.inputs.tried.get(array.pointer)
        contents = self.trace.buffers.contents.get(array.pointer, (None, []))[1]
        size = int(np.prod(shape))
        if given is not None and (self.style == 0 or array.pointer in self.trace.inputs.tried):
            result = np.array(given, array.dtype)
        elif array.steps is None and len(contents) == size and all(part.constant is not None for part in contents):
            result = np.array([part.constant for part in contents], array.dtype).reshape(shape)
        elif array.dtype.kind in "iub":
            counting = np.arange(size) % (max(size, 1), 2, 1)[self.style % 3] + (self.style == 2)
            result = counting.reshape(shape).astype(array.dtype)
        elif self.style == 3:
            result = np.random.default_rng(len(self.arrays)).uniform(size=shape).astype(array.dtype)
        elif self.style == 4:
            result = np.linspace(-1e3, 1e3, size).reshape(shape).astype(array.dtype)
        else:
            # Increasing, positive and adding up to one; a square matrix is positive definite.
            result = np.arange(1, size + 1).reshape(shape) / max(size * (size + 1) / 2, 1) + (self.style == 2)
            if len(shape) >= 2 and shape[-1] == shape[-2] and self.style != 2:
                result = result + np.swapaxes(result, -1, -2) + 2 * np.eye(shape[-1])
            result = np.array(result, array.dtype)
        if array.ndim > 1 and self.trace.plan.sites(Decision.ORDERED):
            axes = self.axes_in_memory(array)
            result = result.transpose(axes).copy().transpose(np.argsort(axes))
        self.arrays.append(result)
        self.pointers.append(array.pointer)
        return result
