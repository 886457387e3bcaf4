"""The builtins that make numbers, compare them, or run text."""

from __future__ import annotations

import builtins
import cmath
import functools
import math
import operator
import sys
import types
from typing import Any

import numpy as np

from tangential._general.hooks.arithmetic import by_protocol, holds_active, note_match
from tangential._general.leaves.elementwise import record_slopes, watch
from tangential._general.leaves.marking import following, rounded_to
from tangential._general.leaves.numbers import NUMBERS
from tangential._general.running import rewriting
from tangential._general.running.calls import callee, is_hooked, seen, special, unknown
from tangential._general.running.iteration import iterate
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.table import leaf, method, passes
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import SCALARS, renewed

leaf(super, locals, vars, globals, dir, callable, range, slice, type, issubclass, object.__new__)(passes)
leaf(property, staticmethod, classmethod, functools.partial, types.MethodType, types.MappingProxyType)(passes)
leaf(operator.attrgetter, operator.itemgetter, operator.methodcaller)(passes)
leaf(operator.is_)(lambda _, __, left, right: HOOKS.is_same(left, right))
leaf(operator.is_not)(lambda _, __, left, right: not HOOKS.is_same(left, right))
leaf(sys._getframe, sys.exc_info, "warnings: warn", "weakref: ref proxy")(passes)
leaf("_thread: get_ident allocate_lock RLock LockType.* RLock.*", "threading: RLock current_thread")(passes)
leaf("_contextvars: ContextVar.*", "weakref: ref.__call__ ref.__new__ ref.__init__")(passes)
leaf("_abc: _abc_*")(passes)
method((type, BaseException, property, super, types.FunctionType, types.UnionType, types.GenericAlias))(passes)
method((types.GetSetDescriptorType, types.MemberDescriptorType, classmethod, staticmethod))(passes)
method(type, "class.__new__")(passes)
method(object, "__init__ __hash__ __eq__ __ne__ __dir__ __getstate__")(passes)


@leaf(hash)
def digest(run: Run, function: Any, value: Any, /) -> int:
    if holds_active(run, seen(value)):
        run.doubts.note("hash", run.doubts.slight)  # it may be a cache's key
    return function(value)


@leaf(id)
def identity(run: Run, function: Any, value: Any, /) -> int:
    """The copies of a differentiated value share one. At a point nearby it is odd, and so no cache knows it."""
    if (original := run.origins.get(id(value), value)) is value:
        return id(value)
    run.doubts.note("identity", run.doubts.slight)
    run.doubts.follow(run.is_moved)
    return id(original) + run.is_moved


@leaf("functools: cmp_to_key")
def comparing(run: Run, function: Any, /, mycmp: Any) -> Any:
    return function(callee(mycmp))


@leaf(len, isinstance, hasattr, operator.index)
@method((object, types.SimpleNamespace), "__getattribute__")
def look_at(run: Run, function: Any, value: Any, /, *arguments: Any) -> Any:
    if function is len and run.shadows.loss_of(value):
        run.doubts.note("length", run.doubts.slight)  # as of a number's text
    return function(seen(value), *arguments)


@method(object, "__reduce_ex__ __reduce__")
def reduce_for_copy(run: Run, function: Any, value: Any, /, *arguments: Any) -> Any:
    is_number = isinstance(value, (*SCALARS, np.ndarray))
    return unknown(run, function, value, *arguments) if is_number else function(value, *arguments)


@leaf(bool, operator.truth, operator.not_)
def test(run: Run, function: Any, value: Any = False, /) -> bool:
    return function(HOOKS.truth(value))


def _converted(run: Run, value: Any, *names: str) -> Any:
    """A number or an array, if the value's class converts it in Python."""
    name = next((name for name in names if is_hooked(value, name)), None)
    return special(value, name)() if name else value


@leaf(float)
def to_float(run: Run, function: Any, value: Any = 0.0, /) -> Any:
    if type(value) is float:
        return value
    value = _converted(run, value, "__float__")
    if isinstance(value, np.ndarray) and value.dtype == object and value.size == 1:
        return to_float(run, function, value.item())
    if not isinstance(value, (np.ndarray, *NUMBERS)) or isinstance(value, str):
        return unknown(run, function, value)
    return following(run, function(value), value)


@method((float, complex), "class.__new__")
def new_number(run: Run, function: Any, cls: type, /, *arguments: Any) -> Any:
    number = callee(function.__self__)(*arguments)
    return following(run, function(cls, number), number)


@leaf(complex)
def to_complex(run: Run, function: Any, /, real: Any = 0, imag: Any = None) -> Any:
    parts = [_converted(run, part, "__complex__", "__float__") for part in ([real] if imag is None else [real, imag])]
    if not all(isinstance(part, (np.ndarray, *NUMBERS)) for part in parts):
        return unknown(run, function, *parts)
    if not any(map(run.shadows.is_active, parts)):
        return function(*parts)
    return following(run, function(*parts), parts[0] if imag is None else HOOKS.add(parts[0], HOOKS.mul(1j, parts[1])))


