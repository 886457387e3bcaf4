"""What to call in the place of a callable: itself with hooks, a leaf, a rule, or itself as foreign code."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._declarations import registry
from tangential._declarations.requests import Operator
from tangential._general.running import foreign, swapping, table
from tangential._general.running.modules import is_written_in_c, runs_as_it_is
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS, hook
from tangential._general.running.swapping import READY, SEEN, see
from tangential._general.state.caches import remembered
from tangential._general.state.journal import Journal
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, current, suspended
from tangential._general.state.shadows import is_inexact, plain
from tangential._source.origins import inner_function, is_generated, module_of, owner_of

_BOUND_IN_C = types.BuiltinMethodType, types.MethodWrapperType
_UNBOUND_IN_C = types.MethodDescriptorType, types.WrapperDescriptorType
_LASTING = {type, np.ufunc, type(np.sum), types.BuiltinFunctionType, types.FunctionType}
_ORDERINGS = "__lt__", "__le__", "__gt__", "__ge__"
_HOLDERS = object, BaseException, types.SimpleNamespace
hook(suspended)


@hook
def seen(value: Any) -> Any:
    if type(value) not in SEEN and current.run is not None:
        see(type(value))
    if isinstance(value, type) and current.run is not None:
        see(value)
    return value


def member_of(cls: type, name: str) -> Any:
    """As the interpreter finds a special method."""
    return None if (owner := owner_of(cls, name)) is None else vars(owner)[name]


def special(value: Any, name: str) -> Any:
    """The special method, bound and ready to call, or None."""
    if (member := member_of(type(seen(value)), name)) is None:
        return None
    return callee(member.__get__(value, type(value)) if hasattr(type(member), "__get__") else member)


def is_hooked(value: Any, name: str) -> bool:
    """Whether Python will run the special method with hooks."""
    member = member_of(type(seen(value)), name)
    return type(member) is types.FunctionType and (member in READY or swapping.is_forwarded(member))


class Unbound:
    """A C method as a function of its receiver. On any other array it is the method of the same name."""

    def __init__(self, method: Any) -> None:
        self.method, self.__name__ = method, method.__name__

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        method = self.method if receiver is self.method.__self__ else getattr(np.asarray(receiver), self.__name__)
        return method(*arguments, **keywords)


def unknown(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """What a handler falls back on."""
    if type(function) is Unbound:
        function, arguments = function.method, arguments[1:]
    return foreign.call(run, function, *arguments, **keywords)


@hook
def callee(function: Any) -> Any:
    kind = type(function)
    if (kind is types.FunctionType and function in READY) or (run := current.run) is None:
        return function
    if found := run.callees.get(id(function)):
        return found[0]
    if registry.version and swapping.is_declared(function):
        return function if kind is types.FunctionType and swapping.is_forwarded(function) else with_body(function)
    if kind is types.MethodType:
        return _of_method(run, function)
    if kind in _BOUND_IN_C and not isinstance(function.__self__, types.ModuleType | None):
        return _of_c_method(run, function)
    chosen = _without_rules(run, function)
    if kind in _LASTING:
        run.callees[id(function)] = chosen, function
    return chosen


@hook
def with_body(function: Any, body: Any = None) -> Any:
    """`body` has the function's own code, where that has been swapped for code that leads here."""
    run, body = current.run, function if body is None else body
    if swapping.is_declared(function):
        return functools.partial(HOOKS.call_declared, run, function, body, functools.partial(_without_rules, run, body))
    if is_generated(body) and body.__name__ in _ORDERINGS:
        return functools.partial(_order_fields, body)
    return functools.partial(foreign.call, run, body)


