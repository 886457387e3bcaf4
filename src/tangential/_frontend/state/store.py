"""The objects that exist only while compiling, and what each region has changed in them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from tangential._frontend.state.plan import Decision
from tangential._frontend.values.layouts import Layout
from tangential._frontend.values.stand_ins import Object, Variables
from tangential._ir.nodes import Operation, Region, Type, Value

if TYPE_CHECKING:
    from tangential._frontend.state.trace import Trace


_MOST_FIELDS_KEPT = 512  # copying more for each statement would take quadratic time


class Epoch:
    """The time spent in one region. It keeps what each older object held before its first change here."""

    __slots__ = ("depth", "saved")

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.saved: dict[Object, tuple[Any, Epoch]] = {}


class Mark(NamedTuple):
    """A moment between two statements."""

    number: int
    epoch: Epoch
    depth: int
    pending: int
    history: int


class Store:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.outside = Epoch(0)  # when the caller's objects were made
        self.epochs = [self.outside, Epoch(1)]
        # For scouts: what each object held before its first change after a mark, and the mark before each site's first.
        self._history: list[tuple[Object, Any, Epoch]] | None = [] if trace.plan.may_scout else None
        self._kept: set[Object] = set()  # since the latest mark
        self._births: dict[object, int] = {}
        self._watches: list[tuple[set[Object], set[Object]]] = []  # what each has seen made, and written
        self._marks = self._forgotten = 0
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
        self.counter: Value | None = None  # a buffer with the latest serial number of an instance
        self.lent: dict[object, str] = {}  # the sites of copies of what Python holds, with the call that gave each
        self.stored_again: set[object] = set()  # the sites of objects that may be in memory as several copies
        # A derivative runs on a copy for each path. These lead from a copy, or its pointer, back to what was copied.
        self.origins: dict[Any, Any] = {}

    def new_object(self, cls: Any, fields: Any, site: object) -> Object:
        if self._history is not None:
            self._births.setdefault(site, self._marks)
        made = Object(cls, fields, site, self.epochs[-1])
        for young, _ in self._watches:
            young.add(made)
        return made

    @contextmanager
    def watching(self) -> Iterator[set[Object]]:
        """Collects the objects that are older than the block, and are written in it."""
        self._watches.append((set(), set()))
        try:
            yield self._watches[-1][1]
        finally:
            self._watches.pop()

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
            for young, written in self._watches:
                if target not in young or target.born is self.outside:
                    written.add(target)
            if target.born is self.outside or target in self.origins:
                self.touched[target] = None
                self.outside_changes += 1
        if self._history is not None and target not in self._kept:
            self._kept.add(target)
            if len(target.fields) > _MOST_FIELDS_KEPT:
                self._forgotten = self._marks
            else:
                self._history.append((target, target.fields.copy(), target.epoch))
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

    def mark(self) -> Mark:
        self._marks += 1
        self._kept.clear()
        return Mark(self._marks, self.epochs[-1], len(self.epochs), len(self.pending), len(self._history or ()))

    def rewind(self, mark: Mark) -> None:
        """Leave the regions that have been entered since."""
        while len(self.epochs) > mark.depth:
            self.roll_back()
        del self.pending[mark.pending :]

    def can_undo(self, mark: Mark, sites: Collection[object]) -> bool:
        """Whether a scout can go back to the mark, which is then before any object of these sites."""
        is_open = self.epochs[mark.depth - 1 : mark.depth] == [mark.epoch]
        first_birth = min((self._births.get(site, 0) for site in sites), default=0)
        return is_open and self._forgotten < mark.number <= first_birth

    def undo(self, mark: Mark) -> None:
        """After `rewind`."""
        while self._history and len(self._history) > mark.history:
            target, fields, epoch = self._history.pop()
            target.fields, target.epoch, target.frozen = fields, epoch, None
