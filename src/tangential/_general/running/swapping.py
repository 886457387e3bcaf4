"""Gives functions their rewritten code for the length of a run, and takes it back.

Python calls properties and special methods by itself, so a class has those swapped when it is first seen. A run holds
the compiler's lock, so the compiler never meets rewritten code. On other threads, hooks do nothing.
"""

from __future__ import annotations

import ast
import builtins
import dis
import functools
import inspect
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from tangential._declarations import registry
from tangential._declarations.storage import key_of
from tangential._general.running import rewriting
from tangential._general.running.modules import is_written_in_c, runs_as_it_is
from tangential._general.running.table import handler_of
from tangential._general.state.caches import remembered
from tangential._general.state.run import Run, current, suspended
from tangential._platform.files import is_standard
from tangential._runtime import specializations
from tangential._source.origins import inner_function, is_generated, is_library, module_of
from tangential._source.syntax_trees import SourceError, find_definition

READY: set[types.FunctionType] = set()  # those that can be called as they are
SEEN: set[type] = set()
ODD_PROPERTIES: set[str] = set()  # the names of those whose getters cannot be given hooks
_swapped: dict[types.FunctionType, tuple[types.CodeType, types.CodeType]] = {}
_TABLES: tuple[Any, ...] = _swapped, READY, SEEN
_ROOM_TO_RECURSE = 12_000
_ONLY_PASSING = ("RESUME", "NOP", "LOAD_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "STORE_FAST", "BUILD_TUPLE", "RETURN_")
_ONLY_CALLING = (
    "LOAD_GLOBAL",
    "PRECALL",
    "KW_NAMES",
    "CALL",
    "POP_TOP",
    "BUILD_MAP",
    "BUILD_CONST_KEY_MAP",
    "BUILD_LIST",
)
_ONLY_SPREADING = "DICT_MERGE", "LIST_EXTEND", "LIST_TO_TUPLE"


class _Rewritten(NamedTuple):
    code: types.CodeType | SourceError | None  # None if the original needs no hooks
    assigns_globals: bool = False
    assigns_cells: bool = False


_rewritten: dict[int, _Rewritten] = {}


def _rewrite(function: types.FunctionType) -> _Rewritten:
    code, limit = function.__code__, sys.getrecursionlimit()
    if all(each.opname.startswith(_ONLY_PASSING) for each in dis.get_instructions(code)) or _only_stores(function):
        return _Rewritten(None)
    try:
        sys.setrecursionlimit(max(limit, _ROOM_TO_RECURSE))
        definition = find_definition(code, function.__globals__)
        new = rewriting.rewritten(code, definition, not is_library(module_of(function)))
        if len(new.co_freevars) != len(code.co_freevars):
            raise SourceError(f"`{code.co_qualname}` cannot be compiled apart from its file", stale=False)
    except SourceError as error:
        return _Rewritten(error.with_traceback(None))
    except RecursionError:
        return _Rewritten(SourceError(f"`{code.co_qualname}` is nested too deeply to parse", stale=False))
    finally:
        sys.setrecursionlimit(limit)
    kinds = set(map(type, ast.walk(definition)))
    return _Rewritten(new, ast.Global in kinds, ast.Nonlocal in kinds)


def _only_stores(function: types.FunctionType) -> bool:
    """Whether it is the constructor that the standard library has written for a dataclass or a named tuple."""
    if function.__name__ == "__init__":
        return is_generated(function)
    return function.__name__ == "__new__" and module_of(function).startswith("namedtuple_")


def _found(function: types.FunctionType) -> _Rewritten:
    if (found := _rewritten.get(key := id(function.__code__))) is None:
        with suspended(), specializations.exclusively():
            found = _rewritten[key] = _rewrite(function)
        weakref.finalize(function.__code__, _rewritten.pop, key, None)
    return found


def is_declared(function: Any) -> bool:
    """Whether the user has given it a rule or a declaration."""
    rules = registry.rules.get(key := key_of(function), ())
    return any(not rule.builtin for rule in rules) or key in registry.declarations


def why_unhooked(function: Any) -> SourceError | None:
    is_tried = type(function) is types.FunctionType and (found := _rewritten.get(id(function.__code__))) is not None
    return found.code if is_tried and found and isinstance(found.code, SourceError) else None


def give_hooks(function: types.FunctionType) -> bool:
    """Whether it now runs with them."""
    if function in READY or rewriting.has_hooks(function.__code__):
        return True
    if runs_as_it_is(module_of(function)) or isinstance((found := _found(function)).code, SourceError):
        return False
    if found.code is not None and function not in _swapped:
        _swap(function, found.code)
    changed = [function.__globals__] * found.assigns_globals + list(function.__closure__ or ()) * found.assigns_cells
    for each in changed:
        current.run.journal.note(each)
        current.run.variables[id(each)] = each
    if not is_declared(function) and not handler_of(function):
        READY.add(function)
    return True


def with_hooks(function: types.FunctionType) -> types.FunctionType | None:
    """What to call for it. NumPy's and Python's own functions keep their code, since the leaves use them too."""
    if is_forwarded(function):
        return function
    is_shared = function.__closure__ is None and _is_shared(module_of(function))
    if is_shared and not rewriting.has_hooks(code := function.__code__) and (twin := _twin(function, code)):
        return twin
    return function if give_hooks(function) else _relaying(function)


def forget(function: Any) -> None:
    """It is about to get other code."""
    READY.discard(function)
    if codes := _swapped.pop(function, None):
        function.__code__ = codes[0]
    current.run.journal.note(function)
    current.run.callees.pop(id(function), None)


def _relaying(function: types.FunctionType) -> types.FunctionType | None:
    """A copy whose callees have hooks, of a wrapper with no source that only passes values to global functions."""
    instructions = [] if runs_as_it_is(module_of(function)) else list(dis.get_instructions(function))
    is_variadic = function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    allowed = _ONLY_PASSING + _ONLY_CALLING + _ONLY_SPREADING * bool(is_variadic)
    names = {each.opname for each in instructions}
    if (
        not names
        or ("CALL_FUNCTION_EX" in names and not is_variadic)
        or not all(name.startswith(allowed) for name in names)
    ):
        return None
    space = dict(function.__globals__)
    for each in instructions:
        if each.opname == "LOAD_GLOBAL" and each.arg & 1:  # type: ignore[operator]  # it is about to be called
            target = space.get(each.argval, getattr(builtins, each.argval, None))
            space[each.argval] = lambda *a, _target=target, **k: rewriting.HOOKS.callee(_target)(*a, **k)
    return _apart(function, space)


@functools.cache
def _is_shared(module: str) -> bool:
    return (module.partition(".")[0] == "numpy" or is_standard(module)) and not runs_as_it_is(module)


@remembered
def _twin(function: types.FunctionType, _: types.CodeType) -> types.FunctionType | None:
    if not isinstance((found := _found(function)).code, types.CodeType) or found.assigns_globals:
        return None
    twin = _apart(function)
    twin.__code__ = found.code
    return twin


def _swap(function: types.FunctionType, code: types.CodeType) -> None:
    _swapped[function], function.__code__ = (function.__code__, code), code


@remembered
def _wraps_functions(cls: type) -> bool:
    return hasattr(cls, "__get__") and cls not in (types.FunctionType, types.MemberDescriptorType)


def _has_own_code(function: Any) -> bool:
    return type(function) is types.FunctionType and not handler_of(function)


def _implicit_functions(owner: type) -> Iterator[Any]:
    for name, member in list(vars(owner).items()):
        is_special = name.startswith("__") and name.endswith("__")
        if is_special and not name.startswith("__annotate"):
            yield getattr(member, "__func__", member) if type(member) in (classmethod, staticmethod) else member
        if _wraps_functions(type(member)) and type(member) not in (classmethod, staticmethod):
            see(type(member))
            yield from (getattr(member, part, None) for part in ("fget", "fset", "fdel"))
            if type(member) is property and not _has_own_code(member.fget):
                ODD_PROPERTIES.add(name)
    yield from (field.default_factory for field in vars(owner).get("__dataclass_fields__", {}).values())


def see(cls: type) -> None:
    """Gives hooks to what Python may call on an instance."""
    if cls in SEEN:
        return
    SEEN.add(cls)
    for base in (*cls.__mro__[1:], type(cls)):
        see(base)
    if is_written_in_c(cls):
        return
    for function in _implicit_functions(cls):
        function = inner_function(function) or function
        if type(function) is not types.FunctionType or function in _swapped or runs_as_it_is(module_of(function)):
            continue
        if function.__name__ == "__getattribute__" and (twin := _twin(function, function.__code__)):
            target = functools.partial(_looked_up, _apart(function), twin)
            _swap(function, rewriting.forwarding(function.__code__, target))
        elif is_declared(function) or not give_hooks(function):
            target = functools.partial(_forwarded, function, _apart(function))
            _swap(function, rewriting.forwarding(function.__code__, target))


def see_again(cls: type) -> None:
    """It has a new member."""
    SEEN.discard(cls)
    see(cls)


def _apart(function: types.FunctionType, space: dict[str, Any] | None = None) -> types.FunctionType:
    """A copy, which keeps the code that the function has now."""
    copy = types.FunctionType(
        function.__code__, space or function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


def _forwarded(function: types.FunctionType, body: types.FunctionType, /, *arguments: Any, **keywords: Any) -> Any:
    if current.run is None:
        return body(*arguments, **keywords)
    return rewriting.HOOKS.with_body(function, body)(*arguments, **keywords)


def _looked_up(plain: types.FunctionType, twin: types.FunctionType, holder: Any, name: str) -> Any:
    """The hooks themselves ask for `__class__`, by way of `isinstance`."""
    return (plain if name == "__class__" else twin)(holder, name)


def is_forwarded(function: types.FunctionType) -> bool:
    return function in _swapped and not rewriting.has_hooks(function.__code__)


def _put(code_at: int) -> None:
    for function, codes in _swapped.items():
        if function.__code__ is codes[1 - code_at]:
            function.__code__ = codes[code_at]


def _stop() -> None:
    current.run, current.holds_lock = None, False
    _put(0)
    for table in _TABLES:
        table.clear()
    specializations.lock().release()


# These two are classes because `contextlib` itself may have hooks.
class running:
    def __init__(self, run: Run) -> None:
        self._run, self._outer = run, paused()

    def __enter__(self) -> None:
        self._outer.__enter__()
        specializations.lock().acquire()
        current.run, current.holds_lock = self._run, True

    def __exit__(self, *_: object) -> None:
        _stop()
        self._outer.__exit__()


class paused:
    """Meanwhile this thread has no run, so it or another may compile, or make a run of its own."""

    def __enter__(self) -> None:
        self._run, self._tables = current.run, [table.copy() for table in _TABLES] if current.holds_lock else []
        if self._tables:
            _stop()

    def __exit__(self, *_: object) -> None:
        if self._tables:
            specializations.lock().acquire()
            for table, contents in zip(_TABLES, self._tables):
                table.update(contents)
            _put(1)
            current.run, current.holds_lock = self._run, True
