"""Jacobians and Hessians: a linear map between vectors, swept into a matrix here, or by Python for a sparse one.

Whatever is not a real number or array counts as the vector of its numbers, in the order of `flatten`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tangential._findings import Direction
from tangential._frontend.calculus import ports, selection
from tangential._frontend.calculus.linearizing import Escaping, Linear, linearize, observed, refuse_result, send
from tangential._frontend.foreign import columns
from tangential._frontend.machine import arrays, flow
from tangential._frontend.numeric import conversion, ufuncs
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.tangents import flattening, packing
from tangential._frontend.tangents.structures import has_tangent
from tangential._frontend.values.compounds import Port
from tangential._frontend.values.layouts import ITEM
from tangential._frontend.values.numbers import DOUBLE, INTEGER, integer, is_number, is_numeric
from tangential._frontend.values.queries import static_items
from tangential._frontend.values.stand_ins import NOTHING, Array, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import BOOL, FALSE, INT, ONE, ZERO, Attributes, Op, Value, constant


def _flat(trace: Trace, array: Array) -> Array:
    return Array(array.pointer, array.offset, (arrays.size_of(trace, array.shape),), None, array.dtype)


class _Columns:
    """Those of one point. `places` has the column of each number of its tangent, which tied weights share."""

    def __init__(self, trace: Trace, point: Any, role: Any) -> None:
        self.trace, self.places = trace, None
        if is_numeric(point) and ufuncs.result_type(trace, point).kind != "c":
            self.shape = arrays.shape_of(point)
            self.dtype = np.result_type(ufuncs.result_type(trace, point), 0.0)
        else:
            numbering, count, self.dtype = flattening.numbering(trace, point, role)
            self.shape, self.places = (count,), ports.packed(trace, numbering, numbering)
        self.count = arrays.size_of(trace, self.shape)

    def _column(self, start: Value, at: Sequence[Value]) -> tuple[Value]:
        builder = self.trace.builder
        place = builder.convert(arrays.load(self.trace, self.places, at).value, INT) if self.places else at[0]
        return (builder.add(start, place),)

    def spread(self, vector: Array, start: Value, targets: Any) -> None:
        """Fills the ports from the vector."""
        trace = self.trace
        numbers = arrays.generate(
            trace,
            self.places.shape if self.places else (self.count,),
            vector.dtype,
            lambda at: arrays.load(trace, vector, self._column(start, at)),
        )
        if self.places:
            ports.write(trace, targets, ports.unpacked(trace, ports.read(trace, targets, copy=False), numbers))
        else:
            arrays.assign(trace, _flat(trace, targets.parts[0]), numbers, is_fresh=True)

    def gather(self, tangent: Any, vector: Array, start: Value) -> None:
        """Adds the tangent to the vector."""
        trace = self.trace
        if self.places:
            numbers = ports.packed(trace, tangent, tangent)
        else:
            numbers = conversion.as_array(trace, tangent)
            numbers = _flat(trace, numbers if numbers.steps is None else arrays.copy_of(trace, numbers))

        def add(at: Sequence[Value]) -> None:
            arrays.accumulate(trace, vector, self._column(start, at), arrays.load(trace, numbers, at))

        arrays.for_each(trace, numbers.shape, add)


def _holds_only_numbers(value: Any) -> bool:
    if isinstance(value, Variant):
        return all(map(_holds_only_numbers, value.alternatives.values()))
    if isinstance(value, Reference):
        item = value.layout.is_list and value.layout.pattern(ITEM)
        return item is NOTHING or (item is not False and _holds_only_numbers(item))
    if conversion.is_sequence(value):
        return all(map(_holds_only_numbers, static_items(value) or ()))
    return is_number(value) or isinstance(value, Opaque) or (isinstance(value, Array) and not value.ndim)


def _as_real_array(trace: Trace, result: Any) -> Array:
    if isinstance(result, Variant) and not _holds_only_numbers(result):
        return flow.split(trace, result, lambda one: _as_real_array(trace, one))  # type: ignore[no-any-return]
    if isinstance(result, Array) or columns.is_column(result) or _holds_only_numbers(result):
        result = conversion.as_array(trace, result)
        if result.dtype.kind != "c":
            return result if result.dtype.kind == "f" else arrays.copy_of(trace, result, DOUBLE)
    if not has_tangent(result):
        fix = "return floats, arrays or a struct of them"
        refuse_result(trace, result, "a differentiable value", fix, "non-differentiable-result")
    dtypes: list[np.dtype] = []
    ports.each_port(trace, "precision", lambda leaf: dtypes.append(packing.dtype_of(trace, leaf)), result)
    vector = ports.packed(trace, result, result)
    is_single = dtypes and all(np.finfo(dtype).bits == 32 for dtype in dtypes)
    return arrays.copy_of(trace, vector, np.dtype(np.float32)) if is_single else vector


class _Map:
    """Between `source` and `target`, which are vectors. What is to be filled holds zeros beforehand."""

    def __init__(self, trace: Trace, call: selection.Selected, is_hessian: bool) -> None:
        self.trace, self.mode = trace, trace.plan.mode or ("forward" if is_hessian else "both")
        self.blocks = []
        for position, (point, role) in enumerate(zip(call.points, call.roles, strict=True)):
            with trace.at("columns", position):
                self.blocks.append(_Columns(trace, point, role))
        *self.starts, self.columns = itertools.accumulate([ZERO, *(x.count for x in self.blocks)], trace.builder.add)
        dtype = np.result_type(*(block.dtype for block in self.blocks))
        self.is_direct = len(self.blocks) == 1 and not self.blocks[0].places

        def finish(level: Level, result: Any) -> Any:
            if is_hessian and not self.is_direct:
                gradients, result = result, arrays.allocate(trace, (self.columns,), dtype, zeroed=True)
                self._gather((gradients,) if call.bare else gradients, result)
            return None, send(trace, level, _as_real_array(trace, result))

        found = linearize(trace, call, self.mode, finish)
        self.linear, self.inputs, self.shape = found.linear, found.inputs, found.outputs.parts[0].shape
        self.target = _flat(trace, found.outputs.parts[0])
        if self.is_direct:
            self.source = _flat(trace, found.inputs[0].parts[0])
        else:
            self.source = arrays.allocate(trace, (self.columns,), dtype, zeroed=True)

    def _gather(self, tangents: Sequence[Any], vector: Array) -> None:
        for position, (block, start, tangent) in enumerate(zip(self.blocks, self.starts, tangents, strict=True)):
            with self.trace.at("gather", position):
                block.gather(tangent, vector, start)

    def spread(self) -> None:
        for position, (block, start) in enumerate(zip(self.blocks, self.starts)) if not self.is_direct else ():
            with self.trace.at("spread", position):
                block.spread(self.source, start, self.inputs[position])

    def run(self, transposed: bool) -> None:
        trace = self.trace
        if not transposed:
            self.spread()
        elif not self.is_direct:
            ports.clear(trace, self.inputs)
        self.linear.run(trace, transposed)
        if transposed and not self.is_direct:
            self._gather(ports.read(trace, self.inputs, copy=False), self.source)


def dense(trace: Trace, call: selection.Selected, is_hessian: bool) -> Any:
    """One sweep for each row or each column, whichever are fewer."""
    builder, found = trace.builder, _Map(trace, call, is_hessian)
    if trace.stage and trace.stage.skips_derivative:
        return None
    source, target = found.source, found.target
    (rows,), (width,) = target.shape, source.shape
    matrix = arrays.allocate(trace, (rows, width), np.result_type(source.dtype, target.dtype))

    def sweep(transposed: bool) -> tuple[()]:
        given, filled = (target, source) if transposed else (source, target)

        def line(index: Value, _: Any) -> tuple[()]:
            def keep(at: Sequence[Value]) -> None:
                place = (index, at[0]) if transposed else (at[0], index)
                arrays.store(trace, matrix, place, arrays.load(trace, filled, at))

            ports.clear(trace, (Port(None, given), Port(None, filled)))
            arrays.store(trace, given, (index,), 1.0)
            found.run(transposed)
            arrays.for_each(trace, filled.shape, keep)
            return ()

        builder.repeat(given.shape[0], (), line)
        return ()

    is_wide = builder.scalar("less", rows, width) if found.mode == "both" else constant(found.mode == "reverse", BOOL)
    builder.branch(is_wide, lambda: sweep(True), lambda: sweep(False))

    def blocks(first_row: Value, shape: arrays.Shape) -> Any:
        def block(start: Value, own: _Columns) -> Array:
            part = matrix
            if len(found.blocks) > 1:
                offset = builder.add(builder.multiply(first_row, width), start)
                extents = arrays.size_of(trace, shape), own.count
                part = arrays.copy_of(trace, Array(matrix.pointer, offset, extents, (width, ONE), matrix.dtype))
            return Array(part.pointer, ZERO, shape + own.shape, None, part.dtype)

        row = tuple(map(block, found.starts, found.blocks))
        return row[0] if call.bare else row

    if not is_hessian:
        return observed(trace, blocks(ZERO, found.shape))
    table = tuple(blocks(start, block.shape) for start, block in zip(found.starts, found.blocks, strict=True))
    return observed(trace, table[0] if call.bare else table)


class _Sweeps(NamedTuple):
    """Python puts a `Direction` in `control`. A structural run that cannot be made leaves another there."""

    found: _Map
    control: Array
    bare: bool

    def resume(self, trace: Trace) -> None:
        builder, found = trace.builder, self.found
        linear: Linear = found.linear
        direction = arrays.load(trace, self.control, (ZERO,)).value

        def structure() -> None:
            found.spread()
            is_known = builder.emit(Op.RUN_LINEAR, (linear.token,), (BOOL,), Attributes(structural=True)).result
            answer = builder.select(is_known, direction, constant(Direction.FORWARD, INT))
            arrays.store(trace, self.control, (ZERO,), Scalar(answer, INTEGER, False))

        runs = {Direction.FORWARD: lambda: found.run(False), Direction.REVERSE: lambda: found.run(True)}
        for each, run in (runs | {Direction.STRUCTURE: structure}).items():
            is_traced = found.mode in ("both", "reverse" if each is Direction.REVERSE else "forward")
            is_asked = builder.scalar("equal", direction, constant(each, INT)) if is_traced else FALSE
            with trace.at("sweep", each):
                builder.branch(is_asked, lambda: run() or ())  # noqa: B023


def sweeps(trace: Trace, call: selection.Selected, is_hessian: bool) -> Escaping | None:
    """Its value is the number of columns of each point."""
    found = _Map(trace, call, is_hessian)
    if trace.stage and trace.stage.skips_derivative:
        return None
    control = arrays.allocate(trace, (ONE,), INTEGER, zeroed=True)
    value = tuple(integer(block.count) for block in found.blocks)
    vectors = tuple(Port(None, each) for each in (found.source, found.target))
    return Escaping(_Sweeps(found, control, call.bare), value, vectors, (control, found.mode))
