"""Running a library's function on made-up arguments, to learn the type of its result and whether it has effects.

The user's own code runs only with the general tier's hooks, which stop it before anything comes of it.
"""

from __future__ import annotations

import contextlib
import io
import random
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tangential._declarations.requests import HasEffects
from tangential._frontend.admission import examples
from tangential._frontend.foreign.sharing import Sharing
from tangential._frontend.running import handlers, snapshots
from tangential._frontend.running.guards import held_by
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Keywords
from tangential._source.origins import inner_function, is_library, module_of
from tangential._source.reach import reachable


@dataclass
class Trial:
    result: Any
    writes: bool
    is_view: bool
    draws: bool
    sharing: Sharing


def _position(state: Any) -> Any:
    return state[1].tobytes(), *state[2:]


@contextlib.contextmanager
def _harmless() -> Iterator[Callable[[], bool]]:
    """Gives a test of whether the global random generators have been used. They are put back."""
    states = np.random.get_state(), random.getstate()
    try:
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            yield lambda: _position(np.random.get_state()) != _position(states[0]) or random.getstate() != states[1]
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])


def try_on_examples(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Trial | None:
    """Raises HasEffects if the user's code would do what cannot be undone."""
    trace.observed.is_repeatable &= is_library(module_of(function))
    # BLAS and LAPACK take no notice of an array's being read-only.
    is_fortran = type(getattr(function, "example", function)).__name__ == "fortran"
    for style in range(examples.Inventor.STYLES):
        for writable in (False, True)[is_fortran:]:
            inventor = examples.Inventor(trace, style)
            try:
                callee, given, values = inventor.example((function, arguments, tuple(keywords.values())))
                for array in inventor.arrays:
                    array.flags.writeable = writable
                named = dict(zip(keywords, values, strict=True))
                sources, contents = [*inventor.arrays, *given, *values], list(map(np.ndarray.tobytes, inventor.arrays))
                before = held_by([*inventor.opaques, *(example for _, example in inventor.structures)])
                reached = reachable((callee, given, values))
                if trace.store.touched and any(_is_users(inner_function(each)) for each in reached):
                    raise HasEffects  # a cache would keep what it computed from the old values
                with _harmless() as has_drawn:
                    if any(map(_is_users, reached)):
                        result, is_view = trace.request.try_call(
                            callee, given, named, partial(handlers.is_view, sources)
                        )
                    else:
                        is_view = handlers.is_view(sources, result := callee(*given, **named))
                    writes = writable and (not is_fortran or is_view or any("overwrite" in key for key in keywords))
                    # Some other C code takes no notice either.
                    writes |= contents != list(map(np.ndarray.tobytes, inventor.arrays))
                    writes |= any(isinstance(named.get(key), np.ndarray) for key in ("out", "output"))
                    return Trial(result, writes, is_view, has_drawn(), Sharing(inventor, before, result))
            except HasEffects:
                raise
            except Exception:
                continue
    return None


def _is_users(value: Any) -> bool:
    return callable(value) and not isinstance(value, type) and not is_library(module_of(value))


def is_equal(left: Any, right: Any) -> bool:
    if isinstance(left, tuple | list):
        return len(left) == len(right) and all(map(is_equal, left, right))
    return snapshots.is_same(left, right) if isinstance(left, np.ndarray) else repr(left) == repr(right)
