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
    hooked = {key: resumed(run, callee(value)) for key, value in given.items() if callable(value)}
    with suspended():
        if not Reach(run.shadows, [function, *(given[key] for key in given.keys() - hooked)]).is_pure:
            raise Unrecorded
        given |= {key: value for key, value in hooked.items() if not isinstance(given[key], type)}
        arguments = [given.pop(at) for at in range(count)]
        return function(*arguments, **given)
