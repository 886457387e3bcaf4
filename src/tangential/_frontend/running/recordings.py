"""What a call's foreign code gave it, so that a rehearsal can have the same without running that code again."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tangential._diagnostics import Location

_MANY_DRAWS = 4096


class Unrecorded(Exception):
    """A rehearsal needs the result of foreign code that the real call did not run."""

    def __init__(self, location: Location | None) -> None:
        self.location = location


class _Batch(NamedTuple):
    values: np.ndarray


class _Redraw(NamedTuple):
    """Many numbers, which take less room as the state that they were drawn from."""

    call: partial[Any]
    source: Any
    rewind: Callable[[], None]

    def again(self) -> Any:
        wind_on = _rewinder(self.source)
        try:
            self.rewind()
            return self.call()
        finally:
            wind_on()


class _Record(NamedTuple):
    result: Any
    raised: bool = False
    changes: dict[int, np.ndarray] | None = None
    numbers: tuple[float, ...] = ()  # among the arguments, if the result is made of floats

    def answers(self, numbers: tuple[float, ...]) -> bool:
        """They may have moved a little with the point."""
        return not any(abs(old - new) > 0.05 * (0.1 + abs(old)) for old, new in zip(self.numbers, numbers))


class Recording:
    """For each place in the source, what each of its calls returned or raised, and wrote to its arrays."""

    def __init__(self, keeps_draws: bool = True) -> None:
        """Draws may be left out if it is only to be `resumed`, since their generators can be wound back instead."""
        self.calls: dict[str, list[_Record]] = defaultdict(list)
        self.has_draws, self.keeps_draws = False, keeps_draws
        self.taken = Counter[str]()  # how many calls this attempt has made at each place
        self._sources: dict[Any, Callable[[], None]] = {}
        self._winds: dict[tuple[str, int], list[Callable[[], None]]] = {}  # to where a call left the generators
        self._take_log: Callable[[], list[tuple[str, np.ndarray]]] = list
        self._has_batches = False

    def follows(self, place: str, take_log: Callable[[], list[tuple[str, np.ndarray]]]) -> bool:
        """Whether native code may make the next draws at this place by itself. They will be found in its log."""
        self._read_log()
        if self.keeps_draws:
            self._take_log = take_log
        return self.taken[place] >= len(self.calls.get(place, ()))

    def _read_log(self) -> None:
        """A batch of draws stays one record until it is needed."""
        for place, values in self._take_log():
            self.calls[place].append(_Record(_Batch(values)))
            self.taken[place] += 1
            self._has_batches = True

    def _spread_batches(self) -> None:
        self._read_log()
        for records in self.calls.values() if self._has_batches else ():
            records[:] = [
                each
                for record in records
                for each in (
                    map(_Record, record.result.values.tolist()) if type(record.result) is _Batch else (record,)
                )
            ]
        self._has_batches = False

    def resumed(self) -> Recording:
        """For another attempt at the same call, which runs only the foreign code that has not yet been run."""
        self._spread_batches()
        self.taken.clear()
        for rewind in self._sources.values():
            rewind()
        return self

    @contextmanager
    def replay(self) -> Iterator[Recording]:
        self._spread_batches()
        with ExitStack() as rewinds:
            yield _Replay(self, rewinds)

    def run(self, place: str, call: partial[Any], writable: Any) -> Any:
        self._read_log()
        if not (self.keeps_draws and self.has_draws) and (source := _source_of(call)) is not None:
            self.has_draws = True
            if not self.keeps_draws:
                if source not in self._sources:
                    self._sources[source] = _rewinder(source)
                return call()
        self.taken[place] = position = self.taken[place] + 1
        if position <= len(self.calls[place]):
            for wind in self._winds.get((place, position), ()):
                wind()
            return _repeated(self.calls[place][position - 1], writable)
        if (redraw := self._as_redraw(place, call)) is not None:
            self.calls[place].append(_Record(redraw))
            return call()
        arrays = [(array, array.copy()) for array in _arrays_in(writable)] if writable else ()
        result, raised = None, True
        try:
            result, raised = call(), False
            return result
        except Exception as error:
            result = error
            raise
        finally:
            changes = arrays and {
                at: now.copy() for at, (now, before) in enumerate(arrays) if now.tobytes() != before.tobytes()
            }
            kept = result.copy() if type(result) is np.ndarray else result
            is_function = isinstance(result, float | np.floating | np.ndarray) and _source_of(call) is None
            self.calls[place].append(_Record(kept, raised, changes or None, _numbers_in(call) if is_function else ()))
            if self._sources:
                self._winds[place, position] = list(map(_rewinder, self._sources))

    def _as_redraw(self, place: str, call: partial[Any]) -> _Redraw | None:
        """If this place has drawn many before, from arguments that cannot change."""
        latest = self.calls[place][-1].result if self.calls[place] else None
        is_large = type(latest) is _Redraw or (type(latest) is np.ndarray and latest.size >= _MANY_DRAWS)
        if not is_large or self._sources or (source := _source_of(call)) is None:
            return None
        is_plain = all(each is source or _is_constant(each) for each in (*call.args, *call.keywords.values()))
        return _Redraw(call, source, _rewinder(source)) if is_plain else None

    def lacks(self, place: str) -> bool:
        return False


class _Replay(Recording):
    """A loop that takes more turns than it did gets new draws, which are undone, or else the same results again."""

    def __init__(self, recording: Recording, rewinds: ExitStack) -> None:
        self.calls, self.has_draws, self.rewinds = recording.calls, recording.has_draws, rewinds
        self.taken, self.drawn = Counter[str](), set[int]()

    def run(self, place: str, call: partial[Any], writable: Any) -> Any:
        # A draw at a new place would have come before the recorded ones, and changed them.
        may_draw = not self.has_draws if self.lacks(place) else self.taken[place] >= len(self.calls[place])
        if may_draw and (source := _source_of(call)) is not None:
            if id(source) not in self.drawn:
                self.drawn.add(id(source))
                self.rewinds.callback(_rewinder(source))
            return call()
        if self.lacks(place):
            return None
        # A guard may have skipped a call in the real run, which this one makes.
        records, numbers = self.calls[place], _numbers_in(call)
        for position in range(self.taken[place], self.taken[place] + len(records)):
            if (record := records[position % len(records)]).answers(numbers):
                self.taken[place] = position + 1
                return _repeated(record, writable)
        self.calls = {other: records for other, records in self.calls.items() if other != place}
        return None

    def follows(self, place: str, take_log: Any) -> bool:
        return False

    def lacks(self, place: str) -> bool:
        return place not in self.calls


def _numbers_in(call: partial[Any]) -> tuple[float, ...]:
    return tuple([float(each) for each in call.args if isinstance(each, float | np.integer) or type(each) is int])


def _repeated(record: _Record, writable: Any) -> Any:
    result, raised, changes, _ = record
    for position, array in enumerate(_arrays_in(writable)) if changes else ():
        array[...] = changes.get(position, array)  # type: ignore[union-attr]
    if raised:
        raise result
    if type(result) is _Redraw:
        return result.again()
    return result.copy() if type(result) is np.ndarray else result


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else isinstance(value, int | float | str | None)


def _source_of(call: partial[Any]) -> Any:
    """The generator whose method this is, or that the library draws from."""
    module = str(getattr(call.func, "__module__", ""))
    source = call.args[0] if module.startswith("tangential.") and call.args else getattr(call.func, "__self__", None)
    if source is None and module == "tangential._library.numpy.generators":
        source = np.random.random.__self__  # type: ignore[attr-defined]
    if source is None:
        return None
    is_source = isinstance(source, (np.random.Generator, np.random.RandomState)) or type(source) is random.Random
    return source if is_source else None


def _rewinder(source: Any) -> Callable[[], None]:
    if isinstance(source, np.random.Generator):
        return partial(setattr, source.bit_generator, "state", source.bit_generator.state)
    if isinstance(source, random.Random):
        return partial(source.setstate, source.getstate())
    return partial(source.set_state, source.get_state(legacy=False))


def _arrays_in(value: Any) -> Iterator[np.ndarray]:
    if type(value) is np.ndarray and value.flags.writeable:
        yield value
    elif type(value) in (tuple, list, dict):
        for item in value.values() if type(value) is dict else value:
            yield from _arrays_in(item)
