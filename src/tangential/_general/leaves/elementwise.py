"""Ufuncs, and the operators and functions of `math` that are the same thing."""

from __future__ import annotations

import cmath
import functools
import gc
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tangential._general.leaves import compiled, products
from tangential._general.leaves.marking import FINE_STEPS, following, note_steps, note_zeros
from tangential._general.leaves.numbers import NUMBERS, as_numbers, has_objects, is_overridden
from tangential._general.leaves.slopes import ANALYTIC, OF_FLOATS, REAL
from tangential._general.leaves.writing import write
from tangential._general.running import foreign
from tangential._general.running.calls import callee, is_hooked, special, unknown
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.table import leaf, method
from tangential._general.state.doubts import NARROW, NO_EXITS, Exits
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import is_inexact, plain
from tangential._general.state.tape import Port, scaled

OPERATORS: dict[str, Any] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
OPERATORS |= {"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul}
OPERATORS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift}
OPERATORS |= {"rshift": np.right_shift, "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
_ON_OBJECTS = {ufunc: name for name, ufunc in OPERATORS.items()} | {np.maximum: max, np.minimum: min}
_FEW_ELEMENTS = 8
_EXTREMES = {np.maximum, np.minimum, np.fmax, np.fmin}
_STEPS = {np.floor, np.ceil, np.trunc, np.rint}
_LOGICAL = {np.logical_and, np.logical_or, np.logical_not, np.logical_xor}
_KINKS = {np.absolute, np.fabs, np.sign, np.signbit, np.copysign, np.hypot, np.heaviside}
_REGULAR = {np.add, np.subtract, np.multiply, np.negative, np.positive, np.square, np.sin, np.cos, np.exp}
_UNARY = {ufunc for ufunc in REAL if getattr(ufunc, "nin", 0) == 1}


def watch(run: Run, site: Hashable, left: Any, right: Any, outcome: Any, exits: Exits = NO_EXITS) -> Any:
    """A choice is being made between numbers or arrays. Returns the outcome to go on with."""
    if not (is_inexact(left) and run.shadows.is_active(left)):
        left, right = right, left
    if not is_inexact(left) or (nodes := run.shadows.of(left)) is None:
        return outcome
    if np.asarray(right).dtype.kind not in "biufc" or not np.logical_or.reduce(nodes, None):
        return outcome
    with suspended():
        values, others = np.asarray(left), np.asarray(right)
        if "c" in (values.dtype.kind, others.dtype.kind):
            values, others = np.abs(values - others), np.zeros(())
        if run.shadows.is_active(right):  # either may be the tolerance
            is_less = np.abs(values) < np.abs(others)
            values, others, nodes = np.where(is_less, values, others), np.where(is_less, others, values), 1
        if values.size == 1 and others.size == 1 and np.ndim(outcome) == 0:
            return run.doubts.compare(site, float(values.item()), float(others.item()), outcome, exits)
        values, others, moves = np.broadcast_arrays(values, others.astype(float), np.asarray(nodes) != 0)
        return run.doubts.compare_arrays(site, values[moves], others[moves], outcome, exits)


def on_objects(ufunc: np.ufunc) -> np.ufunc | None:
    """The ufunc's loop over Python objects, with hooks."""
    if ufunc.__name__.endswith("(vectorized)"):
        return np.frompyfunc(callee(next(filter(callable, gc.get_referents(ufunc)))), ufunc.nin, ufunc.nout)
    name = _ON_OBJECTS.get(ufunc)
    if name is None:
        takes_method = ufunc.nin == 1 and "O->O" in ufunc.types and ufunc in REAL and REAL[ufunc] != (None,)
        function: Any = operator.methodcaller(ufunc.__name__) if takes_method else None
        function = (lambda x: HOOKS.mul(x, x)) if ufunc is np.square else function and callee(function)
    else:
        function = callee(name) if callable(name) else getattr(HOOKS, name)
    return function and np.frompyfunc(function, ufunc.nin, 1)


def as_objects(value: Any) -> Any:
    return callee(np.asanyarray)(value, object)


def apply(
    run: Run, ufunc: Any, operands: Sequence[Any], compute: Callable[[], Any], out: Any = None, where: Any = True
) -> Any:
    """`compute()` makes the real call, which stores its result in `out` if there is one."""
    shadows, values = run.shadows, [as_numbers(each) for each in operands]
    if out is not None:
        run.journal.note(out)
    if any(map(has_objects, (*values, out))) and ufunc not in COMPARISONS:
        return _apply_to_objects(run, ufunc, values, compute, out, where)
    ports = [shadows.port(each) for each in values]
    if not any(ports):
        result = compute()
        return result if out is None else _stored(run, result, out, None, where)
    if out is None and ufunc not in COMPARISONS and (wrapper := _wrapper_among(values)) is not None:
        return _wrapped(run, ufunc, values, compute, wrapper)
    _note_choices(run, ufunc, values)
    if out is not None:
        values = [_apart(run, each, out, ufunc in _REGULAR) for each in values]
    constants = list(map(_for_slopes, values))
    if (result := compute()) is NotImplemented:
        return result
    if ufunc in COMPARISONS:
        return watch(run, ufunc, values[0], values[1], result)
    numbers = result if out is None else out
    if not is_inexact(numbers) and not isinstance(numbers, tuple):
        if getattr(numbers, "dtype", np.dtype(bool)).kind in "mM":
            run.doubts.note("rounding")
        loss = Reach(shadows, operands).loss
        return foreign.denied(run, result, operands, loss) if loss else result
    port = NotImplemented if isinstance(numbers, tuple) else _record(run, ufunc, numbers, constants, ports)
    if port is NotImplemented:
        return _follow(run, ufunc, result, values, out, where)
    if out is not None:
        return _stored(run, result, out, port, where)
    return shadows.attach(result, port) if port else result


def _wrapper_among(values: list[Any]) -> Any:
    """The operand whose class finishes the result in Python, as that of a masked array does."""
    subclassed = [each for each in values if type(each) is not np.ndarray and isinstance(each, np.ndarray)]
    first = max(subclassed, key=lambda each: each.__array_priority__, default=None)
    return first if first is not None and is_hooked(first, "__array_wrap__") else None


def _wrapped(run: Run, ufunc: Any, values: list[Any], compute: Callable[[], Any], wrapper: Any) -> Any:
    with suspended():
        result = compute()
    if not is_inexact(result):
        return result
    plains = [plain(each) if isinstance(each, np.ndarray) else each for each in values]
    with np.errstate(all="ignore"):
        inner = callee(np.asarray)(callee(ufunc)(*plains))
    context = [(ufunc, tuple(values), 0)] * (wrapper.__array_wrap__.__code__.co_argcount > 2)
    return following(run, result, wrapper.__array_wrap__(inner, *context))


def combine(run: Run, ufunc: Any, operation: Any, left: Any, right: Any) -> Any:
    """`apply`, for the sum, difference or either product of real arrays and numbers."""
    shadows = run.shadows
    first, second, result = shadows.port(left), shadows.port(right), operation(left, right)
    if not (first or second):
        return result
    if ufunc is np.matmul:
        return shadows.attach(result, products.record(run, result, [left, right], [first, second]))
    if ufunc is np.multiply:
        slopes = [first and _own(right), second and _own(left)]
    else:
        slopes = [1.0, 1.0 if ufunc is np.add else -1.0]
    used = slice(not first, 2 if second else 1)
    return shadows.attach(result, record_slopes(run, result, [first, second][used], slopes[used]))


def _own(value: Any) -> Any:
    return value.copy() if type(value) is np.ndarray else float(value)


def _apart(run: Run, value: Any, out: Any, needs_no_nodes: bool) -> Any:
    """A copy of an operand that is about to be overwritten."""
    if not isinstance(value, np.ndarray) or not np.may_share_memory(value, out):
        return value
    return plain(value).copy() if needs_no_nodes else callee(plain(value).copy)()


def _for_slopes(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return plain(value)
    return np.asarray(float(value) if type(value) is int and abs(value) >= 2**63 else value)[()]


def _note_choices(run: Run, ufunc: Any, operands: Sequence[Any]) -> None:
    if ufunc in _EXTREMES:
        left, right = operands
        watch(run, ufunc, left, right, np.asarray(left) < np.asarray(right))
    elif ufunc in _STEPS:
        note_steps(run, operands[0], rounds_up=ufunc is np.ceil)
    elif ufunc in (np.floor_divide, np.remainder, np.fmod):
        if np.any(np.abs(np.asarray(operands[0])) > FINE_STEPS * np.abs(np.asarray(operands[1]))):
            run.doubts.note("rounding")
        run.doubts.follow_step(lambda: np.floor(np.asarray(operands[0]) / np.asarray(operands[1])), *operands)
    elif ufunc is np.arctan2:
        run.doubts.follow_step(lambda: np.asarray(operands[0]) < 0, *operands)
    elif ufunc in _KINKS or ufunc in _LOGICAL:
        for each in operands:
            note_zeros(run, each)
    elif ufunc is np.divide and (are_tiny := np.abs(np.asarray(operands[1])) <= NARROW).any():
        nodes = run.shadows.of(operands[1])
        if nodes is not None and (are_tiny & (nodes != 0)).any():
            run.doubts.note("divisor")


def _record(run: Run, ufunc: Any, result: Any, values: list[Any], ports: list[Any]) -> Any:
    """The result's port, None if it is a constant, or NotImplemented if the ufunc is not simply elementwise."""
    if ufunc is np.matmul:
        return products.record(run, result, values, ports)
    is_complex = np.asarray(result).dtype.kind == "c" or "c" in [each.dtype.kind for each in values]
    if ufunc is np.conjugate:
        return run.tape.record(result, ports, np.conjugate, lambda tangent: [np.conjugate(tangent)])
    partials = (ANALYTIC if is_complex else REAL).get(ufunc)
    positions = [at for at, port in enumerate(ports) if port and (partials is None or partials[at])]
    if not positions:
        return None
    if partials is not None:
        slopes: Any = _slopes(run, ufunc, [partials[at] for at in positions], result, values)
        slopes = slopes.copy if is_complex else slopes
    elif is_complex or ufunc.signature:
        return NotImplemented
    else:
        with suspended():
            slopes = compiled.slopes(run, ufunc, values, positions)
    return record_slopes(run, result, [ports[at] for at in positions], slopes)


def _slopes(run: Run, ufunc: Any, partials: list[Any], result: Any, values: list[Any]) -> list[Any]:
    result = _for_slopes(result)
    values = [each + 0j for each in values] if result.dtype.kind == "c" and ufunc not in _REGULAR else values
    with suspended(), np.errstate(all="ignore"):
        slopes = [partial(result, *values) for partial in partials]
    if ufunc not in _REGULAR and not all(np.logical_and.reduce(np.isfinite(each), None) for each in slopes):
        run.doubts.note(ufunc)
    is_shared = lambda slope: isinstance(slope, np.ndarray) and any(slope is x for x in (result, *values))  # noqa: E731
    return [slope.copy() if is_shared(slope) else slope for slope in slopes]


def record_slopes(run: Run, result: Any, ports: list[Any], slopes: Any) -> Port:
    """The slopes are a list if they are real, or a function that gives the list."""
    gain = 1.0
    if type(slopes) is list:
        is_short = type(result) is np.ndarray and result.size <= _FEW_ELEMENTS
        if is_short and (port := run.tape.record_elements(result, ports, slopes)):
            return port
        gain = max([1.0] + [abs(slope) for slope in slopes if isinstance(slope, float)])
        slopes = slopes.copy

    def push(*tangents: np.ndarray) -> Any:
        return functools.reduce(np.add, map(scaled, slopes(), tangents))

    def pull(tangent: np.ndarray) -> list[Any]:
        # What was broadcast is summed first, if one slope serves all its copies.
        return [
            scaled(slope, port.fitted(tangent)) if type(slope) is float else scaled(slope.conjugate(), tangent)
            for port, slope in zip(ports, slopes())
        ]

    return run.tape.record(result, ports, push, pull, gain)


def _stored(run: Run, result: Any, out: Any, port: Port | None, where: Any) -> Any:
    if result is NotImplemented or not isinstance(out, np.ndarray) or not is_inexact(out):
        return result
    if (shadow := run.shadows.to_write(out, port is not None)) is not None:
        nodes = run.shadows.of(run.shadows.attach(np.empty(out.shape, out.dtype), port)) if port else 0.0
        np.copyto(shadow, nodes, where=np.asarray(where, bool))
    return result


def _follow(run: Run, ufunc: Any, result: Any, values: list[Any], out: Any, where: Any) -> Any:
    """The result gets its nodes from another way of computing it."""
    found = compiled.compiled(run, ufunc, *values)
    if out is None:
        return following(run, result, found)
    write(run, out, found, lambda target, source: np.copyto(target, source, where=np.asarray(where, bool)), None)
    return result


def _apply_to_objects(run: Run, ufunc: Any, values: list[Any], compute: Any, out: Any, where: Any) -> Any:
    if ufunc is np.matmul or (loop := on_objects(ufunc)) is None:
        if not Reach(run.shadows, values).is_active:
            return compute()
        return foreign.denied(run, compute(), values, foreign.loss_for(ufunc))
    # A scalar of NumPy's reaches the loop as Python's own number, or else it would hand the operation back.
    values = [callee(np.asarray)(each) if isinstance(each, np.generic) else each for each in values]
    if out is None:
        return loop(*map(as_objects, values))
    callee(np.copyto)(out, loop(*map(as_objects, values)), "unsafe", where)
    return out


def _of_float(run: Run, ufunc: Any, function: Any, x: Any) -> Any:
    if not (node := run.shadows.scalars.get(id(x))):
        return function(x)
    result = function(x)
    try:
        slope = OF_FLOATS[ufunc](float(result), float(x))
    except (ArithmeticError, ValueError):
        slope = math.nan
    return (
        run.shadows.derive_scalar(result, node, slope)
        if math.isfinite(slope)
        else apply(run, ufunc, [x], lambda: result)
    )


@method(np.ufunc, "__call__")
def call_ufunc(run: Run, ufunc: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if len(arguments) == 1 and type(arguments[0]) in run.shadows.reals and ufunc in OF_FLOATS and not keywords:
        return _of_float(run, ufunc, ufunc, arguments[0])
    if len(arguments) == 1 and type(arguments[0]) is np.ndarray and ufunc in _UNARY and not keywords:
        return apply(run, ufunc, arguments, functools.partial(ufunc, *arguments))
    if not isinstance(ufunc, np.ufunc):
        return callee(arguments[0])(*arguments[1:], **keywords)
    operands, outs = arguments[: ufunc.nin], arguments[ufunc.nin :] or keywords.get("out")
    outs = [each for each in (outs if isinstance(outs, tuple | list) else (outs,)) if isinstance(each, np.ndarray)]
    if is_overridden((*arguments, *outs), "__array_ufunc__"):
        return ufunc(*arguments, **keywords)
    if ufunc.__name__.endswith("(vectorized)"):
        return on_objects(ufunc)(*map(as_objects, operands), *arguments[ufunc.nin :], **keywords)  # type: ignore[misc]
    if len(operands) < ufunc.nin or (outs and ufunc.nout > 1) or not keywords.keys().isdisjoint(("axes", "axis")):
        return unknown(run, ufunc, *arguments, **keywords)
    compute = functools.partial(ufunc, *arguments, **keywords)
    if keywords.get("dtype") is not None and np.dtype(keywords["dtype"]) == object:
        operands = tuple(map(as_objects, operands))
    return apply(run, ufunc, operands, compute, outs[0] if outs else None, keywords.get("where", True))


@method(np.ndarray, "__array_ufunc__")
def call_for_subclass(
    run: Run, function: Any, array: Any, ufunc: Any, name: str, /, *given: Any, **keywords: Any
) -> Any:
    if is_overridden((*given, *keywords.get("out", ())), "__array_ufunc__"):
        return function(array, ufunc, name, *given, **keywords)
    return callee(ufunc if name == "__call__" else getattr(ufunc, name))(*given, **keywords)


def _scalar_function(ufunc: Any, count: int, convert: str) -> Callable[..., Any]:
    is_common = ufunc in OF_FLOATS and convert == "__float__"

    def handler(run: Run, function: Any, /, *arguments: Any) -> Any:
        if len(arguments) == 1 and type(arguments[0]) in run.shadows.reals and is_common:
            return _of_float(run, ufunc, function, arguments[0])
        numbers = [each if isinstance(each, NUMBERS) else _as_scalar(each, convert) for each in arguments]
        if not any(map(run.shadows.is_active, numbers)):
            return function(*numbers)
        if len(numbers) == count:
            return apply(run, ufunc, numbers, lambda: function(*numbers))
        value, base = (callee(function)(each) for each in numbers)
        return following(run, function(*numbers), HOOKS.truediv(value, base))

    return handler


def _as_scalar(value: Any, convert: str) -> Any:
    converter = special(value, convert) or special(value, "__float__")
    return converter() if converter else value


_RENAMED = {"pow": np.power, "fabs": np.fabs, "lgamma": "log_gamma", "remainder": "remainder"}
_NAMES = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp log log10 sqrt exp2 expm1 log2 log1p cbrt"
for _name in f"{_NAMES} fabs degrees radians erf erfc gamma lgamma atan2 copysign fmod ldexp pow remainder".split():
    _ufunc = _RENAMED.get(_name) or getattr(np, _name, _name)
    _count = len(REAL[_ufunc])
    leaf(getattr(math, _name))(_scalar_function(_ufunc, _count, "__float__"))
    if hasattr(cmath, _name):
        leaf(getattr(cmath, _name))(_scalar_function(_ufunc, _count, "__complex__"))
