"""The objects that exist only while compiling, and what each region has changed in them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from tangential._frontend.state.plan import Decision
from tangential._frontend.values.layouts import Layout
from tangential._frontend.values.stand_ins import Object, Variables
from tangential._ir.nodes import Operation, Region, Type

if TYPE_CHECKING:
    from tangential._frontend.state.trace import Trace


class Epoch:
    """The time spent in one region. It keeps what each older object held before its first change here."""

    __slots__ = ("depth", "saved")

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.saved: dict[Object, tuple[Any, Epoch]] = {}


class Store:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.outside = Epoch(0)  # when the caller's objects were made
        self.epochs = [self.outside, Epoch(1)]
        self.control = self.new_object(Variables, {"exit": 0}, None)  # where this path is going, and with what
        self.pending: list[Any] = []  # the branches of which one arm has left, and the other goes on
        self.targets = 0
        self.recursions = 0  # that have been written out
        self.changes = 0  # counts the writes to objects
        self.outside_changes = 0  # and those to the caller's
        self.touched: dict[Object, None] = {}  # the caller's objects that have been written, or their copies
        self.filled_by: dict[object, dict[object, Any]] = {}  # for a list, the limit of each loop that appends to it
        self.columns: list[tuple[Layout, Type, Region, Operation]] = []  # the stores that give new lists theirs
        self.rewritten: set[Any] = set()  # the layouts of lists that are changed other than by appending
        # A derivative runs on a copy for each path. These lead from a copy, or its pointer, back to what was copied.
        self.origins: dict[Any, Any] = {}

    def new_object(self, cls: Any, fields: Any, site: object) -> Object:
        return Object(cls, fields, site, self.epochs[-1])

    def new_target(self) -> int:
        self.targets += 1
        return self.targets

    def write(self, target: Object) -> Any:
        """The object's fields, to be changed."""
        if target.frozen is not None:
            self.move_to_heap(target.frozen)
        if target.cls is not Variables:
            self._trace.buffers.require_unwatched(target)
            self.changes += 1
            if target.born is self.outside or target in self.origins:
                self.touched[target] = None
                self.outside_changes += 1
        epoch = self.epochs[-1]
        if target.epoch is not epoch:
            epoch.saved[target] = target.fields, target.epoch
            target.fields, target.epoch = target.fields.copy(), epoch
        return target.fields

    def origin(self, value: Any) -> Any:
        """What a derivative made this copy of, or else the value itself."""
        while value in self.origins:
            value = self.origins[value]
        return value

    def move_to_heap(self, sites: Any) -> NoReturn:
        plan = self._trace.plan
        plan.retrace(Decision.RESUMED, *(site for site in sites if isinstance(site, tuple) and site[-1] == "generator"))
        plan.retrace(Decision.IN_MEMORY, *sites)
        message = "this object changes in a way that depends on the data, which cannot be compiled for its type"
        self._trace.refuse(message, "keep what changes in an array, a list or a dataclass")

    @contextmanager
    def before_the_call(self) -> Iterator[None]:
        """Objects that are made meanwhile are the caller's."""
        epochs, self.epochs = self.epochs, [self.outside]
        try:
            yield
        finally:
            self.epochs = epochs

    def begin(self) -> None:
        self.epochs.append(Epoch(len(self.epochs)))

    def roll_back(self) -> tuple[Epoch, dict[Object, Any]]:
        """End the epoch. Returns it, with the fields that it had given to older objects."""
        epoch = self.epochs.pop()
        changes = {target: target.fields for target in epoch.saved}
        for target, (fields, earlier) in epoch.saved.items():
            target.fields, target.epoch = fields, earlier
        return epoch, changes

    def resume(self, epoch: Epoch, changes: dict[Object, Any]) -> None:
        self.epochs.append(epoch)
        for target, fields in changes.items():
            target.fields, target.epoch = fields, epoch

    def mark(self) -> tuple[int, int]:
        return len(self.epochs), len(self.pending)

    def rewind(self, mark: tuple[int, int]) -> None:
        """Leave the regions that have been entered since."""
        while len(self.epochs) > mark[0]:
            self.roll_back()
        del self.pending[mark[1] :]
