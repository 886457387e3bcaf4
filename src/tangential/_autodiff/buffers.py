"""Small pieces of IR that handle buffers: records, copies and cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tangential._ir.builder import Builder
from tangential._ir.nodes import BOOL, FLOAT64, INT, ONE, POINTER, ZERO, Attributes, Op, Type, Value, constant

NULL = constant(0, POINTER)


def is_null(builder: Builder, pointer: Value) -> Value:
    return builder.emit(Op.SAME, [pointer, NULL], [BOOL]).result


def unless_null(builder: Builder, pointer: Value, make: Callable[[], Value]) -> Value:
    return builder.branch(is_null(builder, pointer), lambda: [NULL], lambda: [make()])[0]


class Record:
    """A place for each of some values, in one buffer."""

    def __init__(self, values: Sequence[Value]) -> None:
        ordered = sorted(values, key=lambda value: value.type is not POINTER)
        self.slots = {value: slot for slot, value in enumerate(ordered)}

    def pack(self, builder: Builder, current: Callable[[Value], Value]) -> Value:
        references = sum(value.type is POINTER for value in self.slots)
        record = builder.allocate(constant(len(self.slots), INT), INT, references=references)
        for value, slot in self.slots.items():
            builder.store(record, constant(slot, INT), builder.convert(current(value), widened(value)), f"slot{slot}")
        return record

    def read(self, builder: Builder, record: Value, value: Value) -> Value:
        slot = self.slots[value]
        return builder.convert(builder.load(record, constant(slot, INT), widened(value), f"slot{slot}"), value.type)


def widened(value: Value) -> Type:
    return FLOAT64 if value.type.is_float else INT if value.type is BOOL else value.type


def copy_matrix(builder: Builder, matrix: Sequence[Value], rows: Value, columns: Value, element: Type) -> list[Value]:
    pointer, offset, row_stride, column_stride = matrix
    copy = builder.allocate(builder.multiply(rows, columns), element)

    def copy_row(row: Value, _: list[Value]) -> list[Value]:
        def copy_element(column: Value, _: list[Value]) -> list[Value]:
            start = builder.add(offset, builder.multiply(row, row_stride))
            value = builder.load(pointer, builder.add(start, builder.multiply(column, column_stride)), element)
            builder.store(copy, builder.add(builder.multiply(row, columns), column), value)
            return []

        return builder.repeat(columns, [], copy_element, independent=True)

    builder.repeat(rows, [], copy_row, independent=True)
    return [copy, ZERO, columns, ONE]


def capacity(builder: Builder, pointer: Value, element: Type) -> Value:
    return builder.emit(Op.CAPACITY, [pointer], [INT], Attributes(element=element)).result.bounded(0)


def copy_elements(builder: Builder, target: Value, source: Value, element: Type, field: object = None) -> Value:
    def copy(index: Value, _: list[Value]) -> list[Value]:
        builder.store(target, index, builder.load(source, index, element, field), field)
        return []

    builder.repeat(capacity(builder, source, element), [], copy, independent=True)
    return target


def copy_buffer(builder: Builder, pointer: Value, element: Type, field: object = None) -> Value:
    def copy() -> Value:
        target = builder.allocate(capacity(builder, pointer, element), element)
        return copy_elements(builder, target, pointer, element, field)

    return unless_null(builder, pointer, copy)


def take_over(builder: Builder, heir: Value, source: Value, element: Type | None, cells: bool) -> None:
    """Move the contents of one shadow, or of its cell, to another that is empty, unless the two are one."""

    def move_element(index: Value, _: list[Value]) -> list[Value]:
        assert element is not None
        builder.accumulate(heir, index, builder.load(source, index, element))
        builder.store(source, index, constant(0, element))
        return []

    def move_shadow(shadow: Value) -> Value:
        builder.store(heir, ZERO, shadow, "shadow")
        builder.store(source, ZERO, NULL, "shadow")
        return NULL

    def move() -> list[Value]:
        if cells:
            shadow = builder.load(source, ZERO, POINTER, "shadow")
            unless_null(builder, shadow, lambda: move_shadow(shadow))
        elif element is not None:
            builder.repeat(capacity(builder, source, element), [], move_element, independent=True)
        return []

    builder.branch(builder.emit(Op.SAME, [heir, source], [BOOL]).result, tuple, move)


def new_cell(builder: Builder, count: Value) -> Value:
    """A record of a shadow, which is null until it is needed, and of that shadow's size."""
    cell = builder.allocate(constant(2, INT), INT, references=1)
    builder.store(cell, ONE, count, "count")
    return cell


def open_cell(builder: Builder, cell: Value, element: Type) -> Value:
    def fill() -> list[Value]:
        shadow = builder.allocate(builder.load(cell, ONE, INT, "count").bounded(0), element, zeroed=True)
        builder.store(cell, ZERO, shadow, "shadow")
        return [shadow]

    def read() -> Value:
        shadow = builder.load(cell, ZERO, POINTER, "shadow")
        return builder.branch(is_null(builder, shadow), fill, lambda: [shadow])[0]

    return unless_null(builder, cell, read)
