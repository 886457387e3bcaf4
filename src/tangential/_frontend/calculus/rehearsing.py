"""What a call that is traced as a rehearsal does differently: it moves its points a little, and sums up its values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tangential import _intrinsics
from tangential._findings import Motion, Rehearsal, Summary
from tangential._frontend.machine import arrays, scalars
from tangential._frontend.state.trace import Trace
from tangential._frontend.tangents.protocol_functions import element_of, like_leaf
from tangential._frontend.tangents.structures import BY_VALUE, Walk
from tangential._frontend.values.numbers import DOUBLE
from tangential._frontend.values.stand_ins import Array, Scalar
from tangential._intrinsics.registry import native
from tangential._ir.builder import Builder
from tangential._ir.nodes import FLOAT64, INT, ONE, ZERO, Value, constant
from tangential._ir.primitive import Term
from tangential._protocols import FieldRole
from tangential._watching.watchpoints import NARROW

_MIXERS = constant(0x2545F4914F6CDD1D, INT), constant(0x5851F42D4C957F2D, INT)
_SINGLE_STEPS = 32  # how much further a float32 has to move


class Stage:
    """Its parameters are read from `settings`, a `Settings` of the runtime."""

    def __init__(self, trace: Trace, is_compiled: bool) -> None:
        self.trace, self.is_compiled, parameter = trace, is_compiled, trace.inputs.parameter
        self.step, self.splitting = parameter("settings.step", FLOAT64), parameter("settings.splitting", FLOAT64)
        self.motion = parameter("settings.motion", INT)
        self.summaries = arrays.allocate(trace, (constant(len(Summary), INT), arrays.TWO), DOUBLE, zeroed=True)

    @property
    def applies(self) -> bool:
        """Not to the derivatives that the library takes for itself."""
        return not self.trace.in_library

    @property
    def skips_derivative(self) -> bool:
        """Only the operator that was called can, since nothing uses its result."""
        trace = self.trace
        return trace.plan.rehearsal is not Rehearsal.DERIVATIVES and not trace.here.depth and not self.is_compiled

    def numbering(self) -> Numbering:
        return Numbering(self.trace)

    def _moves(self, motion: Motion) -> Term:
        return Term(self.trace.builder, self.motion).apply("equal", motion)

    def moved(self, leaf: Any, numbering: Numbering) -> Any:
        trace, builder, start = self.trace, self.trace.builder, numbering.take(leaf)
        step, shape = Term(builder, self.step), arrays.shape_of(leaf)

        def move(part: Value, weight: Term) -> Value:
            size = Term(builder, builder.convert(builder.scalar("detach", part), FLOAT64)).apply("absolute")
            least = size.like(1.0).where(self._moves(Motion.ABSOLUTE), 0.0)
            least = size.like(NARROW).where(self._moves(Motion.SLIGHT), least)
            is_size = least.apply("less", size).apply("and", size.apply("less", float("inf")))
            unit = size.like(0.0).where(self._moves(Motion.ZEROS), size).where(is_size, 1.0)
            change = weight * unit * (step if part.type is FLOAT64 else step * _SINGLE_STEPS)
            return builder.add(part, builder.convert(change.value, part.type))

        def element(indices: Sequence[Value]) -> Scalar:
            place = list(indices)
            if len(place) > 1:
                is_mirrored = self._moves(Motion.SYMMETRIC).apply(
                    "and", Term(builder, place[-1]).apply("less", Term(builder, place[-2]))
                )
                place[-2:] = (builder.select(is_mirrored.value, *pair) for pair in (place[:-3:-1], place[-2:]))
            weights = _weights(builder, start, place, shape)
            return scalars.map_parts(element_of(trace, leaf, indices), lambda part: move(part, weights.pop()))

        return like_leaf(trace, leaf, element)

    def observe(self, value: Any, rows: Sequence[Summary], role: FieldRole = BY_VALUE) -> None:
        trace, builder, numbering = self.trace, self.trace.builder, self.numbering()

        def leaf(found: Any) -> Any:
            start, shape = numbering.take(found), found.shape if isinstance(found, Array) else ()

            def element(indices: Sequence[Value]) -> None:
                for part, weight in zip(
                    element_of(trace, found, indices).parts, _weights(builder, start, indices, shape), strict=False
                ):
                    term = Term(builder, builder.convert(builder.scalar("detach", part), FLOAT64)) * weight
                    for row in rows:
                        for place, amount in enumerate((term, term.apply("absolute")), 2 * row):
                            builder.accumulate(self.summaries.pointer, constant(place, INT), amount.value)

            arrays.for_each(trace, shape, element)
            return found

        if rows:
            Walk(trace, "observe", leaf, makes_tangent=False).visit(value, (), role)
            trace.buffers.note_write(self.summaries.pointer)


class Numbering:
    """Gives the numbers of a value their positions, when the call runs: a list's length may not be known before."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.next = trace, trace.builder.allocate(ONE, INT, zeroed=True)

    def take(self, leaf: Any) -> Value:
        builder = self.trace.builder
        start, count = builder.load(self.next, ZERO, INT), arrays.size_of(self.trace, arrays.shape_of(leaf))
        builder.store(self.next, ZERO, builder.scalar("wrapping_add", start, count))
        return start


def _weights(builder: Builder, start: Value, indices: Sequence[Value], shape: Sequence[Value]) -> list[Term]:
    """Two numbers from 0.5 to 1.5 with no pattern. They are positive, since zero is so often the edge of a domain."""
    mixed = builder.scalar("wrapping_add", start, builder.add(builder.linear_index(indices, shape), ONE))
    for mixer in _MIXERS:
        mixed = builder.scalar("wrapping_multiply", mixed, mixer)
        mixed = builder.scalar("xor", mixed, builder.scalar("shift_right", mixed, constant(32, INT)))
    halves = mixed, builder.scalar("shift_right", mixed, constant(16, INT))
    bits = (builder.scalar("and", half, constant(2**16 - 1, INT)) for half in halves)
    return [Term(builder, builder.convert(each, FLOAT64)) * 2.0**-16 + 0.5 for each in bits]


@native(_intrinsics.jitter)
def _jitter(trace: Trace, shape: Any) -> Array | None:
    if trace.stage is None:
        return None
    builder, extents = trace.builder, tuple(scalars.lift(trace, extent).value for extent in shape)

    def element(indices: Sequence[Value]) -> Scalar:
        return Scalar(
            (_weights(builder, ZERO, indices, extents)[0] * Term(builder, trace.stage.splitting)).value, DOUBLE, False
        )

    return arrays.generate(trace, extents, DOUBLE, element)
