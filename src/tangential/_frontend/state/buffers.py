"""What is known of the buffers so far: which have been written, and which may be shared."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tangential._frontend.state.plan import Decision
from tangential._ir.nodes import Op, Region, Value

if TYPE_CHECKING:
    from tangential._frontend.state.trace import Trace


class Buffers:
    """A key is a pointer, or a layout for all the objects in memory that have it."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.clock = 0
        self.written: dict[object, int] = {}  # the time of the last write to each key
        self.outside_writes = 0  # counts those to the caller's arrays
        self.callback_writes: set[int] = set()  # the times of writes that foreign code only may have made
        self.escaped: set[Value] = set()
        # One that has been copied into registers must not be written or aliased, or these sites pass pointers.
        self.frozen: dict[Value, set[object]] = {}
        self.contents: dict[Value, tuple[Region, list[Value]]] = {}  # what a small one was made with, and where
        self.held: dict[Value, list[Value]] = {}  # by its handle, the buffers that a foreign object has views of
        self._results: dict[object, tuple[Region, int, Any]] = {}  # each with where and when it was computed
        self._watched: dict[object, str] = {}

    def watch(self, keys: Iterable[object], name: str) -> None:
        """The function of this name has copied these keys or objects, so they must not change."""
        self._watched.update(dict.fromkeys(keys, name))

    def require_unwatched(self, key: object) -> None:
        if key in self._watched:
            message = f"this changes a value that was given to `{self._watched[key]}`, whose result would not follow"
            self._trace.refuse(message, "pass it a copy", "write-through")

    def note_write(self, key: Any, by_callback: bool = False) -> None:
        self.require_unwatched(key)
        self.clock += 1
        self.outside_writes += isinstance(key, Value) and key.region is self._trace.entry.body and not key.operation
        self.written[key] = self.clock
        if by_callback:
            self.callback_writes.add(self.clock)
        self.thaw(key)

    def written_since(self, key: object, time: int) -> bool:
        return self.written.get(key, 0) > time

    def note_escape(self, pointer: Value) -> None:
        self.escaped.add(pointer)
        self.thaw(pointer)

    def freeze(self, pointer: Value, sites: set[object]) -> set[object]:
        """Returns all the sites that have copied it."""
        frozen = self.frozen[pointer] = self.frozen.get(pointer, set()) | sites
        if pointer in self.escaped:
            self.thaw(pointer)
        return frozen

    def thaw(self, pointer: Value) -> None:
        self.contents.pop(pointer, None)
        if sites := self.frozen.pop(pointer, None):
            self._trace.plan.revise(Decision.BY_POINTER, sites)

    def note_contents(self, pointer: Value, values: list[Value]) -> None:
        self.contents[pointer] = self._trace.builder.region, values

    def known_contents(self, pointer: Value) -> list[Value]:
        """What a small buffer was made with, unless it has been written, or a loop may yet write it."""
        found = self.contents.get(pointer)
        return found[1] if found and self.is_same_iteration(found[0]) else []

    def remembered(self, pointer: Value, key: object, compute: Callable[[], Any]) -> Any:
        """What depends only on the key and on the buffer's contents."""
        region, time, result = self._results.get((pointer, key), (None, 0, None))
        is_unchanged = is_new(pointer) and self.is_sole_pointer(pointer) and not self.written_since(pointer, time)
        if not (region and is_unchanged and self.is_same_iteration(region)):
            result = compute()
            self._results[pointer, key] = self._trace.builder.region, self.clock, result
        return result

    def is_sole_pointer(self, pointer: Value) -> bool:
        """Whether no other value in the IR can refer to this buffer."""
        if pointer in self.escaped:
            return False
        if pointer.operation is None:
            return pointer.region is self._trace.entry.body
        return pointer.operation.name in (Op.ALLOCATE, Op.BUILD, Op.WITH_SHADOW)

    def are_distinct(self, left: Value, right: Value) -> bool:
        """Whether two pointers are known to refer to different buffers."""
        return left is not right and self.is_sole_pointer(left) and self.is_sole_pointer(right)

    def is_same_iteration(self, outer: Region | None) -> bool:
        """Whether tracing is inside `outer` with no loop in between, so that no later code has run yet."""
        region: Region | None = self._trace.builder.region
        while region is not outer and region is not None and region.kind in (Op.IF, Op.BUILD):
            region = region.parent
        return region is outer


def is_new(pointer: Value) -> bool:
    return pointer.operation is not None and pointer.operation.name in (Op.ALLOCATE, Op.BUILD, Op.PORT)
