"""Leaves whose derivatives come from the compiler's library. Each is compiled only if a derivative comes to it."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tangential._declarations.requests import Operator, Request
from tangential._diagnostics import DifferentiationError
from tangential._frontend.running.handlers import name_of
from tangential._general.leaves.charts import Chart
from tangential._general.leaves.following import note_repeated, overwrites
from tangential._general.leaves.marking import doubting_singular, following
from tangential._general.leaves.numbers import as_numbers, has_objects, is_overridden
from tangential._general.running import foreign, swapping, trials
from tangential._general.running.calls import callee, unknown
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import hook
from tangential._general.running.table import leaf
from tangential._general.state.places import Loss, Place, refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import plain, root_of
from tangential._protocols.batches import map_in_python
from tangential._runtime.specializations import versions_of

_LEAST_LENGTH = 9  # the compiler specializes on shorter ones
HIGHER_ORDER = (
    "a derivative of a derivative needs code that compiles",
    "give what does not compile a rule with @tg.derivative, or take one derivative at a time",
)
_OUTPUTS = "out", "output"
_SPECTRA = {"eig", "eigh", "eigvals", "eigvalsh", "svd", "svdvals", "eigh_tridiagonal"}


def _operator(kind: str, wrt: Any, function: Any, place: Place, arguments: Any, keywords: Any) -> Any:
    """A refusal is moved to the line of the call."""
    try:
        with swapping.paused():
            return versions_of(Request(kind, wrt, try_call=trials.try_call), function).call(
                function, tuple(arguments), keywords
            )
    except DifferentiationError as error:
        if error.code == "unknown-parameter":  # one that the function takes among its `**kwargs`
            message = f"the derivative of `{name_of(function)}` in its options is not known"
            raise Loss("unknown-derivative", message, foreign.GIVE_A_RULE, place).error() from None
        message = error.message if error.code == "opaque-call" else f"in `{name_of(function)}`: {error.message}"
        raise Loss(error.code, message, error._fix, place).error() from None


def slopes(run: Run, ufunc: np.ufunc, operands: list[Any], positions: list[int]) -> Callable[[], list[np.ndarray]]:
    """What gives the slopes of a real ufunc in some of its operands."""
    run.calls["compiled", name_of(ufunc)] += 1
    place, whole = Place.here(), np.broadcast(*operands)
    dtypes = [float if np.asarray(each).dtype.kind == "f" else None for each in operands]
    columns = [np.array(np.broadcast_to(x, whole.shape), dtype).reshape(-1) for x, dtype in zip(operands, dtypes)]

    @functools.cache
    def found() -> list[np.ndarray]:
        padded = [np.resize(column, max(whole.size, _LEAST_LENGTH)) for column in columns]
        value, pull_back = _operator("value_with_pullback", tuple(positions), ufunc, place, padded, {})
        return [slope[: whole.size].reshape(whole.shape) for slope in pull_back(np.ones_like(value))]

    return found


def _frozen(value: Any) -> Any:
    """A copy that later writes do not reach."""
    if type(value) in (tuple, list):
        return type(value)(map(_frozen, value))
    return plain(value).copy() if isinstance(value, np.ndarray) else value


def _prepared(value: Any, is_active: bool) -> Any:
    if type(value) is tuple and any(isinstance(item, np.ndarray) for item in value):
        return tuple(_prepared(item, is_active) for item in value)
    if not is_active and type(value) is list and all(type(item) is int for item in value):
        return tuple(value)  # which the compiler can know
    is_data = (is_active and type(value) in (list, tuple)) or hasattr(type(value), "__array__")
    numbers = as_numbers(value) if is_data and not isinstance(value, type) else value
    return callee(numbers.astype)(float) if has_objects(numbers) else numbers


@functools.cache
def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    with suspended():
        try:
            return inspect.signature(function).parameters
        except ValueError:
            return {}


def _essential(function: Any, arguments: Any, keywords: Any) -> dict[Any, Any]:
    """By position or name. The library need not take a default, or leave to overwrite. Any output is `out`."""
    parameters = _parameters(function)
    names = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    count = next((at for at, name in enumerate(names) if name in _OUTPUTS or "overwrite" in name), len(arguments))
    given: dict[Any, Any] = dict(enumerate(arguments[:count]))
    for name, value in (dict(zip(names[count:], arguments[count:])) | keywords).items():
        if "overwrite" not in name and not (name in parameters and parameters[name].default is value):
            given["out" if name in _OUTPUTS and isinstance(value, np.ndarray) else name] = value
    return given


@leaf("numpy.linalg: cholesky det eig eigh eigvals eigvalsh lstsq qr svd")
@leaf("numpy: convolve correlate einsum", "numpy.fft: fft ifft rfft irfft hfft ihfft")
@leaf("scipy.fft: fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn")
@leaf("scipy.linalg: cho_factor cho_solve cholesky det eigh eigh_tridiagonal eigvals eigvalsh expm inv lu_factor")
@leaf("scipy.linalg: lu_solve norm qr solve solve_banded solve_triangular svd svdvals")
@leaf("scipy.ndimage: convolve convolve1d correlate correlate1d uniform_filter1d map_coordinates shift spline_filter1d")
@leaf("scipy.signal: convolve2d correlate lfilter sosfilt sosfiltfilt")
@leaf("scipy.fft: dct idct dst idst dctn idctn dstn idstn")
@leaf("scipy.spatial.distance: cdist pdist squareform")
def compiled(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The value is that of the function itself."""
    if is_overridden((*arguments, *keywords.values()), "__array_function__") and hasattr(function, "_implementation"):
        return function(*arguments, **keywords)
    if not Reach(run.shadows, [*arguments, *keywords.values()]).is_active:
        return unknown(run, function, *arguments, **keywords)
    if function is np.einsum and len(arguments) == 2 and isinstance(operand := arguments[1], np.ndarray):
        view = function(*arguments)
        if isinstance(view, np.ndarray) and root_of(view) is root_of(operand) and not keywords:
            return view
    given = _essential(function, arguments, keywords)
    out = given.pop("out", None)
    given = {key: _prepared(value, Reach(run.shadows, [value]).is_active) for key, value in given.items()}
    plains = {key: plain(value) for key, value in given.items() if isinstance(value, np.ndarray)}
    result = doubting_singular(run, _through, run, function, given | plains, sum(type(key) is int for key in given))
    if overwrites(_parameters(function), arguments, keywords):
        return following(run, unknown(run, function, *arguments, **keywords), result)
    if out is None and any(value is not given[key] for key, value in plains.items()):
        with suspended():  # the function may return a subclass too
            wrapped = function(*arguments, **keywords)
        return following(run, wrapped, result)
    if out is not None:
        callee(np.copyto)(out, result, "unsafe")
    return result if out is None else out


