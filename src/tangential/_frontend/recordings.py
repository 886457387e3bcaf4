"""What a call's foreign code gave it, so that a rehearsal can have the same without running that code again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tangential._diagnostics import Location


class Unrecorded(Exception):
    """A rehearsal needs the result of foreign code that the real call did not run."""

    def __init__(self, description: str, location: Location | None) -> None:
        self.description, self.location = description, location


class Recording:
    """For each place in the source, what each of its calls returned or raised, and wrote to its arrays."""

    def __init__(self) -> None:
        self.calls: dict[str, list[tuple[Any, bool, dict[int, np.ndarray] | None]]] = defaultdict(list)

    def replay(self) -> Recording:
        return _Replay(self)

    def run(self, place: str, call: Callable[[], Any], writable: Any) -> Any:
        arrays = [(array, array.copy()) for array in _arrays_in(writable)] if writable else ()
        result, raised = None, True
        try:
            result, raised = call(), False
            return result
        except Exception as error:
            result = error
            raise
        finally:
            changes = {at: now.copy() for at, (now, before) in enumerate(arrays) if now.tobytes() != before.tobytes()}
            self.calls[place].append((result.copy() if type(result) is np.ndarray else result, raised, changes or None))

    def lacks(self, place: str) -> bool:
        return False


class _Replay(Recording):
    """A loop that takes more turns than it did starts on the same results again."""

    def __init__(self, recording: Recording) -> None:
        self.calls, self.taken = recording.calls, Counter[str]()

    def run(self, place: str, call: Callable[[], Any], writable: Any) -> Any:
        if self.lacks(place):
            return None
        result, raised, changes = self.calls[place][self.taken[place] % len(self.calls[place])]
        self.taken[place] += 1
        if changes:
            for position, array in enumerate(_arrays_in(writable)):
                array[...] = changes.get(position, array)
        if raised:
            raise result
        return result

    def lacks(self, place: str) -> bool:
        return place not in self.calls


def _arrays_in(value: Any) -> Iterator[np.ndarray]:
    if type(value) is np.ndarray and value.flags.writeable:
        yield value
    elif type(value) in (tuple, list, dict):
        for item in value.values() if type(value) is dict else value:
            yield from _arrays_in(item)
