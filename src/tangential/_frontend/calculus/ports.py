"""Where tangents enter and leave the linear part of a derivative, and the marks that tie them to values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tangential._frontend.data_model import operators
from tangential._frontend.machine import arrays, scalars
from tangential._frontend.machine.specializing import LONGEST_WRITTEN_OUT, refuse_too_large
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.tangents import packing, protocol_functions
from tangential._frontend.tangents.protocol_functions import as_float, element_of, like_leaf
from tangential._frontend.tangents.structures import BY_VALUE, Walk, map_flat
from tangential._frontend.values.compounds import Port
from tangential._frontend.values.numbers import DOUBLE, ELEMENT_TYPES, settled
from tangential._frontend.values.stand_ins import Array, Scalar
from tangential._ir.nodes import INT, ONE, POINTER, ZERO, Attributes, Op, Value, constant
from tangential._ir.operations import Kind
from tangential._protocols import FieldRole


def mark(trace: Trace, name: Kind, level: Level, *operands: Value) -> Value:
    return trace.builder.emit(name, operands, (operands[0].type,), Attributes(level=level.number)).result


def new_port(trace: Trace, level: Level, leaf: Any) -> Port:
    like = leaf if isinstance(leaf, Array) else scalars.lift(trace, as_float(trace, leaf))
    shape = arrays.shape_of(like)
    count = arrays.size_of(trace, (*shape, arrays.TWO) if like.dtype.kind == "c" else shape)
    attributes = Attributes(element=ELEMENT_TYPES[like.dtype], level=level.number)
    pointer = trace.builder.emit(Op.PORT, (count,), (POINTER,), attributes).result.bounded(count.low)
    return Port(None if isinstance(like, Array) else like.weak, Array(pointer, ZERO, shape, None, like.dtype))


def ports_for(trace: Trace, level: Level, value: Any, role: FieldRole = BY_VALUE, manifolds: bool = False) -> Any:
    """Shaped like the value's tangent."""
    room = 4 * LONGEST_WRITTEN_OUT

    def port_for(leaf: Any) -> Port:
        nonlocal room
        if (room := room - (4 if isinstance(leaf, Array) else 1)) < 0:
            most = f"{LONGEST_WRITTEN_OUT:,} separate arrays, or {4 * LONGEST_WRITTEN_OUT:,} separate numbers"
            refuse_too_large(trace, f"a differentiated value may have at most {most}")
        return new_port(trace, level, leaf)

    walk = Walk(trace, "ports", port_for)
    if manifolds:
        walk.manifold = lambda manifold, _, trail: ports_for(
            trace, level, protocol_functions.zero_of_manifold(trace, manifold)
        )
    return walk.visit(value, (), role)


def each_port(trace: Trace, label: str, function: Callable[..., Any], ports: Any, *others: Any) -> Any:
    return Walk(trace, label, function).visit(ports, others)


def read(trace: Trace, ports: Any, copy: bool = True) -> Any:
    def leaf(port: Port) -> Any:
        (array,) = port.parts
        if port.label is None:
            return map_flat(trace, lambda flat: arrays.copy_of(trace, flat), array) if copy else array
        return settled(scalars.cast(trace, arrays.load(trace, array, ()), array.dtype, port.label))

    return each_port(trace, "read", leaf, ports)


def write(trace: Trace, ports: Any, tangent: Any, accumulate: bool = False) -> None:
    def leaf(port: Port, given: Any) -> None:
        (array,) = port.parts

        def element(indices: Any) -> None:
            (arrays.accumulate if accumulate else arrays.store)(
                trace, array, indices, element_of(trace, given, indices)
            )

        arrays.for_each(trace, array.shape, element)

    each_port(trace, "write", leaf, ports, tangent)


def _along(trace: Trace, visit: Callable[..., Any], like: Any, *others: Any) -> tuple[Any, Value]:
    """Walks with `visit(start, leaf, *others)`, leaves lying end to end, tied or not. Also gives the end."""
    builder = trace.builder
    cursor = builder.allocate(ONE, INT, zeroed=True)

    def leaf(found: Any, *rest: Any) -> Any:
        start = builder.load(cursor, ZERO, INT)
        builder.store(cursor, ZERO, packing.end_of(trace, start, found))
        return visit(start, found, *rest)

    return Walk(trace, "along", leaf).visit(like, others), builder.load(cursor, ZERO, INT)


