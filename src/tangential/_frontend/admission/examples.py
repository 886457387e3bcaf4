"""From types to real values: an example of what a stand-in may be."""

from __future__ import annotations

import collections.abc
import copy
import types
from typing import Any

import numpy as np

from tangential._frontend.admission.kinds import is_constant
from tangential._frontend.running.real_objects import assemble, can_assemble, construct
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.holes import Record
from tangential._frontend.values.layouts import ITEM
from tangential._frontend.values.numbers import PYTHON_TYPES
from tangential._frontend.values.queries import keys_of, parts_of, with_parts
from tangential._frontend.values.stand_ins import NOTHING, UNBOUND, Array, Object, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import Op
from tangential._ir.scalars import PRIMITIVES
from tangential._source.reach import reachable

_GUESSED_EXTENT = 5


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
