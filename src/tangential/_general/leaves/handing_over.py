"""The rest of a loop as one step on the tape, which the compiler carries out.

The loop gets copies of what it changes, and has no other effects. So if anything goes wrong, Python runs it instead.
"""

from __future__ import annotations

import copy
import functools
import gc
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tangential._declarations.requests import Request, Tier, WritesMore
from tangential._general.leaves.charts import Chart
from tangential._general.running import swapping, trials
from tangential._general.running.outlining import Part
from tangential._general.running.reach import Reach, are_apart
from tangential._general.state.places import Loss, Place
from tangential._general.state.run import Run
from tangential._general.state.shadows import is_inexact, renewed, root_of
from tangential._protocols.structs import is_struct
from tangential._runtime.linear_maps import LinearMap, Trusted
from tangential._runtime.specializations import outline, versions_of

_UNCHANGING = int, float, complex, str, range, np.generic, types.NoneType


class _Unsuitable(Exception):
    pass


def _slots(value: Any) -> Any:
    """The list or dict that holds a container's items, or None."""
    if type(value) in (list, dict):
        return value
    return getattr(value, "__dict__", None) if is_struct(type(value)) and not hasattr(value, "__slots__") else None


def _empty_like(container: Any) -> Any:
    """It refers to none of the items, whose references are counted."""
    if type(container) is list:
        return [None] * len(container)
    return {} if type(container) is dict else object.__new__(type(container))


def _keys(slots: Any) -> Any:
    return list(slots) if type(slots) is dict else range(len(slots))


def _is_same(new: Any, old: Any) -> bool:
    if (slots := _slots(old)) is None:
        return bool(np.array_equal(new, old))
    return _keys(slots) == _keys(_slots(new)) and all(_is_same(_slots(new)[key], slots[key]) for key in _keys(slots))


def _is_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and not hasattr(value, "__dict__") and not hasattr(value, "n_fields")


def _containers(value: Any) -> Iterator[Any]:
    """All that is in it but numbers, strings and arrays."""
    pending, seen = [value], set()
    for each in pending:
        if isinstance(each, (*_UNCHANGING, np.ndarray)) or id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        if _is_tuple(each) or type(slots := _slots(each)) is list:
            pending += each
        elif slots is not None:
            pending += slots.values()


def _closed_parts(parts: list[Any]) -> Iterator[Any]:
    """Those in which an original cannot be put in the place of a copy."""
    for each in parts:
        if type(slots := _slots(each)) is dict:
            yield from (key for key in slots if not isinstance(key, _UNCHANGING))
        elif slots is None and not _is_tuple(each):
            yield each


def _likeness(container: Any) -> tuple[Any, ...]:
    """What a copy has in common with it."""
    slots = _slots(container)
    items = (slots[key] for key in _keys(slots))
    return type(container), *(each if isinstance(each, float | int | str) else type(each) for each in items)


class _Copies:
    def __init__(self) -> None:
        self.replacements: dict[int, Any] = {}  # for what compiled code has made
        self.holders: dict[int, int] = {}  # how many references each original has, or more for a view
        self.of_original: dict[int, Any] = {}
        self.pairs: dict[int, tuple[Any, Any]] = {}  # each copy and its original, by the first

    def make(self, value: Any) -> Any:
        if isinstance(value, _UNCHANGING):
            return renewed(value) if is_inexact(value) else value
        if type(value) is tuple:
            return tuple(map(self.make, value))
        if id(value) not in self.of_original:
            self.holders[id(value)] = sys.getrefcount(value) + (getattr(value, "base", None) is not None)
            is_array = type(value) is np.ndarray and not value.dtype.hasobject and value.flags.writeable
            is_array = is_array and value.flags.forc  # whether reshaping gives a view depends on the layout
            if not is_array and _slots(value) is None:
                raise _Unsuitable
            new = copy.copy(value) if is_array else _empty_like(value)
            self.of_original[id(value)], self.pairs[id(new)] = new, (new, value)
            for key in () if is_array else _keys(_slots(value)):
                _slots(new)[key] = self.make(_slots(value)[key])
        return self.of_original[id(value)]

    def follow(self, returned: tuple[Any, ...], given: tuple[Any, ...]) -> None:
        """From now on, what was returned stands for the copy that was given. One that was dropped is forgotten."""
        pairs, pending = {}, [(returned, given)]
        for new, old in pending:
            if id(new) in pairs:
                continue
            if id(old) in self.pairs:
                pairs[id(new)] = new, self.pairs.pop(id(old))[1]
            if type(new) is tuple or (slots := _slots(new)) is not None:
                these, those = (new, old) if type(new) is tuple else (slots, _slots(old))
                pending += [(these[key], those[key]) for key in _keys(these) if not isinstance(these[key], _UNCHANGING)]
        # A write may have changed only its derivative, as in `u *= 1.0`.
        for dropped, original in self.pairs.values():
            if self.holders[id(original)] > _least_holders() or not _is_same(dropped, original):
                raise _Unsuitable
        self.pairs = pairs

    def with_originals(self, value: Any, visited: set[int]) -> Any:
        """Puts them in the place of their copies, within the value."""
        if _is_tuple(value):
            items = [self.with_originals(item, visited) for item in value]
            return value if all(map(operator.is_, items, value)) else tuple.__new__(type(value), items)
        if id(value) not in visited and (slots := _slots(value)) is not None:
            visited.add(id(value))
            for key in _keys(slots):
                slots[key] = self.with_originals(slots[key], visited)
        return self.final(value)

    def final(self, value: Any) -> Any:
        return self.pairs[id(value)][1] if id(value) in self.pairs else self.replacements.get(id(value), value)