def packed(trace: Trace, like: Any, value: Any) -> Array:
    """One vector of the numbers of a value, or of a tangent of it."""
    count = _along(trace, lambda start, leaf: leaf, like)[1]
    vector = arrays.allocate(trace, (trace.builder.scalar("maximum", count, ZERO),), DOUBLE, zeroed=True)

    def visit(start: Value, leaf: Any, given: Any) -> Any:
        packing.store(trace, vector, start, leaf, given)
        return leaf

    _along(trace, visit, like, value)
    return vector


def unpacked(trace: Trace, like: Any, vector: Array) -> Any:
    """The tangent of `like` whose numbers are in the vector."""
    return _along(trace, lambda start, leaf: packing.load(trace, vector, start, leaf), like)[0]


def total(trace: Trace, tangents: list[Any]) -> Any:
    found = tangents[0]
    for position, tangent in enumerate(tangents[1:]):
        walk = Walk(trace, f"total {position}", lambda left, right: operators.binary(trace, "add", left, right))
        found = walk.visit(found, (tangent,))
    return found


def clear(trace: Trace, ports: Any) -> None:
    def leaf(port: Port) -> None:
        trace.builder.emit(Op.CLEAR, (port.parts[0].pointer,))

    each_port(trace, "clear", leaf, ports)


def _tangent_of(trace: Trace, level: Level, element: Scalar) -> Scalar:
    return scalars.map_parts(element, lambda part: mark(trace, Op.TANGENT_OF, level, part))


def with_tangent(trace: Trace, level: Level, element: Scalar, tangent: Any) -> Scalar:
    pairs = zip(element.parts, scalars.cast(trace, tangent, element.dtype).parts, strict=True)
    first, *rest = [mark(trace, Op.WITH_TANGENT, level, part, slope) for part, slope in pairs]
    return Scalar(first, element.dtype, element.weak, *rest)


def tangents_of(trace: Trace, level: Level, value: Any, role: FieldRole = BY_VALUE) -> Any:
    def leaf(found: Any) -> Any:
        return like_leaf(trace, found, lambda indices: _tangent_of(trace, level, element_of(trace, found, indices)))

    return Walk(trace, "tangents", leaf).visit(value, (), role)


def send(trace: Trace, level: Level, value: Any, role: FieldRole = BY_VALUE) -> Any:
    """New ports that hold the value's tangent."""

    def leaf(found: Any) -> Port:
        port = new_port(trace, level, found)
        (array,) = port.parts

        def element(indices: Any) -> None:
            arrays.store(trace, array, indices, _tangent_of(trace, level, element_of(trace, found, indices)))

        arrays.for_each(trace, array.shape, element)
        return port

    return Walk(trace, "send", leaf).visit(value, (), role)


def attach(trace: Trace, level: Level, value: Any, tangent: Any, role: FieldRole = BY_VALUE) -> Any:
    """A copy of the value that has this tangent, or the one in these ports."""

    def leaf(found: Any, slope: Any) -> Any:
        slope = slope.parts[0] if isinstance(slope, Port) else slope
        return like_leaf(
            trace,
            found,
            lambda at: with_tangent(trace, level, element_of(trace, found, at), element_of(trace, slope, at)),
        )

    return Walk(trace, "attach", leaf, makes_tangent=False).visit(value, (tangent,), role)


def detach(trace: Trace, level: Level, value: Any) -> Any:
    """A copy of the value that is constant at this level."""

    def element(number: Scalar) -> Scalar:
        return scalars.map_parts(
            number,
            lambda x: x if x.constant is not None else mark(trace, Op.WITH_TANGENT, level, x, constant(0, x.type)),
        )

    def leaf(found: Any) -> Any:
        return like_leaf(trace, found, lambda indices: element(element_of(trace, found, indices)))

    return Walk(trace, "detach", leaf, makes_tangent=False).visit(value)
