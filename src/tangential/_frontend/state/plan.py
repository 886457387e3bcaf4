"""What earlier attempts to trace a function have decided, and the one way to ask for another attempt.

An attempt is optimistic: it keeps objects out of memory, and small arrays in registers. Where that turns out to be
wrong, it adds a decision about a site: a place in the code with the path of calls to it, or the source of an input.
Each new attempt has a decision more, or a wider layout, so the attempts end.

If each decision ended its attempt, the time would grow with the square of a program's lists. So after a few restarts,
an attempt *scouts*: it goes back only to the statement that made the object, and on from there to find more. Its IR is
never used, so only the objects have to be put back as they were.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum, auto
from typing import Any, NoReturn

from tangential._findings import Rehearsal
from tangential._frontend.values.layouts import Layout, copied_in, copy_of
from tangential._frontend.values.stand_ins import Reference

_RESTARTS_BEFORE_SCOUTING = 3


class Restart(BaseException):
    """The plan has been revised, and this attempt cannot go on, unless it goes back before the `moved` objects."""

    def __init__(self, moved: Collection[object] = ()) -> None:
        self.moved = moved


class Decision(IntEnum):
    # About objects. Layouts that were found without these may not fit.
    IN_MEMORY = auto()
    IDENTIFIED = auto()  # its copies go back to Python as the object itself
    TABLE = auto()  # a dict whose keys depend on the data
    WORDY = auto()  # a place in memory with too many strings for each to be a constant
    RESUMED = auto()  # a generator that is advanced one item at a time
    # About other things that objects and inputs do.
    INDEXED = auto()  # a list that is in memory only because the data index it
    UNORDERED = auto()  # a dict whose order of keys depends on the data
    ATTRIBUTED = auto()  # an inner function that is given attributes
    BY_POINTER = auto()  # small arrays meet here as pointers, and not as their elements
    ORDERED = auto()  # new arrays have NumPy's order in memory
    SPECIALIZED = auto()  # an input that is a constant
    WRITTEN = auto()  # an input that the call changes
    KEPT_APART = auto()  # a shared argument that is differentiated as a copy
    SPANNED = auto()  # an array that is passed as a view of one buffer, whose number is the detail
    # About loops and calls.
    ROLLED = auto()  # too heavy to unroll, unless it has to be
    UNROLLED = auto()
    RESIZED = auto()  # it changes the length of its list, or moves its own iterator
    REMEMBERED = auto()  # a cached function comes back to itself, and needs its results so far
    REFUSED = auto()  # the usual way to trace this fails. The detail serves the other way.


# The traces of what a scout has taken back can prompt these, so it leaves them to the next attempt.
_NOT_FOR_SCOUTS = Decision.REFUSED, Decision.BY_POINTER


class Plan:
    """It starts from the decisions and layouts of an `earlier` one for the same call, to save finding them again."""

    def __init__(self, rehearsal: Rehearsal | None = None, earlier: Plan | None = None) -> None:
        self.rehearsal = rehearsal
        self.mode: str | None = None  # of Jacobians, once a rule has turned out to serve only one
        self.uses_recipes = False  # for the entries of sparse matrices, and for minima
        self.is_stale = False  # whether the present attempt has relied on less than the plan now holds
        self.is_scouting = False  # whether it has gone back
        self.restarts = 0
        self.layouts: dict[object, Layout] = {}
        self.costs: dict[object, int] = {}  # of one turn of each loop, in operations
        self._decided: dict[Decision, dict[object, Any]] = defaultdict(dict)
        self._paths: dict[object, int] = {}
        if earlier:
            self.costs, self._paths = dict(earlier.costs), dict(earlier._paths)
            self.layouts = dict(zip(earlier.layouts, copy_of(tuple(earlier.layouts.values()), {}), strict=True))
            self._decided.update({decision: dict(sites) for decision, sites in earlier._decided.items()})

    @property
    def may_scout(self) -> bool:
        """Scouting costs one whole attempt, which is more than a few restarts."""
        return self.restarts >= _RESTARTS_BEFORE_SCOUTING

    def begin_attempt(self) -> None:
        self.is_stale = self.is_scouting = False
        for layout in self.layouts.values():
            layout.is_relied_on = False

    def path(self, *steps: object) -> int:
        """A number for these steps, which is the same in every attempt."""
        return self._paths.setdefault(steps, len(self._paths) + 1)

    def has(self, decision: Decision, site: object) -> bool:
        return site in self._decided[decision]

    def sites(self, decision: Decision) -> Mapping[Any, Any]:
        """Each with its detail."""
        return self._decided[decision]

    def decide(self, decision: Decision, site: object) -> None:
        """About a site that the attempt has yet to rely on."""
        self._decided[decision].setdefault(site)

    def revise(self, decision: Decision, sites: Iterable[object], detail: Any = None) -> bool:
        """Whether any of it is new. If so, the attempt may go on to learn more, and there will be another."""
        new = {site: detail for site in sites if site not in self._decided[decision]}
        if new and self.is_scouting and decision in _NOT_FOR_SCOUTS:
            raise Restart
        if new and decision <= Decision.RESUMED and (decision is not Decision.IN_MEMORY or self._copies(new)):
            self.layouts.clear()
        self._decided[decision].update(new)
        self.is_stale |= bool(new)
        return bool(new)

    def _copies(self, sites: Iterable[object]) -> bool:
        """Whether some layout holds one of these objects as a copy of its fields."""
        return not copied_in(tuple(Reference(None, layout) for layout in self.layouts.values())).isdisjoint(sites)

    def retrace(self, decision: Decision, *sites: object, detail: Any = None) -> None:
        """Ends the attempt, unless the decision is an old one."""
        count = len(self.layouts)
        if self.revise(decision, sites, detail):
            raise Restart(sites if decision is Decision.IN_MEMORY and len(self.layouts) == count else ())

    def restart(self, released: object = None) -> NoReturn:
        """After a revision. That may have taken away the reason why the list at `released` is in memory."""
        if released is not None:
            self._decided[Decision.IN_MEMORY].pop(released, None)
            self.layouts.clear()
        raise Restart

    def span(self, sites: Iterable[object]) -> bool:
        """Has these arrays, and all that are spanned with one of them, share a buffer. Whether that is new."""
        spans = self._decided[Decision.SPANNED]
        numbers = {site: spans.get(site) for site in sites}
        if len(set(numbers.values())) == 1 and None not in numbers.values():
            return False
        joined = [site for site, number in spans.items() if number in numbers.values()]
        spans.update(dict.fromkeys([*joined, *numbers], max(spans.values(), default=0) + 1))
        self.is_stale = True
        return True

    def note_order(self, site: object, keys: Any, assumed: Any) -> None:
        """On some path a dict has these keys. It is listed in the `assumed` order."""
        if list(keys) != [key for key in assumed if key in keys]:
            self.revise(Decision.UNORDERED, [site])


def is_callers(site: object) -> bool:
    return is_callers(site[0]) if isinstance(site, tuple) else isinstance(site, str)