@functools.cache
def _least_holders() -> int:
    """The count for what only its container refers to."""
    copies, alone = _Copies(), [np.zeros(0)]
    copies.make(alone)
    return copies.holders[id(alone[0])]


def hand_over(run: Run, part: Part, space: Any, variables: dict[str, Any], rests: list[Any], sources: Any) -> Any:
    """The loop's outputs, or None."""
    values = {name: variables[name] for name in part.inputs if name in variables}
    with swapping.paused():
        key = *values, *map(outline, (*values.values(), *rests))
        if key in part.refusals or "raise" in np.geterr().values():
            return None
        try:
            while True:
                try:
                    return _Handing(run, part, space, values, rests, sources).outputs()
                except WritesMore as error:
                    names = sorted(values, key=lambda name: name not in part.written)
                    if not (more := {name for at, name in enumerate(names) if at in error.positions} - part.written):
                        raise
                    part.written |= more
                gc.collect()  # what is left of that trace refers to the values, and would be counted as a holder
        except _Unsuitable:
            return None
        except Exception as error:
            # An error that the loop itself raises depends on the numbers, and Python will raise it too.
            if not isinstance(error, ArithmeticError | ValueError | LookupError | AssertionError):
                part.refusals.add(key)
            return None


class _Handing:
    def __init__(
        self, run: Run, part: Part, space: Any, values: dict[str, Any], rests: list[Any], sources: Any
    ) -> None:
        names = tuple(sorted(values, key=lambda name: name not in part.written))
        self.run, self.part, self.count = run, part, len(part.written & set(names))
        self.function = types.FunctionType(part.code(names, self.count, len(rests)), space)
        self.given, self.place = [*map(values.get, names), *rests], Place.here()
        self.wrt = tuple(at for at, value in enumerate(self.given) if _is_active(run, value))
        self.copies, self.earlier = _Copies(), [values.get(name) for name in part.outputs]
        self.arguments = [*map(self.copies.make, self.given[: self.count]), *self.given[self.count :]]
        self.inputs = Chart(tuple(self.given[at] for at in self.wrt))
        self.read = Reach(run.shadows, [self.function, *self.given[self.count :], *sources])
        hidden = Reach(run.shadows, [self.function, self.inputs.rebuilt(lambda _: None)])
        if not self.wrt or not self.inputs.is_flat or hidden.is_active or self._has_aliases():
            raise _Unsuitable

    def _has_aliases(self) -> bool:
        written = [original for _, original in self.copies.pairs.values()]
        # Only hooks know that the copies of a differentiated object are one.
        origins, found = self.run.origins, self.read.objects.keys() | map(id, written)
        owners = [id(origins[each]) for each in found & origins.keys()]
        return len(set(owners)) < len(owners) or not are_apart(written, self.read)

    def _call(self, kind: str, arguments: list[Any]) -> Any:
        request = Request(kind, self.wrt, tier=Tier.PART, writable=self.count, try_call=trials.try_call)
        return versions_of(request, self.function).call(self.function, tuple(arguments), {})

    def outputs(self) -> tuple[Any, ...]:
        run, inputs, place = self.run, self.inputs, self.place
        port, differential = inputs.port(run), None
        if run.goes_forward:  # now, since what the loop reads may change
            arguments = [*map(_Copies().make, self.given[: self.count]), *self.given[self.count :]]
            differential = self._call("value_with_differential", arguments)[1]
        results, pull_back = self._call("value_with_pullback", self.arguments)
        outputs, copied_roots = Chart(results), set(self.copies.pairs)
        self.copies.follow(results[len(self.part.outputs) :], tuple(self.arguments[: self.count]))
        self._require_nothing_hidden(results, outputs, copied_roots | self.copies.pairs.keys())
        # A derivative that has been mended may differ from that of an input which the loop has only passed on.
        read = {id(_holder(each)) for each in self.read.objects.values()}
        is_passed_on = any(id(_holder(leaf.value)) in read for leaf in outputs.leaves)
        if not outputs.is_flat or (type(pull_back) is not LinearMap and is_passed_on):
            raise _Unsuitable
        self._own_new_arrays(results, outputs, copied_roots)

        def push(tangent: np.ndarray) -> np.ndarray:
            if differential is None:
                raise Loss("forward-hook", "this loop was compiled for reverse mode", "", place).error()
            return outputs.vector(outputs.parts_of(differential(*map(Trusted, inputs.tangent(tangent)))))

        def pull(tangent: np.ndarray) -> list[np.ndarray]:
            return [inputs.vector(inputs.parts_of(pull_back(Trusted(outputs.tangent(tangent)))))]

        run.calls["compiled", f"the loop at {self.part.filename}:{self.part.loop.lineno}"] += 1
        self._write_back(outputs, run.tape.record(np.empty(outputs.size), [port], push, pull))
        return self.copies.with_originals(results, set())[: len(self.part.outputs)]  # type: ignore[no-any-return]

    def _require_nothing_hidden(self, results: Any, outputs: Chart, copies: set[int]) -> None:
        """A bound method, a closure or a key would keep its copy, or a number that has no node."""
        new = [each for each in _containers(results) if id(each) not in self.read.objects]
        closed = [each for each in _closed_parts(new) if id(each) not in self.read.objects]
        held = Reach(self.run.shadows, closed).objects
        known = self.read.objects.keys() | {id(x.value) for x in outputs.leaves if not isinstance(x.value, np.ndarray)}
        if not copies.isdisjoint(held) or any(is_inexact(held[each]) for each in held.keys() - known):
            raise TypeError("the loop leaves something that cannot be taken back")
        # Compiled code works on a copy of what it differentiates, and would give that back.
        if made := {_likeness(each) for each in new if id(each) not in copies and _slots(each) is not None}:
            only_read = _containers([self.given[at] for at in self.wrt if at >= self.count])
            if any(_likeness(each) in made for each in only_read if _slots(each) is not None):
                raise TypeError("the loop may leave a copy of what it has read")

    def _own_new_arrays(self, results: Any, outputs: Chart, copied_roots: set[int]) -> None:
        """Compiled code returns a separate array for each name of one buffer. Each buffer gets one of NumPy's own."""
        known, found = {id(root_of(each)) for each in self.read.arrays}, list[tuple[np.ndarray, np.ndarray]]()
        for array in (leaf.value for leaf in outputs.leaves if isinstance(leaf.value, np.ndarray)):
            if id(array) in self.copies.pairs or id(root_of(array)) in known:
                continue
            others = [pair for pair in found if np.may_share_memory(pair[0], array)]
            is_view = any(other.__array_interface__ != array.__array_interface__ for other, _ in others)
            if is_view or not array.flags.forc or id(root_of(array)) in copied_roots:
                raise _Unsuitable
            # It is laid out for speed, so it takes the order that its variable had in Python.
            like = next((old for new, old in zip(results, self.earlier) if new is array), None)
            is_fortran = isinstance(like, np.ndarray) and like.ndim == array.ndim and like.flags.fnc
            found += [(array, array.copy("F" if is_fortran else "K"))] * (not others)
            self.copies.replacements[id(array)] = (others or found)[-1][1]

    def _write_back(self, outputs: Chart, port: Any) -> None:
        run, pairs, visited = self.run, self.copies.pairs, set[int]()
        unchanged = {id(root_of(each)) for each in self.read.arrays}
        for leaf, nodes in zip(outputs.leaves, outputs.ports_in(port), strict=True):
            value = self.copies.final(leaf.value)
            if (
                id(root_of(value)) not in unchanged
                if isinstance(value, np.ndarray)
                else not run.shadows.is_active(value)
            ):
                run.shadows.attach(value, nodes)
        for new, original in pairs.values():
            run.journal.note(original if _slots(original) is None else _slots(original))
            if isinstance(original, np.ndarray):
                original[...] = new
                continue
            self.copies.with_originals(new, visited)
            (slots := _slots(original)).clear()
            (slots.update if type(slots) is dict else slots.extend)(_slots(new))


def _holder(value: Any) -> Any:
    return root_of(value) if isinstance(value, np.ndarray) else value


def _is_active(run: Run, value: Any) -> bool:
    if (reach := Reach(run.shadows, [value])).loss:
        raise _Unsuitable
    return reach.is_active
