"""Running the user's code so that nothing comes of it. Its writes are undone, and it stops before any other effect."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tangential._declarations.requests import HasEffects
from tangential._general.running import swapping
from tangential._general.running.calls import callee, resumed
from tangential._general.running.reach import Reach
from tangential._general.state.journal import Recording, Unrecorded
from tangential._general.state.run import Run, suspended
from tangential._source.origins import is_foreign, module_of


@contextlib.contextmanager
def harmless() -> Iterator[Run]:
    """A rehearsal of a run that had no effects. Raises HasEffects if it comes to one."""
    run = Run(Recording(Recording()))
    try:
        yield run
    except Unrecorded as error:
        raise HasEffects(error.place.location()) from None
    finally:
        run.journal.undo()


def try_call(function: Any, arguments: Any, keywords: Mapping[str, Any], look: Callable[[Any], Any]) -> Any:
    """A copy of the result, and what `look` makes of the result itself."""
    with harmless() as run:
        with swapping.running(run):
            if is_foreign(module_of(function)):
                result = _with_callbacks(run, function, dict(enumerate(arguments)) | dict(keywords), len(arguments))
            else:
                result = callee(function)(*arguments, **keywords)
        return copy.deepcopy(result), look(result)


def _with_callbacks(run: Run, function: Any, given: dict[Any, Any], count: int) -> Any:
    """A library's function runs as it is, and the functions that it is given have hooks."""
    others: list[Any] = [function]

    def with_hooks(value: Any, depth: int) -> Any:
        """A constraint lies in a dict in a list."""
        if callable(value):
            return value if isinstance(value, type) else resumed(run, callee(value))
        if type(value) is dict and depth and any(map(callable, value.values())):
            return {key: with_hooks(each, 0) for key, each in value.items()}
        if type(value) in (list, tuple) and depth > 1 and any(type(each) is dict for each in value):
            return type(value)(with_hooks(each, 1) for each in value)
        others.append(value)
        return value

    given = {key: with_hooks(value, 2) for key, value in given.items()}
    with suspended():
        if not Reach(run.shadows, others).is_pure:
            raise Unrecorded
        arguments = [given.pop(at) for at in range(count)]
        return function(*arguments, **given)
