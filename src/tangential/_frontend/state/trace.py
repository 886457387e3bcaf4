"""One attempt to trace a function. Every function of the frontend takes this first."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from tangential._declarations.requests import Request
from tangential._diagnostics import DifferentiationError, Location, users_location
from tangential._frontend.state.buffers import Buffers
from tangential._frontend.state.interfaces import Interpreter, Journal
from tangential._frontend.state.kept import Kept
from tangential._frontend.state.plan import Plan
from tangential._frontend.state.position import Position
from tangential._frontend.state.preamble import Preamble
from tangential._frontend.state.store import Store
from tangential._ir.builder import Builder
from tangential._ir.nodes import Function, Operation, Region


class Stopped(BaseException):
    """This path does not reach the next statement. It goes to one of `targets`, or fails if there is none."""

    def __init__(self, targets: frozenset[int] = frozenset()) -> None:
        self.targets = targets


class Poisoned(Exception):
    """A value is missing because the code that computes it has been refused."""


class PythonCall(NamedTuple):
    """A callback, for `foreign/stale_reads.py`."""

    operation: Operation
    region: Region
    location: Location | None
    given: tuple[Any, ...]  # the function and its arguments
    changed: tuple[Any, ...]  # the records of the caller's objects that may have been written by then
    gives_text: bool  # or nothing
    is_ruled: bool


@dataclass
class Observations:
    """What the runtime has to know of a trace, beside its IR."""

    errors: list[DifferentiationError] = field(default_factory=list)
    doubts: list[DifferentiationError] = field(default_factory=list)  # errors, unless differentiation finds their cause
    returned: Location | None = None  # the latest `return`
    needs_exchange: bool = False
    rechecks: bool = False  # whether foreign code may change the inputs
    could_use_recipes: bool = False  # for its sparse matrices or minima
    detaches: bool = False
    departures: int = 0  # where the user has said what a derivative is, by a rule or by `without_derivative`
    seeds_memory: bool = False  # whether a differentiated value may be part of a graph of objects in memory
    identified: set[Any] = field(default_factory=set)  # the classes of the objects in memory that are told apart
    unshared: dict[type, None] = field(default_factory=dict)  # those, and the written ones, if they are differentiated
    is_repeatable: bool = True  # unless it rests on what another process cannot check, such as a file or a local's hint
    # The calls that were made while compiling and might go otherwise in another process, each with its result.
    evaluations: list[tuple[Any, Any, Any, Any]] = field(default_factory=list)
    read_ahead: set[str] = field(default_factory=set)  # the sites of the arrays whose parts are inputs
    handed_over: set[str] = field(default_factory=set)  # the sites of the given objects that Python is to read
    holders: dict[str, str] = field(default_factory=dict)  # likewise, the variables of containers, views and iterators
    writes_parts: bool = False  # whether Python may write to something that it has taken out of one
    python_calls: list[PythonCall] = field(default_factory=list)
    awaited: list[Any] = field(default_factory=list)  # see `later_writes.py`
    destroyed: list[Any] = field(default_factory=list)  # see `last_uses.py`
    solves: list[Location] = field(default_factory=list)  # the calls of adaptive solvers that are differentiated
    assumed_kinds: set[str] = field(default_factory=set)  # of dtypes: see `realness.py`
    tested_kinds: set[str] = field(default_factory=set)
    filled_arrays: set[Any] = field(default_factory=set)  # the patterns that have been instantiated
    late_views: set[object] = field(default_factory=set)  # see `rely_on_identity` in `machine/patterns.py`
    trusted_views: set[object] = field(default_factory=set)
    statements: int = 0  # how many of the user's have been begun
    operators: int = 0  # how many are called inside
    deepest: int = 0  # of the derivatives that the user's code takes
    latest_level: int = 0
    manifolds: dict[type, Any] = field(default_factory=dict)  # a point of each that has been seeded
    in_moves: set[Location | None] = field(default_factory=set)  # the code of their `move`, which is checked apart


class Trace:
    interpreter: Interpreter
    inputs: Preamble
    request: Request
    journal: Journal

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.entry = Function("entry")
        self.builder = Builder(self.entry.body)
        self.here = Position()
        self.node: Any = None  # of the syntax tree
        self.store = Store(self)
        self.buffers = Buffers(self)
        self.kept = Kept(self)
        self.observed = Observations()
        self.stage: Any = None  # of a rehearsal

    def at(self, *steps: object, **changes: Any) -> _Return:
        """For a `with`: changes the position, and adds the steps to its path, so that the sites there are new ones."""
        back = _Return(self)
        if steps:
            changes["path"] = self.plan.path(self.here.path, *steps)
        if changes:
            self.here = self.here.changed(changes)
        return back

    def site(self, label: object = None) -> object:
        return self.here.path, self.node, label

    @property
    def location(self) -> Location | None:
        return users_location(self.builder.location)

    @property
    def in_library(self) -> bool:
        return self.here.frame is not None and self.here.frame.definition.is_library

    @property
    def in_numpy(self) -> bool:
        """Whether this is the library's code, whose numbers stand for NumPy's whatever their class."""
        return self.here.frame is not None and self.here.frame.definition.is_numpy

    def error(self, code: str, message: str, fix: str = "") -> DifferentiationError:
        return DifferentiationError(code, message, self.location, fix)

    def refuse(self, message: str, fix: str, code: str = "unsupported") -> NoReturn:
        raise self.error(code, message, fix)


class _Return:
    """Puts the trace back at the position and the line where it is now."""

    __slots__ = ("here", "location", "node", "trace")

    def __init__(self, trace: Trace) -> None:
        self.trace, self.here, self.node, self.location = trace, trace.here, trace.node, trace.builder.location

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.trace.here, self.trace.node, self.trace.builder.location = self.here, self.node, self.location
