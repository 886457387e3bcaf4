"""Where recursive calls keep their stored values: on a few growing buffers, which their outermost call makes.

Ints share one stack and floats another. Each pointer has its own, so that what they lead to is not taken to overlap.
A call's *frame* lies on the stack of ints, and begins with the places of its values on the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tangential._autodiff.buffers import capacity, widened
from tangential._ir.builder import Builder
from tangential._ir.nodes import INT, POINTER, ZERO, Attributes, Op, Type, Value, constant


def _kind(value: Value) -> object:
    return value if value.type is POINTER else widened(value)


def elements_for(values: Iterable[Value]) -> dict[object, Type]:
    """For each stack that these values need."""
    return {INT: INT} | {_kind(value): widened(value) for value in values}


def new_stacks(builder: Builder, elements: dict[object, Type]) -> list[Value]:
    return [builder.allocate(ZERO, element) for element in elements.values()]


class Stacks:
    """As one function has them, in its first parameters."""

    def __init__(self, builder: Builder, elements: dict[object, Type], held: Sequence[Value]) -> None:
        self.builder, self.elements = builder, elements
        self.pointers = {kind: builder.region.add_parameter(POINTER) for kind in elements}
        self.groups: dict[object, list[Value]] = {INT: []}
        for value in held:
            self.groups.setdefault(_kind(value), []).append(value)

    def push(self, like: Value, count: Value) -> Value:
        """The place of room for so many values like this one."""
        builder, stack, element = self.builder, self.pointers[_kind(like)], self.elements[_kind(like)]
        top = capacity(builder, stack, element)
        builder.emit(Op.RESERVE, [stack, builder.add(top, count)], (), Attributes(element=element))
        return top

    def store(self, like: Value, place: Value, current: Value) -> None:
        self.builder.store(self.pointers[_kind(like)], place, self.builder.convert(current, widened(like)))

    def load(self, like: Value, place: Value) -> Value:
        return self.builder.convert(self.builder.load(self.pointers[_kind(like)], place, widened(like)), like.type)

    def _push_all(self, like: Value, values: Sequence[Value]) -> Value:
        start = self.push(like, constant(len(values), INT))
        for slot, value in enumerate(values):
            self.store(like, self.builder.add(start, constant(slot, INT)), value)
        return start

    def push_frame(self, current: Callable[[Value], Value]) -> Value:
        ints, *others = self.groups.values()
        places = [self._push_all(group[0], list(map(current, group))) for group in others]
        return self._push_all(ZERO, [*places, *map(current, ints)])

    def read_frame(self, frame: Value, value: Value) -> Value:
        builder, kinds, kind = self.builder, list(self.groups), _kind(value)
        if kind is INT:
            start = builder.add(frame, constant(len(kinds) - 1, INT))
        else:
            start = self.load(ZERO, builder.add(frame, constant(kinds.index(kind) - 1, INT)))
        return self.load(value, builder.add(start, constant(self.groups[kind].index(value), INT)))
