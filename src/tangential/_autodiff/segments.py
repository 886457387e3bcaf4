"""Cuts a checkpointed loop into segments while it runs, and keeps the state at the start of each."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tangential._autodiff.snapshots import Shelf
from tangential._ir.builder import Builder
from tangential._ir.nodes import FLOAT64, INT, ONE, ZERO, Value, constant

_TWO = constant(2, INT)


def _root(builder: Builder, number: Value, degree: int) -> Value:
    base = builder.convert(builder.scalar("maximum", number, ONE), FLOAT64)
    return builder.convert(builder.scalar("power", base, constant(1 / degree, FLOAT64)), INT).bounded(1, 2**62)


class Segments:
    """There are about as many as the `depth`-th root of the number of steps, and no more than `most`.

    If the loop may stop early, they start short. Whenever there are too many, every other state is dropped.
    """

    def __init__(self, builder: Builder, limit: Value, is_counted: bool, depth: int, most: Value) -> None:
        self.builder, self.is_counted, self.depth = builder, is_counted, depth
        self.most = builder.scalar("maximum", most, _TWO)
        self.states, self.handles = Shelf(builder), Shelf(builder)
        self._cells = builder.allocate(_TWO, INT)
        count = builder.scalar("minimum", builder.add(_root(builder, limit, depth), ONE), self.most)
        length = builder.add(builder.scalar("floor_divide", builder.scalar("maximum", limit, ZERO), count), ONE)
        self._set(length if is_counted else ONE, ZERO)

    def _set(self, length: Value, count: Value) -> None:
        self.builder.store(self._cells, ZERO, length, "length")
        self.builder.store(self._cells, ONE, count, "count")

    def length(self) -> Value:
        return self.builder.load(self._cells, ZERO, INT, "length").bounded(1, 2**62)

    def count(self) -> Value:
        return self.builder.load(self._cells, ONE, INT, "count").bounded(0, 2**48)

    def before_step(self, step: Value, snapshot: Callable[[], tuple[Sequence[Value], Sequence[Value]]]) -> None:
        """`snapshot` gives the state, and the shadows of the arrays in it."""
        builder = self.builder

        def begin() -> list[Value]:
            if not self.is_counted:
                self._thin_if_crowded()
            count = self.count()
            for shelf, values in zip((self.states, self.handles), snapshot(), strict=True):
                shelf.put(count, values)
            self._set(self.length(), builder.add(count, ONE))
            return []

        builder.branch(builder.scalar("equal", step, builder.multiply(self.count(), self.length())), begin)

    def _thin_if_crowded(self) -> None:
        builder, count, length = self.builder, self.count(), self.length()

        def thin() -> list[Value]:
            self.states.thin(count)
            self.handles.thin(count)
            self._set(builder.add(length, length), builder.scalar("shift_right", count, ONE))
            return []

        most = builder.scalar("minimum", builder.multiply(_root(builder, length, self.depth - 1), _TWO), self.most)
        is_even = builder.scalar("equal", builder.scalar("and", count, ONE), ZERO)
        is_crowded = builder.scalar("less_equal", builder.scalar("and", most, constant(-2, INT)), count)
        builder.branch(builder.scalar("and", is_even, is_crowded), thin)
