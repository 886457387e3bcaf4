"""The state of one attempt to compile a function, and what earlier attempts have learned.

An attempt is optimistic: it keeps objects out of memory, and small arrays in registers. Where that turns out to be
wrong, it records a hint and the function is traced again.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from tangential._diagnostics import DifferentiationError, Location, users_location
from tangential._frontend.values import Object, Variables
from tangential._ir.builder import Builder
from tangential._ir.nodes import Function, Region, Value

if TYPE_CHECKING:
    from tangential._autodiff import Rehearsal
    from tangential._frontend.heap import Layout
    from tangential._frontend.inputs import Inputs
    from tangential._frontend.journal import Journal

_NUMPY_LIBRARY = "tangential._library."


class Restart(BaseException):
    """A hint has been recorded, and this attempt cannot go on."""


class Stopped(BaseException):
    """This path does not reach the next statement. It goes to one of `targets`, or fails if there is none."""

    def __init__(self, targets: frozenset[int] = frozenset()) -> None:
        self.targets = targets


class Poisoned(Exception):
    """A value is missing because the code that computes it has been refused."""


@dataclass
class Hints:
    """Sets of sites. A site is a place in the code with the path of calls to it, or the source of an input."""

    on_heap: set[object] = field(default_factory=set)
    by_pointer: set[object] = field(default_factory=set)
    unrolled: set[object] = field(default_factory=set)
    heavy: set[object] = field(default_factory=set)  # loops that are not unrolled unless they have to be
    indexed: set[object] = field(default_factory=set)  # lists that are in memory because the data index them
    identified: set[object] = field(default_factory=set)  # objects whose copies go back to Python as themselves
    resized: set[object] = field(default_factory=set)
    unordered: set[object] = field(default_factory=set)  # dicts whose order of keys depends on the data
    tables: set[object] = field(default_factory=set)
    resumed: set[object] = field(default_factory=set)  # generators
    kept_apart: set[object] = field(default_factory=set)  # shared arguments that are differentiated as copies
    specialized: set[object] = field(default_factory=set)
    written: set[object] = field(default_factory=set)
    attributed: set[object] = field(default_factory=set)  # definitions of inner functions that are given attributes
    mode: str | None = None  # of Jacobians, once a rule has turned out to serve only one
    rehearsal: Rehearsal | None = None
    spans: dict[str, int] = field(default_factory=dict)
    refused: dict[object, DifferentiationError] = field(default_factory=dict)
    remembered: dict[object, Any] = field(default_factory=dict)  # the results of caches that run in Python
    costs: dict[object, int] = field(default_factory=dict)
    layouts: dict[object, Layout] = field(default_factory=dict)
    paths: dict[object, int] = field(default_factory=dict)


class Epoch:
    """The time spent in one region. It keeps what each older object held before its first change here."""

    __slots__ = ("depth", "saved")

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.saved: dict[Object, tuple[Any, Epoch]] = {}


class Trace:
    def __init__(self, hints: Hints) -> None:
        self.hints = hints
        self.entry = Function("entry")
        self.builder = Builder(self.entry.body)
        self.inputs: Inputs
        self.journal: Journal
        self.stage: Any = None  # of a rehearsal
        self.touched: dict[Object, None] = {}  # the caller's objects that have been written, or their copies
        self.changes = 0  # counts the writes to objects
        self.outside_writes = 0  # and those to the caller's objects and arrays
        self.in_numba = False  # whose `math` does not raise
        self.seeds: list[Any] = []  # of the derivatives whose copies have yet to be written back
        self.outside = Epoch(0)
        self.epochs = [self.outside, Epoch(1)]
        self.control = self.new_object(Variables, {"exit": 0}, None)
        self.frame: Any = None
        self.node: Any = None
        self.path = 0
        self.pending: list[Any] = []
        self.handlers: list[Any] = []
        self.activations: list[Any] = []
        self.rolled: list[tuple[object, Value, Region]] = []
        self.levels: list[Any] = []
        self.depth = 0  # of derivatives, of which `levels` holds those that rules still apply to
        self.deepest = self.latest_level = 0  # of those that the user's code takes
        self.targets = 0
        self.recursions = 0
        self.unchecked = False
        self.stale = False
        self.errors: list[DifferentiationError] = []
        self.doubts: list[DifferentiationError] = []  # errors, unless differentiation finds their cause
        self.recovers = True
        self.detaches = False
        self.is_ruled = False  # inside a call that a user's rule answers for
        self.needs_exchange = False
        self.rechecks = False  # whether foreign code may change the inputs
        self.operators = 0
        self.manifolds: set[type] = set()
        self.in_moves: set[Location | None] = set()  # the code of their `move`, whose derivative is checked apart
        self.returned: Location | None = None
        self.worlds: dict[object, Value] = {}
        self.filled_by: dict[object, dict[object, Value]] = {}  # for a list, the loops that append to it
        self.linear: Any = None
        self.parameters_home: Region | None = None  # where the outline that is steering a solver was made
        self.ruled_calls: list[tuple[object, Any]] | None = None  # in a differential that has to be transposed
        self.tried: dict[Value, Any] = {}  # for the pointers and extents of foreign results, what a trial gave
        # A derivative runs on a copy for each path. These lead from a copy, or its pointer, back to what was copied.
        self.origins: dict[Any, Any] = {}
        # About buffers, by pointer.
        self.clock = 0
        self.written: dict[object, int] = {}  # and layouts
        self.callback_writes: set[int] = set()  # the times of writes that foreign code only may have made
        self.watched: dict[object, str] = {}
        self.frozen: dict[Value, set[object]] = {}
        self.escaped: set[Value] = set()
        self.contents: dict[Value, tuple[Region, list[Value]]] = {}

    def site(self, label: object = None) -> object:
        return self.path, self.node, label

    def extend_path(self, *steps: object) -> int:
        return self.hints.paths.setdefault((self.path, *steps), len(self.hints.paths) + 1)

    @property
    def location(self) -> Location | None:
        return users_location(self.builder.location)

    @property
    def in_numpy(self) -> bool:
        """Whether this is the library's code, whose numbers stand for NumPy's whatever their class."""
        return self.frame is not None and str(self.frame.definition.globals.get("__name__")).startswith(_NUMPY_LIBRARY)

    def error(self, code: str, message: str, fix: str = "") -> DifferentiationError:
        return DifferentiationError(code, message, self.location, fix)

    def refuse(self, message: str, fix: str, code: str = "unsupported") -> NoReturn:
        raise self.error(code, message, fix)

    # Objects.

    def new_object(self, cls: Any, fields: Any, site: object) -> Object:
        return Object(cls, fields, site, self.epochs[-1])

    def write(self, target: Object) -> Any:
        """The object's fields, to be changed."""
        if target.frozen is not None:
            self.move_to_heap(target.frozen)
        if target in self.watched:
            self.note_write(target)
        if target.cls is not Variables:
            self.changes += 1
            if target.born is self.outside or target in self.origins:
                self.touched[target] = None
                self.outside_writes += 1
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

    def note_order(self, site: object, keys: Any, assumed: Any) -> None:
        """On some path a dict has these keys. It is listed in the `assumed` order."""
        if site not in self.hints.unordered and list(keys) != [key for key in assumed if key in keys]:
            self.hints.unordered.add(site)
            self.stale = True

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

    def move_to_heap(self, sites: Any) -> NoReturn:
        if (
            generators := {site for site in sites if isinstance(site, tuple) and site[-1] == "generator"}
            - self.hints.resumed
        ):
            self.hints.resumed |= generators
        elif self.hints.on_heap.issuperset(sites):
            self.refuse(
                "this object changes in a way that depends on the data, which cannot be compiled for its type",
                "keep what changes in an array, a list or a dataclass",
            )
        else:
            self.hints.on_heap.update(sites)
        self.hints.layouts.clear()
        raise Restart

    # Buffers. One that has been copied into registers is frozen: it must be neither written nor aliased.

    def note_write(self, pointer: Any) -> None:
        if pointer in self.watched:
            message = f"this changes a value that was given to `{self.watched[pointer]}`, whose result would not follow"
            self.refuse(message, "pass it a copy", "write-through")
        self.clock += 1
        self.outside_writes += (
            isinstance(pointer, Value) and pointer.region is self.entry.body and not pointer.operation
        )
        self.written[pointer] = self.clock
        self.thaw(pointer)

    def note_escape(self, pointer: Value) -> None:
        self.escaped.add(pointer)
        self.thaw(pointer)

    def thaw(self, pointer: Value) -> None:
        self.contents.pop(pointer, None)
        if sites := self.frozen.pop(pointer, None):
            self.hints.by_pointer |= sites
            self.stale = True

    def is_sole_pointer(self, pointer: Value) -> bool:
        """Whether no other value in the IR can refer to this buffer."""
        if pointer in self.escaped:
            return False
        if pointer.operation is None:
            return pointer.region is self.entry.body
        return pointer.operation.name in ("allocate", "build", "with_shadow")

    def are_distinct(self, left: Value, right: Value) -> bool:
        """Whether two pointers are known to refer to different buffers."""
        return left is not right and self.is_sole_pointer(left) and self.is_sole_pointer(right)

    def is_same_iteration(self, outer: Region | None) -> bool:
        """Whether tracing is inside `outer` with no loop in between, so that no later code has run yet."""
        region: Region | None = self.builder.region
        while region is not outer and region is not None and region.kind in ("if", "build"):
            region = region.parent
        return region is outer


def is_callers(site: object) -> bool:
    return is_callers(site[0]) if isinstance(site, tuple) else isinstance(site, str)


def is_new(pointer: Value) -> bool:
    return any(map(pointer.made_by, ("allocate", "build", "port")))