def resumed(run: Run, function: Callable[..., Any]) -> Callable[..., Any]:
    """A callback for code that runs suspended. Hooks are on inside it."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        outer, current.run = current.run, run
        try:
            return function(*arguments, **keywords)
        finally:
            current.run = outer

    return call


def aside(run: Run, compute: Callable[[], Any]) -> Any:
    """For an evaluation that Python would not make. Its writes are undone."""
    outer, run.journal = run.journal, Journal()
    for each in run.variables.values():
        run.journal.note(each)
    try:
        return compute()
    finally:
        with suspended():
            written = [(array, plain(array).tobytes()) for array in run.journal.arrays() if is_inexact(array)]
            run.journal.undo()
            run.journal = outer
            message = "the result depends on an array that a solver's callback has written to"
            for array in (array for array, numbers in written if plain(array).tobytes() != numbers):
                run.shadows.poison(array, refusal("solver-derivative", message, "compute it again from the solution"))


def _handled(run: Run, handler: table.Handler, function: Any) -> Any:
    return function if handler is table.passes else functools.partial(handler, run, function)


def _without_rules(run: Run, function: Any) -> Any:
    kind = type(function)
    if handler := table.handler_of(function):
        return _handled(run, handler, function)
    if kind is Unbound:
        return functools.partial(unknown, run, function)
    if kind is types.FunctionType:
        if hooked := swapping.with_hooks(function):
            return hooked
    elif kind in _UNBOUND_IN_C:
        return lambda receiver, /, *rest, **named: callee(function.__get__(receiver, type(receiver)))(*rest, **named)
    elif kind is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    elif isinstance(function, Operator):
        return functools.partial(HOOKS.call_operator, run, function)
    elif inner_function(function) is not None:
        return functools.partial(_past_cache, run, function)
    elif is_hooked(function, "__call__"):
        return seen(function)
    elif type(member := member_of(kind, "__call__")) is types.FunctionType and table.handler_of(member):
        return types.MethodType(callee(member), function)
    elif isinstance(function, type):
        return _of_class(run, function)
    elif handler := table.handler_of_method(kind, "__call__"):
        return _handled(run, handler, function)
    return functools.partial(foreign.call, run, function) if callable(function) else function


def _order_fields(method: Any, left: Any, right: Any) -> Any:
    """As foreign code, it would search all that a dataclass leads to, for each comparison in a heap."""
    if type(left) is not type(right):
        return NotImplemented
    owner: Any = owner_of(type(left), method.__name__)
    for name in (field.name for field in dataclasses.fields(owner) if field.compare):
        first, second = (callee(getattr)(each, name) for each in (left, right))
        if first is not second and not HOOKS.truth(HOOKS.eq(first, second)):
            return getattr(HOOKS, method.__name__.strip("_"))(first, second)
    return method.__name__ in ("__le__", "__ge__")


def _of_method(run: Run, method: types.MethodType) -> Any:
    function, receiver = method.__func__, seen(method.__self__)
    inner = callee(function)
    if type(inner) is functools.partial and inner.func is foreign.call:
        return _of_c_method(run, method) if _is_cython(function) else functools.partial(foreign.call, run, method)
    return method if inner is function else types.MethodType(inner, receiver)


@remembered
def _definer(cls: type, name: str) -> type:
    """The first class that has it in C. Cython also gives its functions to ordinary classes."""
    owners = (owner for owner in cls.__mro__ if name in vars(owner))
    return next((owner for owner in owners if is_written_in_c(owner) or _is_cython(vars(owner)[name])), cls)


def _is_cython(function: Any) -> bool:
    return "cython" in type(function).__name__


def _of_c_method(run: Run, method: Any) -> Any:
    receiver, name = method.__self__, method.__name__
    is_of_class = isinstance(receiver, type)
    if is_of_class and (handler := table.handler_of(method) or table.handler_of_method(receiver, f"class.{name}")):
        return _handled(run, handler, method)
    if name == "__next__":
        return functools.partial(callee(next), receiver)
    descriptor = vars(owner := _definer(type(seen(receiver)), name)).get(name)
    if registry.version and descriptor is not None and swapping.is_declared(descriptor):
        return functools.partial(with_body(descriptor, Unbound(method)), receiver)
    if (handler := table.handler_of(descriptor) or table.handler_of_method(owner, name)) is None:
        return functools.partial(foreign.call, run, method)
    return method if handler is table.passes else functools.partial(handler, run, Unbound(method), receiver)


def _past_cache(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Equal numbers may have different derivatives, so a cache serves only constants. So does Numba's code."""
    inner = inner_function(function)
    is_cache = inner is getattr(function, "__wrapped__", None) and hasattr(function, "cache_info")
    if Reach(run.shadows, [inner, *arguments, *keywords.values()]).is_active:
        if not is_cache:
            return callee(inner)(*arguments, **keywords)
        # The run has a cache of its own, in which numbers are equal only if their nodes are.
        given = (*arguments, *keywords.items())
        nodes = tuple(filter(run.shadows.scalars.__contains__, Reach(run.shadows, given).objects))
        key: Any = function, given, nodes
        key += (tuple(map(type, (*arguments, *keywords.values()))),) * function.cache_parameters()["typed"]
        if key not in run.memos:
            run.memos[key] = callee(inner)(*arguments, **keywords)
        return run.memos[key]
    with suspended():
        return function(*arguments, **keywords) if is_cache else foreign.call(run, function, *arguments, **keywords)


@table.method(type(functools.cache(print)), "cache_clear")
def _clear_cache(run: Run, clear: Any, function: Any, /) -> None:
    run.memos = {key: each for key, each in run.memos.items() if type(key) is not tuple or key[0] is not function}
    clear(function)


def _of_class(run: Run, cls: type) -> Any:
    see(cls)
    is_plain = all(_is_plain(cls, name) for name in ("__new__", "__init__")) and not runs_as_it_is(str(cls.__module__))
    # A `__new__` that is written in Python may give an instance of a class that has not been seen.
    new = member_of(cls, "__new__")
    is_plain &= type(new) is not staticmethod or module_of(new.__func__).startswith("namedtuple_")
    if is_plain or issubclass(cls, BaseException) or cls in _HOLDERS:
        return cls
    if is_written_in_c(cls) or runs_as_it_is(str(cls.__module__)):
        handler = table.handler_of_method(cls, "class.__call__")
        return _handled(run, handler or foreign.call, cls)
    return functools.partial(construct, run, None, cls)


def _is_plain(cls: type, name: str) -> bool:
    member = member_of(cls, name)
    function = getattr(member, "__func__", member)
    is_hooked_python = type(function) is types.FunctionType and (function in READY or swapping.is_forwarded(function))
    return is_hooked_python or owner_of(cls, name) in _HOLDERS


@table.method(type, "__call__")
def construct(run: Run, _: Any, cls: Any, /, *arguments: Any, **keywords: Any) -> Any:
    maker = seen(cls)
    while type(cls.__new__) is types.BuiltinMethodType and not is_written_in_c(maker):
        maker = maker.__base__  # among several bases in C, this is the one that Python asks
    instance = callee(maker.__new__)(cls, *arguments, **keywords)
    if isinstance(instance, cls) and owner_of(type(instance), "__init__") is not object:
        special(instance, "__init__")(*arguments, **keywords)
    return instance
