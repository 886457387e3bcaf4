"""Lets a rehearsal make and read pandas' tables and SciPy's sparse matrices again, if the function changes none.

Their records would answer a test such as `matrix.nnz == 0` as it came out at the call's own point.
"""

from __future__ import annotations

from typing import Any

from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import PythonCall, Trace
from tangential._frontend.values.layouts import parts_in
from tangential._frontend.values.stand_ins import Opaque


def is_tabular(value: Any) -> bool:
    return _is_of_their_libraries(value) and (hasattr(value.cls, "iloc") or hasattr(value.cls, "tocsr"))


def _is_of_their_libraries(value: Any) -> bool:
    cls = value.cls if isinstance(value, Opaque) else None
    return cls is not None and (is_sparse(cls) or cls.__module__.startswith("pandas"))


def _may_change_one(call: PythonCall) -> bool:
    attributes = call.operation.attributes
    is_harmless = attributes.handler.only_reads or attributes.by_chance or not attributes.recorded
    # An object of no known class may be one, or hold one, as `frame.loc` does.
    given = (each for each in parts_in(call.given) if isinstance(each, Opaque))
    has_one = any(x.cls is None or _is_of_their_libraries(x) for x in given)
    return has_one and (attributes.writes or not is_harmless)


def finish(trace: Trace) -> None:
    calls = trace.observed.python_calls
    reads = [call.operation for call in calls if call.operation.attributes.handler.only_reads]
    if reads and not any(map(_may_change_one, calls)):
        for operation in reads:
            operation.attributes.handler.place = ""
            operation.attributes = operation.attributes._replace(recorded=False)
