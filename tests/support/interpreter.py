"""A direct interpreter of the IR: the oracle for passes that transform it.

A pointer is a `Buffer`, or None for null. It is strict where native code would be silent: a bad index, a read of
memory that was never written, or a slot that is read as another type raises `Undefined`.
"""

import itertools
import math

import numpy as np
import scipy.special

from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, LARGEST_INT, POINTER, SMALLEST_INT
from tangential._ir.scalars import PRIMITIVES

UNWRITTEN = object()
BLANK = object()  # zero bits, which read as a zero of any type


class Undefined(AssertionError):
    """The program did something that the IR gives no meaning."""


class Buffer:
    """`data` is a list of Python numbers and pointers."""

    def __init__(self, data=()):
        self.data = data.ravel().tolist() if isinstance(data, np.ndarray) else list(data)

    def array(self):
        return np.array([0.0 if item is BLANK else item for item in self.data])

    def read(self, index, type):
        self._require_index(index)
        item = self.data[index]
        if item is BLANK:
            return None if type is POINTER else _convert(0, type)
        if item is UNWRITTEN:
            raise Undefined(f"element {index} is read before it is written")
        expected = float if type.is_float else {INT: int, BOOL: bool, POINTER: (Buffer, None.__class__)}[type]
        if not isinstance(item, expected):
            raise Undefined(f"{item!r} is read as {type}")
        return item

    def write(self, index, item):
        self._require_index(index)
        self.data[index] = item

    def _require_index(self, index):
        if not 0 <= index < len(self.data):
            raise Undefined(f"index {index} in a buffer of {len(self.data)}")

    def __repr__(self):
        return f"Buffer({[0 if item is BLANK else '?' if item is UNWRITTEN else item for item in self.data]})"


def run(program, *arguments):
    """The entry's outputs. A `derivative` runs its region, with zero tangents; `run_linear` must be expanded first."""
    return call(program.entry, *arguments)


def call(function, *arguments):
    with np.errstate(all="ignore"):
        return _Frame().region(function.body, arguments)


def _convert(number, type):
    if type is FLOAT64:
        return float(number)
    if type is FLOAT32:
        return float(np.float32(number))
    if type is BOOL:
        return bool(number != 0)
    if isinstance(number, float):
        return 0 if math.isnan(number) else int(min(max(number, SMALLEST_INT), LARGEST_INT))
    return int(number)


def _scalar(name, operands, type):
    if name == "select":
        return operands[1] if operands[0] else operands[2]
    if name in ("convert", "surrogate"):
        return _convert(operands[0], type)
    primitive = PRIMITIVES[name]
    number = (primitive.fold or getattr(scipy.special._ufuncs, primitive.external))(*operands)
    if type is INT:
        return (int(number) + 2**63) % 2**64 - 2**63
    return _convert(number, type)


def _is_pointer(item):
    return item is None or isinstance(item, Buffer)


def _mirror(buffer, mirrors, copies):
    if buffer is None:
        return None
    if buffer not in mirrors:
        mirrors[buffer] = Buffer()
        mirrors[buffer].data = [
            _mirror(x, mirrors, copies) if _is_pointer(x) else x if copies else BLANK for x in buffer.data
        ]
    return mirrors[buffer]


def _matmul(operands, element, linear, overwrites):
    target, left, right = (operands[start : start + 4] for start in (0, 4, 8))
    rows, columns, depth = operands[12:]

    def place(matrix, row, column):
        return matrix[1] + row * matrix[2] + column * matrix[3]

    for row, column in itertools.product(range(rows), range(columns)) if overwrites else ():
        target[0].write(place(target, row, column), 0.0)
    for row, column, inner in itertools.product(range(rows), range(columns), range(depth)):
        a = left[0].read(place(left, row, inner), element)
        b = right[0].read(place(right, inner, column), element)
        if not linear or (a and b):
            index = place(target, row, column)
            target[0].write(index, _convert(target[0].read(index, element) + a * b, element))


class _Frame:
    def __init__(self):
        self.values = {}

    def get(self, values):
        return [
            self.values[value] if value.constant is None else None if value.type is POINTER else value.constant
            for value in values
        ]

    def region(self, region, arguments=()):
        self.values.update(zip(region.parameters, arguments, strict=True))
        for operation in region.operations:
            operands = self.get(operation.operands)
            if operation.name in PRIMITIVES:
                results = [_scalar(operation.name, operands, operation.result.type)]
            else:
                results = getattr(self, "do_" + operation.name)(operation, *operands) or ()
            for value, result in zip(operation.results, results, strict=True):
                if value.type is INT and not value.low <= result <= value.high and operation.name not in PRIMITIVES:
                    raise Undefined(f"{operation.name} gave {result}, outside {value.low}..{value.high}")
                self.values[value] = result
        return self.get(region.outputs)

    def do_if(self, operation, condition):
        return self.region(operation.regions[0 if condition else 1])

    def do_loop(self, operation, limit, *carried):
        trips, again = 0, True
        while again and trips < limit:
            again, *carried = self.region(operation.regions[0], (trips, *carried))
            trips += 1
        return [trips, *carried]

    def do_call(self, operation, *arguments):
        return _Frame().region(operation.attributes.function.body, arguments)

    def do_check(self, operation, condition, *details):
        if not condition:
            failure = operation.attributes.failure
            raise failure.exception(failure.template.format(*details))

    def do_callback(self, operation, *arguments):
        """Here a handler takes the operands and returns a sequence of results."""
        return operation.attributes.handler(*arguments)

    def do_allocate(self, operation, count):
        if count < 0:
            raise Undefined(f"a buffer of {count} elements")
        attributes = operation.attributes
        pointers = count if attributes.element is POINTER else min(attributes.references, count)
        return [Buffer([None] * pointers + [BLANK if attributes.zeroed else UNWRITTEN] * (count - pointers))]

    def do_port(self, operation, count):
        return [Buffer([BLANK] * count)]

    def do_reserve(self, operation, pointer, count):
        pointer.data += [BLANK] * (count - len(pointer.data))

    def do_capacity(self, operation, pointer):
        return [len(pointer.data)]

    def do_clear(self, operation, pointer):
        pointer.data = [item if _is_pointer(item) else BLANK for item in pointer.data]

    def do_mirror(self, operation, *pointers):
        mirrors = {}
        return [_mirror(pointer, mirrors, operation.attributes.copies) for pointer in pointers]

    def do_load(self, operation, pointer, index):
        return [pointer.read(index, operation.result.type)]

    def do_store(self, operation, pointer, index, value):
        pointer.write(index, value)

    def do_accumulate(self, operation, pointer, index, value):
        type = operation.operands[2].type
        pointer.write(index, _convert(pointer.read(index, type) + value, type))

    def do_same(self, operation, first, second):
        return [first is second]

    def do_build(self, operation, *extents):
        return [Buffer(self.region(operation.regions[0], at)[0] for at in itertools.product(*map(range, extents)))]

    def do_offset(self, operation, *operands):
        total, rank = 0, len(operands) // 2
        for index, extent in zip(operands[:rank], operands[rank:]):
            total = total * extent + index
        return [total]

    def do_matmul(self, operation, *operands):
        _matmul(operands, operation.attributes.element, operation.attributes.linear, operation.attributes.overwrites)

    def do_derivative(self, operation):
        return [object(), *self.region(operation.regions[0])]

    def do_with_tangent(self, operation, value, _):
        return [value]

    do_with_shadow = do_with_tangent

    def do_tangent_of(self, operation, _):
        return [0.0]
