"""A compiled version as data, and making a Python function of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple

from tangential import _backend
from tangential._frontend.running.guards import MISS, PROBE
from tangential._runtime import cache
from tangential._runtime.tracebacks import Site

Run = Callable[[Any, tuple[Any, ...], Mapping[str, Any], Any], Any]

_backend.use_cache(cache.read, cache.write)


class Version(NamedTuple):
    code: CodeType  # defines `run`: see `_frontend/boundary/wrapper.py`
    namespace: dict[str, Any]  # its constants
    object_code: bytes
    sites: list[Site]
    facts: list[tuple[str, Any]]  # what it is specialized on


def link(version: Version, **names: Any) -> Run:
    """The function gets these names too."""
    executable, memory = _backend.load(version.object_code, version.sites), _backend.Memory()
    version.namespace.update(names, __name__=__name__, MISS=MISS, PROBE=PROBE, exchange=None, Memory=type(memory))
    version.namespace.update(fits=memory.fits, instance=memory.instance, unshared=memory.unshared)
    version.namespace.update(executable=executable, entry=executable.entry)
    exec(version.code, version.namespace)
    run: Run = version.namespace.pop("run")
    return run