@hook
def call_operator(run: Run, operator: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """`tg.compiled(f)` is `f`. A derivative of a differentiated value has to compile."""
    if operator._request.kind == "vmap":
        return callee(map_in_python)(operator._request.wrt, operator._function, arguments, keywords)
    if not Reach(run.shadows, [operator._function, *arguments, *keywords.values()]).is_active:
        with swapping.paused():
            return unknown(run, operator, *arguments, **keywords)
    if operator._request.kind == "compiled":
        return callee(operator._function)(*arguments, **keywords)
    if operator._request.kind.endswith(("pullback", "differential")):
        run.refusal = refusal("unsupported", *HIGHER_ORDER)
    if operator._request.kind.startswith("sparse"):
        with swapping.paused():
            return unknown(run, operator, *arguments, **keywords)
    return _through(run, operator, dict(enumerate(arguments)) | keywords, len(arguments))


def _through(run: Run, function: Any, given: dict[Any, Any], count: int) -> Any:
    def split(values: dict[Any, Any]) -> tuple[list[Any], dict[str, Any]]:
        return [values[at] for at in range(count)], {key: value for key, value in values.items() if type(key) is str}

    def as_foreign_code() -> Any:
        arguments, keywords = split(given)
        with swapping.paused():
            return unknown(run, function, *arguments, **keywords)

    wrt = tuple(key for key, value in given.items() if Reach(run.shadows, [value]).is_active)
    if not wrt:
        return as_foreign_code()
    inputs = Chart(tuple(given[key] for key in wrt))
    constants = {key: _frozen(value) for key, value in given.items()} | dict(zip(wrt, inputs.constant(), strict=True))
    if not inputs.is_flat or Reach(run.shadows, [getattr(function, "_function", None), *constants.values()]).is_active:
        return as_foreign_code()
    run.calls["compiled", name_of(function)] += 1
    port, place = inputs.port(run), Place.here()
    arguments, keywords = split(constants)
    with swapping.paused() if isinstance(function, Operator) else suspended():
        outputs = Chart(result := function(*arguments, **keywords))
    values = outputs.numbers()
    _note_repeated_values(run, function, result)

    @functools.cache
    def linear_map(kind: str) -> tuple[Chart, Any]:
        value, found = _operator(kind, wrt, function, place, arguments, keywords)
        return _matching(Chart(value), outputs, values, function, place), found

    if isinstance(function, Operator) or any(map(callable, given.values())):  # what the user's code reads may change
        for kind in ("value_with_pullback", "value_with_differential")[: 1 + run.goes_forward]:
            with contextlib.suppress(DifferentiationError):
                linear_map(kind)

    def push(tangent: np.ndarray) -> np.ndarray:
        theirs, differential = linear_map("value_with_differential")
        return outputs.vector(theirs.leaves_of(differential(*inputs.tangent(tangent))))

    def pull(tangent: np.ndarray) -> list[np.ndarray]:
        theirs, pull_back = linear_map("value_with_pullback")
        return [inputs.vector(inputs.leaves_of(pull_back(theirs.tangent(theirs.vector(outputs.split(tangent))))))]

    return outputs.attach(run, run.tape.record(values, [port], push, pull))


def _matching(theirs: Chart, ours: Chart, values: np.ndarray, function: Any, place: Place) -> Chart:
    """The library may choose other signs or another order than the function did, and its tangents would not fit."""
    if [zero.shape for zero in theirs.zeros] == [zero.shape for zero in ours.zeros]:
        found, sizes = ours.vector(theirs.split(theirs.numbers())), np.abs(values[np.isfinite(values)])
        is_signed = getattr(function, "__name__", None) in {*_SPECTRA, "qr"}
        if not is_signed or np.allclose(found, values, 1e-3, 1e-3 * sizes.max(initial=0.0), equal_nan=True):
            return theirs
    message = f"the derivative of `{name_of(function)}` is not known for the form of result that it gives here"
    raise Loss("unknown-derivative", message, foreign.GIVE_A_RULE, place).error()


def _note_repeated_values(run: Run, function: Any, result: Any) -> None:
    if (name := getattr(function, "__name__", None)) in _SPECTRA:
        note_repeated(run, None, result[name == "svd"] if isinstance(result, tuple) else result)
