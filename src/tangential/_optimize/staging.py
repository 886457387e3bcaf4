"""Writes a strip of a loop's turns as several loops, which pass values to one another through buffers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tangential._ir.nodes import INT, Operation, Region, Value, constant
from tangential._optimize.rewriting import Pass

STRIP = constant(128, INT)


class Stage(NamedTuple):
    operations: Sequence[Operation]
    positions: Sequence[int] = ()  # of the carried values that it advances
    loaded: Sequence[Value] = ()  # which earlier stages have stored
    stored: Sequence[Value] = ()
    independent: bool = True


def write_strip(
    writer: Pass, body: Region, stages: Sequence[Stage], start: Value, length: Value, carried: list[Value]
) -> list[Value]:
    """Gives the next carried values. If any stage stores, `length` is at most `STRIP`."""
    builder, state = writer.builder, dict(enumerate(carried, 1))
    buffers = {value: builder.allocate(STRIP, value.type) for stage in stages for value in stage.stored}

    def step(stage: Stage, lane: Value, current: list[Value]) -> list[Value]:
        writer.bind([body.parameters[at] for at in (0, *stage.positions)], [builder.add(start, lane), *current])
        writer.bind(stage.loaded, [builder.load(buffers[value], lane, value.type) for value in stage.loaded])
        writer.inline_operations(stage.operations)
        for value in stage.stored:
            builder.store(buffers[value], lane, writer.value(value))
        return writer.values(body.outputs[at] for at in stage.positions)

    for stage in stages:
        if stage.operations or stage.positions:
            initial = [state[at] for at in stage.positions]
            state.update(zip(stage.positions, builder.repeat(length, initial, partial(step, stage), stage.independent)))
    return list(state.values())
