"""Set-up code that does not compile, and uses nothing that is differentiated, runs as plain Python.

The rest of the function, its *tail*, is compiled as a function of the set-up's variables. Like a loop that is handed
over, it gets copies of what it changes and has no other effects, so if anything goes wrong the general tier runs it
instead. Until it is known to compile, the set-up has hooks, so that the general tier can go on from there.
"""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from tangential._declarations import parameter_annotations
from tangential._declarations.requests import Request, WritesMore
from tangential._diagnostics import DifferentiationError
from tangential._frontend.running.guards import MISS, aliased_write
from tangential._general import entry
from tangential._general.division import divide, serves_one_call
from tangential._general.running import swapping
from tangential._general.running.calls import callee
from tangential._general.running.reach import Reach, are_apart
from tangential._general.selection import Selected, location_of, method_and_receiver
from tangential._general.state.run import current, suspended
from tangential._general.state.shadows import Shadows
from tangential._general.state.tape import Tape
from tangential._protocols.graph import Graph, Kind
from tangential._runtime.specializations import Call, versions_of

Variables = dict[str, Any]
_MOST_VERSIONS = 8  # a set-up may make something on each call that needs code of its own


class _Finished(BaseException):
    """The compiled tail has given the operator's result."""


class SetUp:
    """For the calls that have one outline. Raises Indivisible."""

    def __init__(self, request: Request, call: Call, error: DifferentiationError) -> None:
        selected = Selected(request.wrt, *call)
        self.division = divide(selected, {*range(selected.count), *call.keywords}, error)
        self.request, self.slots, self.roles, self.bare = request, selected.slots, selected.roles, selected.bare
        hints = parameter_annotations(selected.function)
        self.hints = {name: hints[name] for name in self.division.points if name in hints}
        self.written: list[str] = []  # the variables whose values the tail is known to change
        self.compiles: bool | None = None

    def __call__(self, function: Any, arguments: Any, keywords: Any, settings: Any = None) -> Any:
        if self.compiles is False:
            return entry.call(self.request, function, arguments, keywords)
        if self.compiles is None:
            return self._with_hooks(Call(function, arguments, keywords))
        points, variables = self.in_python(Call(function, arguments, keywords))
        if (result := self.attempt(function, points, variables)) is not MISS:
            return result
        tail = self._tail(function, points, variables, [], self.division.variables)
        return entry.call(self._request_after(0), *tail)

    def head(self, call: Call) -> tuple[Call, list[Any]]:
        """With the points, which it is not given."""
        function, receiver = method_and_receiver(call.function)
        values: dict[Any, Any] = {**dict(enumerate((*receiver, *call.arguments))), **call.keywords}
        points, head = [values[slot] for slot in self.slots], _with_code(function, self.division.head)
        head.__defaults__, head.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        values |= dict.fromkeys(self.slots, ...)
        return Call(head, tuple(map(values.pop, range(len(receiver) + len(call.arguments)))), values), points

    def in_python(self, call: Call) -> tuple[list[Any], Variables]:
        head, points = self.head(call)
        before = self._contents(points)
        variables = head.function(*head.arguments, **head.keywords)
        if self._contents(points) != before:
            raise aliased_write(location_of(head.function))
        return points, variables

    def _with_hooks(self, call: Call) -> Any:
        originals = self.head(call)[1]
        before = self._contents(originals)

        def run(function: Any, arguments: Any, keywords: Mapping[str, Any]) -> Any:
            with suspended():
                head, points = self.head(Call(function, tuple(arguments), keywords))
            variables = callee(head.function)(*head.arguments, **head.keywords)
            is_real = not current.run.recording.is_replay
            with swapping.paused():
                is_possible = is_real and self._contents(originals) == before
                if is_possible and (result := self.attempt(function, originals, variables)) is not MISS:
                    raise _Finished(result)
                tail = self._tail(function, points, variables, [], self.division.variables)
            return callee(tail.function)(*tail.arguments)

        try:
            return entry.call(self.request, *call, run)
        except _Finished as finished:
            return finished.args[0]

    def attempt(self, function: Any, points: list[Any], variables: Variables, writes_back: bool = True) -> Any:
        """The operator's result from the compiled tail, or MISS."""
        if not self.compiles and serves_one_call(list(map(variables.get, self.division.made))):
            self.compiles = False
            return MISS
        try:
            while (result := self._attempt(function, points, variables, writes_back)) is None:
                pass
        except (MemoryError, Warning):
            raise
        except Exception as error:
            # An error that the tail itself raises depends on the numbers, and Python will raise it too.
            is_its_own = isinstance(error, ArithmeticError | ValueError | LookupError | AssertionError)
            self.compiles = self.compiles if is_its_own else False
            return MISS
        return result[0]

    def _attempt(self, function: Any, points: list[Any], variables: Variables, writes_back: bool) -> tuple[Any] | None:
        """None if it has found more that is written."""
        first, others = self.written, [name for name in self.division.live if name not in self.written]
        tail, count = self._tail(function, points, variables, first, others), len(first)
        originals, rest = tail.arguments[:count], tail.arguments[count:]
        versions = versions_of(self._request_after(count)._replace(writable=count), tail.function)
        if versions.count > _MOST_VERSIONS or (count and not _are_apart(originals, [tail.function, *rest])):
            raise WritesMore({-1})
        copies = [each.copy("K") if type(each) is np.ndarray else each.copy() for each in originals]
        try:
            result = versions.call(tail.function, (*copies, *rest), {})
        except WritesMore as error:
            if min(error.positions) < (start := count + len(points)):
                raise
            self.written = [*first, *(others[at - start] for at in sorted(error.positions))]
            return None
        for original, copy in zip(originals, copies, strict=True) if writes_back else ():
            original[... if type(original) is np.ndarray else slice(None)] = copy
        self.compiles = True
        return (result,)

    def _request_after(self, count: int) -> Request:
        return self.request._replace(wrt=count if self.bare else tuple(range(count, count + len(self.slots))))

    def _tail(self, function: Any, points: list[Any], variables: Variables, first: list[str], last: list[str]) -> Call:
        unbound = tuple(name for name in (*first, *last) if name not in variables)
        code = self.division.tail((*first, *self.division.points, *last), unbound)
        tail = _with_code(method_and_receiver(function)[0], code)
        tail.__annotations__ = self.hints
        return Call(tail, (*map(variables.get, first), *points, *map(variables.get, last)), {})

    def _contents(self, points: list[Any]) -> list[Any]:
        graphs = (Graph(point, role, enter_manifolds=True) for point, role in zip(points, self.roles, strict=True))
        leaves = (leaf for graph in graphs for leaf in graph.leaves)
        return [leaf.value.tobytes() if leaf.kind is Kind.ARRAY else leaf.value for leaf in leaves]


def _are_apart(written: tuple[Any, ...], others: list[Any]) -> bool:
    """Whether they are contiguous arrays and lists of numbers, to each of which the tail has only one path."""
    for each in written:
        is_array = type(each) is np.ndarray and each.flags.writeable and each.flags.forc and not each.dtype.hasobject
        if not is_array and not (type(each) is list and all(isinstance(item, float | int) for item in each)):
            return False
    return are_apart(written, Reach(Shadows(Tape()), others))


def _with_code(function: types.FunctionType, code: types.CodeType) -> types.FunctionType:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return types.FunctionType(code, function.__globals__, None, None, tuple(cells[name] for name in code.co_freevars))
