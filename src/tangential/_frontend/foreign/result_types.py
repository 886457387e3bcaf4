"""The type of what foreign code returns, from annotations and rules."""

from __future__ import annotations

import contextlib
import ctypes
import re
import types
from collections.abc import Iterator
from typing import Any, get_args, get_origin

import numpy as np

from tangential._declarations import Rule, example_from_annotation, has_rules, registry, result_annotation
from tangential._declarations.annotations import rank_of
from tangential._declarations.requests import HasEffects, Tier
from tangential._declarations.storage import key_of
from tangential._frontend.admission import examples
from tangential._frontend.admission.describing import Describer
from tangential._frontend.foreign import trials
from tangential._frontend.machine import patterns
from tangential._frontend.running.handlers import name_of
from tangential._frontend.state import realness
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.holes import Hole
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import parts_of, with_parts
from tangential._frontend.values.stand_ins import NOTHING, Array, Opaque, Scalar, Variant
from tangential._ir.nodes import INT, POINTER, ZERO

_ASSUMED = "the types of opaque values"
_IS_MEANT_FOR_BOTH = re.compile(r"math\.")  # as `np.emath` is
# Real arguments may give these a complex result, though those of a trial do not.
_MAY_TURN_COMPLEX = re.compile(r"math\.|zpk|(roots|\.poly|\.eig|eigvals|(sqrt|log|sign|fun)m|al_matrix_power)$")


def like_annotation(trace: Trace, hint: Any) -> Any:
    """NOTHING if the annotation does not decide the type."""
    if hint is None or hint is type(None):
        return None
    if (get_origin(hint) or hint) is np.ndarray and not (
        get_args(hint) and get_origin(get_args(hint)[0]) is tuple and ... not in get_args(get_args(hint)[0])
    ):
        hint = np.ndarray[tuple[int], get_args(hint)[1] if get_args(hint) else np.dtype[np.float64]]  # type: ignore[misc,index]
    try:
        return Describer(trace, is_result=True).pattern(example_from_annotation(hint), trace.site("annotated"))
    except LookupError:
        return NOTHING


def _declared_result(function: Any) -> Any:
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        code = getattr(function.restype, "_type_", None)
        if function.restype is None or not isinstance(code, str):
            return type(None) if function.restype is None else Any
        return float if code in "dfg" else bool if code == "?" else int if code in "bBhHiIlLqQ" else Any
    if isinstance(function, Opaque) and type(function.example).__module__ == "unittest.mock":
        stub = function.example
        return type(stub.return_value) if stub.side_effect is None and is_number(stub.return_value) else Any
    return result_annotation(function) if isinstance(function, types.FunctionType) else Any


def try_ruled(trace: Trace, function: Any, arguments: Any, keywords: Any) -> trials.Trial | None:
    """The general tier needs no guess at the type, so a call that can go there does."""
    try:
        return trials.try_on_examples(trace, function, arguments, keywords)
    except HasEffects:
        if trace.request.tier == Tier.COMPILED or "hessian" in trace.request.kind:
            return None
    message = f"the type of what `{name_of(function)}` returns is not known without running foreign code"
    raise trace.error("opaque-value", message, "annotate its result as `float`, `tg.Vector` or `tg.Matrix`")


def ruled_result(trace: Trace, function: Any, arguments: Any, keywords: Any, rule: Rule | None = None) -> Any:
    """The pattern of what a function with rules returns: by an annotation, a trial, or else like its argument."""
    hints = [_declared_result(function)]
    for each in [rule] if rule else registry.rules[key_of(function)]:
        hints += [each.parameters.interface.result]
        hints += [each.written.parameters[-1].annotation] if each.kind == "transpose" else []
    for hint in hints:
        if hint in (float, complex) or rank_of(hint):
            return like_annotation(trace, hint)
    if trial := try_ruled(trace, rule.function if rule else function, arguments, keywords):
        result = trial.result[0] if rule and isinstance(trial.result, tuple) else trial.result
        return Describer(trace, is_result=True).pattern(result, trace.site("value"))
    annotated = [like for hint in hints if (like := like_annotation(trace, hint)) is not NOTHING]
    wrt = (rule or registry.rules[key_of(function)][0]).wrt or range(len(arguments))
    first = next((value for at, value in enumerate(arguments) if at in wrt and isinstance(value, Array)), 0.0)
    example = examples.Inventor(trace).example(first)
    return annotated[0] if annotated else Describer(trace, is_result=True).pattern(example, None)


def of_either_kind(trace: Trace, like: Any, name: str) -> Any:
    """The pattern of a trial's result, with a variant for each part that other numbers may make real or complex."""
    if isinstance(like, tuple):
        return with_parts(like, [of_either_kind(trace, part, name) for part in parts_of(like) or ()])
    if not isinstance(like, Array | Scalar) or like.dtype.kind not in ("fc" if _MAY_TURN_COMPLEX.search(name) else "c"):
        return like
    if not _IS_MEANT_FOR_BOTH.search(name) and not realness.is_told_apart(trace, like.dtype.kind):
        return like
    dtypes = np.finfo(like.dtype).dtype, np.result_type(like.dtype, 1j)
    return Variant(Hole(INT, 0, 1), {tag: _with_dtype(like, dtype) for tag, dtype in enumerate(dtypes)})


def _with_dtype(like: Array | Scalar, dtype: np.dtype) -> Array | Scalar:
    if isinstance(like, Scalar):
        return patterns.scalar_pattern(dtype, like.weak)
    shape = tuple(patterns.extent_hole(extent) for extent in like.shape)
    return Array(Hole(POINTER), ZERO, shape, None, dtype, like.flags)


@contextlib.contextmanager
def seeking_causes(trace: Trace) -> Iterator[None]:
    """An opaque value that is misused may come from a call that cannot be differentiated, which is the real error.

    To find out, the derivative is traced again with a guess at the types of such values.
    """
    if (known := trace.plan.sites(Decision.REFUSED).get(_ASSUMED)) is not None:
        trace.observed.doubts.append(known)
    try:
        yield
    finally:
        misuses = [error for error in trace.observed.errors if error.code == "opaque-value"]
        if misuses and known is None and trace.here.depth == 1:
            trace.plan.retrace(Decision.REFUSED, _ASSUMED, detail=misuses[0])


def _like_argument(trace: Trace, arguments: tuple[Any, ...]) -> Any:
    """NOTHING if no argument could be differentiated."""
    floats = [value for value in arguments if isinstance(value, Array) and value.dtype.kind in "fc"]
    if floats:
        return Array(Hole(POINTER), ZERO, floats[0].shape, None, floats[0].dtype)
    return 0.0 if any(isinstance(x, Scalar) and x.dtype.kind in "fc" for x in arguments) else NOTHING


def expected(trace: Trace, function: Any, arguments: Any, keywords: Any) -> Any:
    """The pattern of what code that is never tried returns, or NOTHING if that is opaque."""
    like = like_annotation(trace, _declared_result(function))
    if has_rules(function) and like is not None and not is_number(like):
        return ruled_result(trace, function, arguments, keywords)
    return _like_argument(trace, arguments) if like is NOTHING and trace.plan.has(Decision.REFUSED, _ASSUMED) else like
