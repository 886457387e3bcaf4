"""Whole arrays as the linear part will find them: each array itself if it is never overwritten, else a copy."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._autodiff.buffers import copy_buffer, copy_matrix
from tangential._autodiff.memory import Memory, field_of
from tangential._autodiff.scope import captured_by, with_callees
from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import POINTER, Op, Operation, Region, Type, Value
from tangential._ir.rewriter import Rewriter


class Lasting:
    """Its methods take operations and values of the old region, and give values of the draft that is being written."""

    def __init__(self, memory: Memory, writer: Rewriter) -> None:
        self.memory, self.writer, self.builder = memory, writer, writer.builder
        self.top = writer.builder.region
        self.copies: dict[Value, Value] = {}

    def buffer(self, reader: Operation, old: Value, element: Type) -> Value:
        return self._without_new_copy(reader, old, element) or copy_buffer(
            self.builder, self.writer.value(old), element
        )

    def matrix(self, product: Operation, position: int) -> list[Value]:
        old, element = product.operands[position], product.attributes.element
        matrix = self.writer.values(product.operands[position : position + 4])
        if pointer := self._without_new_copy(product, old, element):
            return [pointer, *matrix[1:]]
        rows, columns, depth = self.writer.values(product.operands[12:])
        return copy_matrix(self.builder, matrix, *((rows, depth) if position == 4 else (depth, columns)), element)

    def captures(self, adjoint: Operation, ports: Sequence[Value]) -> dict[Value, Value]:
        """The arrays that a pullback reads. It writes only to copies, but a hook may write outside."""
        aliases, written = self.memory.request.aliases, set()
        elements: dict[AliasClass, Type] = {}
        for inner in with_callees(adjoint.regions[0]):
            written.update(aliases.written_by(inner))
            if inner.name is Op.LOAD and field_of(inner) is None and inner.result.type is not POINTER:
                elements[aliases.of(inner.operands[0])] = inner.result.type
            elif inner.name is Op.MATMUL:
                elements.update(dict.fromkeys(map(aliases.of, inner.operands[:12:4]), inner.attributes.element))
            for operand, element in zip(inner.operands, inner.attributes.elements, strict=False):
                if element:
                    elements[aliases.of(operand)] = element
        found = {}
        for old in captured_by(adjoint.regions[0]):
            if old.type is POINTER and old not in ports and (group := aliases.of(old)) in elements:
                if group not in written:
                    found[old] = self.buffer(adjoint, old, elements[group])
                elif adjoint.attributes.linear:
                    found[old] = copy_buffer(self.builder, self.writer.value(old), elements[group])
        return found

    def _without_new_copy(self, reader: Operation, old: Value, element: Type) -> Value | None:
        """The buffer itself, or one copy for all iterations if only later code overwrites it."""
        memory, pointer = self.memory, self.writer.value(old)
        if memory.request.interleaved or memory.is_stable(reader, old):
            return pointer
        is_outer = pointer.region is not None and pointer.region.depth < self.top.depth
        if not (is_outer and self._is_nested_in_top() and memory.of(old) not in memory.written):
            return None
        if pointer not in self.copies:
            with self.builder.inside(self.top):
                self.copies[pointer] = copy_buffer(self.builder, pointer, element)
        return self.copies[pointer]

    def _is_nested_in_top(self) -> bool:
        region: Region | None = self.builder.region.parent
        while region is not None and region is not self.top:
            region = region.parent
        return region is not None