@leaf(int, round, math.floor, math.ceil, math.trunc)
def whole(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A step function, which has no slope."""
    value = seen(arguments[0]) if arguments else 0
    if is_hooked(value, f"__{function.__name__}__"):
        return function(*arguments, **keywords)
    if not isinstance(value, (np.ndarray, *NUMBERS)) or run.shadows.loss_of(value):
        return unknown(run, function, *arguments, **keywords)
    result, digits = function(*arguments, **keywords), (*arguments[1:], *keywords.values(), 0)[0]
    return result if isinstance(value, int) else rounded_to(run, result, value, digits, function is math.ceil)


@leaf(math.isnan, math.isinf, math.isfinite, cmath.isnan, cmath.isinf, cmath.isfinite)
def classify(run: Run, function: Any, value: Any, /) -> bool:
    return function(seen(value))


@leaf(math.isclose, cmath.isclose)
def are_close(run: Run, function: Any, /, a: Any, b: Any, **keywords: Any) -> bool:
    if is_close := function(seen(a), seen(b), **keywords):
        note_match(run, a, b)
    return is_close


@leaf(pow)
def power(run: Run, function: Any, /, base: Any, exp: Any, mod: Any = None) -> Any:
    return HOOKS.pow(base, exp) if mod is None else unknown(run, function, base, exp, mod)


@leaf(divmod)
def divide_with_remainder(run: Run, function: Any, left: Any, right: Any, /) -> Any:
    if all(isinstance(each, (np.ndarray, *NUMBERS)) for each in (left, right)):
        return HOOKS.floordiv(left, right), HOOKS.mod(left, right)
    return by_protocol("divmod", function, left, right)


@leaf(sum, math.fsum, math.prod)
def total(run: Run, function: Any, iterable: Any, /, *start: Any, **keywords: Any) -> Any:
    items, first = list(iterate(iterable)), (*start, *keywords.values(), int(function is math.prod))[0]
    if function is math.fsum:
        items = [to_float(run, float, each) for each in items]
    folded = functools.reduce(HOOKS.mul if function is math.prod else HOOKS.add, items, first)
    # Python may round its own sum more carefully.
    are_floats = type(folded) is float and all(type(each) in (float, int, bool) for each in (*items, first))
    return following(run, function(items, *start, **keywords), folded) if are_floats else folded


@leaf("math: sumprod")
def sum_of_products(run: Run, _: Any, left: Any, right: Any, /) -> Any:
    return total(run, sum, [HOOKS.mul(*pair) for pair in zip(iterate(left), iterate(right), strict=True)])


@leaf(max, min)
def extreme(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    items = [seen(each) for each in (iterate(arguments[0]) if len(arguments) == 1 else arguments)]
    if (key := keywords.get("key")) is not None:
        keywords["key"] = callee(key)
    result = function(items, **keywords) if len(arguments) == 1 else function(*items, **keywords)
    if key or not any(map(run.shadows.is_active, items)) or not all(isinstance(each, NUMBERS) for each in items):
        return result
    for other in items:
        if other is not result:
            watch(run, function, result, other, result is items[0])
    ties = [each for each in items if each == result]
    ports = [port for port in map(run.shadows.port, ties) if port]
    if len(ties) < 2 or not ports:
        return result
    result = renewed(result) if isinstance(result, SCALARS) else float(result)
    return run.shadows.attach(result, record_slopes(run, result, ports, lambda: [1 / len(ties)] * len(ports)))


@leaf(compile)
def compile_text(run: Run, function: Any, source: Any, /, *arguments: Any, **keywords: Any) -> Any:
    code = unknown(run, function, source, *arguments, **keywords)
    if len(arguments) == 2 and not keywords:
        run.memos[id(code)] = code, source, *arguments
    return code


@leaf(eval, exec)
def run_text(run: Run, function: Any, source: Any, /, *spaces: Any, **keywords: Any) -> Any:
    frame, named = sys._getframe(1), (keywords.pop("globals", None), keywords.pop("locals", None))
    globals_, locals_ = (*spaces, *named[len(spaces) :])
    if globals_ is None:
        globals_, locals_ = frame.f_globals, frame.f_locals if locals_ is None else locals_
    _, text, filename, mode = run.memos.get(id(source), (None, source, "<string>", function.__name__))
    if not isinstance(text, str | bytes) or run.shadows.loss_of(text):
        return unknown(run, _run_code, function, source, globals_, locals_)
    for space in (globals_, locals_):
        run.journal.note(space)
    with suspended():
        code = rewriting.rewritten_text(text, filename, mode)
    return function(code, globals_, locals_, **keywords)


def _run_code(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


_run_code.__name__ = builtins.eval.__name__
