"""Formatted strings, which are tainted if they spell a differentiated value."""

from __future__ import annotations

from typing import Any

from tangential._general.running import foreign
from tangential._general.running.calls import is_hooked, unknown
from tangential._general.running.iteration import iterate
from tangential._general.running.rewriting import hook
from tangential._general.running.table import leaf, method
from tangential._general.state.run import Run, current
from tangential._source.origins import owner_of

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


@leaf(str, repr, ascii, format)
def _spell(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if arguments and _spells_itself(arguments[0], function) and not any(map(run.shadows.loss_of, arguments)):
        return function(*arguments, **keywords)
    return foreign.call(run, function, *arguments, **keywords)


def _spells_itself(value: Any, function: Any) -> bool:
    """Whether its text holds no float, or else is made by code that has hooks."""
    if type(value) in (str, int):
        return True
    order = ("__format__", "__str__", "__repr__")[{format: 0, str: 1}.get(function, 2) :]
    return is_hooked(value, next((name for name in order if owner_of(type(value), name) is not object), "__repr__"))


@method(str)
def _of_text(run: Run, function: Any, text: str, /, *arguments: Any, **keywords: Any) -> Any:
    if function.__name__ == "join" and len(arguments) == 1:
        arguments = (list(iterate(arguments[0])),)
    if run.shadows.taints or keywords or not all(type(each) in (str, int) for each in arguments):
        return unknown(run, function, text, *arguments, **keywords)
    return function(text, *arguments)


def _call(function: Any, *arguments: Any) -> Any:
    return function(*arguments) if (run := current.run) is None else _spell(run, function, *arguments)


@hook
def formatted(value: Any, conversion: int, specification: str) -> str:
    return _call(format, _call(_CONVERSIONS[conversion], value) if conversion in _CONVERSIONS else value, specification)


@hook
def joined(*parts: str) -> str:
    run = current.run
    return "".join(parts) if run is None or not run.shadows.taints else foreign.call(run, "".join, parts)
