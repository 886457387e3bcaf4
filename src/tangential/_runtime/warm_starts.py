"""Taking a whole version, with its guards, from another process, so that nothing is traced.

The guards compare the user's functions, classes and constants by identity. This process finds its own by the
expressions that the guards use, or else by name, and takes the version only if they have the same description. The
guards then run as they always do. A version that refers to anything else is not saved.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import itertools
import marshal
import os
import pickle
import sys
import types
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tangential import _backend
from tangential._declarations.requests import Operator
from tangential._protocols import is_struct
from tangential._runtime import cache
from tangential._runtime.descriptions import Description, name_of, users_rules
from tangential._runtime.linking import Version
from tangential._source.origins import is_library

if TYPE_CHECKING:
    from tangential._runtime.specializations import Call

_LONGEST_OUTLINE, _LARGEST_STATIC = 256, 17


def key_for(options: object, call: Call) -> str:
    """This only tells entries apart, so that a call gets the version that it would have been compiled."""
    pending, words = [call.function, call.arguments, dict(call.keywords)], []
    for value in pending:
        word, parts = _outline(value)
        words.append((type(value).__qualname__, word))
        pending += parts[: _LONGEST_OUTLINE - len(pending)]
    settings = _backend.target_description(), os.environ.get("TANGENTIAL_OPTIMIZE"), sys.flags.optimize
    return f"version {settings} {options} {words}"


def _outline(value: Any) -> tuple[object, list[Any]]:
    if isinstance(value, types.FunctionType):
        code = value.__code__
        # A script is `__main__`, and also `__mp_main__` in the processes that it spawns.
        return (value.__module__, code.co_filename, code.co_qualname, code.co_firstlineno), []
    if isinstance(value, np.ndarray):
        return (value.dtype.char, [min(extent, _LARGEST_STATIC) for extent in value.shape]), []
    if isinstance(value, int):
        return max(-1, min(value, _LARGEST_STATIC)), []
    if isinstance(value, types.MethodType):
        return None, [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return None, [value.func, value.args, value.keywords]
    if isinstance(value, Operator):
        return value._request[:3], [value._function]
    if type(value) in (tuple, list, dict):
        parts = itertools.islice(value.values() if type(value) is dict else value, _LARGEST_STATIC)
        return min(len(value), _LARGEST_STATIC), list(parts)
    fields = is_struct(type(value)) and getattr(value, "__dict__", None)
    return name_of(value), [fields] if fields else []


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, described: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self.described, self.named = described, list[Any]()

    def persistent_load(self, reference: Any) -> Any:
        if isinstance(reference, int):
            return self.described[reference]
        name, _, path = reference.partition(" ")
        # To import a module of the user's might have effects.
        module = importlib.import_module(name) if is_library(name) else sys.modules[name]
        self.named.append(functools.reduce(getattr, path.split("."), module) if path else module)
        return self.named[-1]


class _Finder(dict[str, Any]):
    """The variables and constants of the guards. Each is worked out from its recipe when it is first needed."""

    def __init__(self, recipes: dict[str, Any], call: Call, described: list[Any]) -> None:
        super().__init__(call._asdict())
        self.recipes, self.described = recipes, described

    def __missing__(self, name: str) -> Any:
        recipe = self.recipes[name]
        self[name] = _Unpickler(recipe, self.described).load() if isinstance(recipe, bytes) else eval(recipe, {}, self)
        return self[name]


def results_of(evaluations: list[Any]) -> Iterator[Any]:
    for function, arguments, keywords in evaluations:
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                yield function(*arguments, **keywords)
        except Exception as error:
            yield error


def load(key: str, call: Call) -> Version | None:
    if (entry := cache.read(key)) is None:
        return None
    roots, recipes, digests, data, code, object_code = marshal.loads(entry)
    # The program may have changed in any way, so that what was saved no longer makes sense.
    with contextlib.suppress(Exception):
        description = Description(users_rules())
        finder = _Finder(recipes, call, description.objects)
        for root, is_outlined in roots:
            (description.add_outline if is_outlined else description.add)(eval(root, {}, finder))
        unpickler = _Unpickler(data, description.objects)
        namespace, sites, facts, evaluations = unpickler.load()
        description.add(*unpickler.named)
        if description.digest == digests[0] and Description(results_of(evaluations), True).digest == digests[1]:
            return Version(code, namespace, object_code, sites, facts)
    return None
