"""Leaves whose value is their own, and whose derivative is that of a formula which runs with hooks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from tangential._findings import INVERSE_NOISE
from tangential._frontend.running.handlers import name_of
from tangential._general.leaves.charts import copied
from tangential._general.leaves.marking import doubting_singular, following
from tangential._general.leaves.numbers import as_numbers, is_overridden, zeros_like
from tangential._general.running import foreign
from tangential._general.running.calls import callee, unknown
from tangential._general.running.iteration import iterate
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.table import leaf
from tangential._general.state.journal import keep
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import is_inexact, plain

F = TypeVar("F", bound=Callable[..., Any])


def constant(value: Any) -> Any:
    """In a formula: the numbers, with no derivative."""
    return value


@leaf(constant)
def _constant(run: Run, _: Any, value: Any, /) -> Any:
    return copied(value) if is_inexact(value := as_numbers(value)) else value


def lost(what: str, *values: Any) -> Any:
    """In a formula: a term for the derivative in these values, which is not known."""
    return 0.0


@leaf(lost)
def _lost(run: Run, _: Any, what: str, /, *values: Any) -> Any:
    loss = refusal("unknown-derivative", f"the derivative of {what} is not known", foreign.GIVE_A_RULE)
    return run.shadows.poison(np.zeros(()), loss) if Reach(run.shadows, values).is_active else 0.0


def verified(result: Any, value: Any) -> Any:
    """In a formula that gives the function's value too: that value, with no derivative wherever the two differ."""
    return value


@leaf(verified)
def _verified(run: Run, _: Any, result: Any, value: Any, /) -> Any:
    with suspended():
        wanted = np.asarray(result)
        is_nan, size = np.isnan(wanted), np.abs(wanted).max(initial=0.0, where=np.isfinite(wanted))
        tolerance = 1e-7 if wanted.real.itemsize >= 8 else 1e-3
        differs = ~np.isclose(value, wanted, tolerance, tolerance * size + 1e-14) & ~is_nan
    value = callee(np.where)(is_nan, 0.0, value)
    return callee(np.where)(differs, _lost(run, None, "this form of the call", value), value)


def doubt_zeros(values: Any) -> None:
    """In a formula: these have been dropped because they are zero, which they may not be nearby."""


@leaf(doubt_zeros)
def _doubt_zeros(run: Run, _: Any, values: np.ndarray, /) -> None:
    if run.shadows.is_active(values):
        run.doubts.note("zero")
        run.doubts.follow(values.size)


def chosen(places: Any, x: Any) -> Any:
    """In a formula: the places, which have been found from the numbers alone."""
    return places


@leaf(chosen)
def _chosen(run: Run, _: Any, places: Any, x: Any, /) -> Any:
    if run.shadows.is_active(x):
        run.doubts.follow_step(lambda: places, x)
    return places


def doubt_repeated(values: Any) -> None:
    """In a formula: these are eigenvalues."""


@leaf(doubt_repeated)
def note_repeated(run: Run, _: Any, values: np.ndarray, /) -> None:
    size = np.abs(values).max(initial=0.0)
    if np.any(np.abs(np.diff(np.sort(values))) <= 1e-6 * size + (1 / INVERSE_NOISE[0]) * (size > 1 / INVERSE_NOISE[1])):
        run.doubts.note("repeated")


def mapped(forward: Callable[[Any], Any], adjoint: Callable[[Any], Any], source: Any, like: Any = None) -> Any:
    """In a formula: a linear map of the source's derivative. The maps run later, with no hooks."""


@leaf(mapped)
def _mapped(run: Run, _: Any, forward: Any, adjoint: Any, source: Any, like: Any = None, /) -> Any:
    port, result = run.shadows.port(source), zeros_like(source if like is None else like)

    def push(tangent: np.ndarray) -> Any:
        image = np.asarray(forward(tangent))
        return image.reshape(result.shape)

    def pull(tangent: np.ndarray) -> list[Any]:
        return [np.asarray(adjoint(tangent)).reshape(port.shape)]  # type: ignore[union-attr]

    return run.shadows.derive(result, [port], push, pull) if port else result


def plainly(function: F) -> F:
    """Formulas call this with no hooks, which is faster. It makes indices, or other things that have no derivative."""

    @leaf(function)
    def handler(_: Run, __: Any, /, *arguments: Any) -> Any:
        with suspended():
            return function(*arguments)

    return function


def with_hooks(formula: F) -> F:
    """Leaves call the formula as a hook."""
    setattr(HOOKS, formula.__name__, _quietly(formula))
    return formula


def stands_for(*targets: Any) -> Callable[[F], Any]:
    """The formula does all that the function does, and runs in its place."""
    return lambda formula: leaf(*targets)(lambda _, __, *arguments, **keywords: callee(formula)(*arguments, **keywords))


def _leaf_of(targets: Any, leading: int, follow: Callable[..., Any]) -> Callable[[F], F]:
    """`follow` takes over a call that has differentiated arguments, if the formula takes them after some others."""

    def register(formula: F) -> F:
        signature = inspect.signature(formula)

        @leaf(*targets)
        def handler(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if isinstance(function, np.ufunc) and is_overridden(arguments, "__array_ufunc__"):
                return function(*arguments, **keywords)
            arguments = tuple(list(iterate(x)) if hasattr(type(x), "__next__") else x for x in arguments)
            reach = Reach(run.shadows, [*arguments, *keywords.values()])
            with suspended():
                try:
                    is_followed = reach.is_active and signature.bind(*[None] * leading, *arguments, **keywords)
                except TypeError:
                    is_followed = False
            if not is_followed or reach.loss or not reach.is_pure:
                return unknown(run, function, *arguments, **keywords)
            run.calls["by a formula", name_of(getattr(function, "method", function))] += 1
            return doubting_singular(run, follow, run, _quietly(formula), function, arguments, keywords)

        return formula

    return register


def _quietly(formula: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        with suspended():
            state = np.seterr(all="ignore")
        try:
            return callee(formula)(*arguments, **keywords)
        finally:
            with suspended():
                np.seterr(**state)

    return call


def _returning(run: Run, formula: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    with suspended():
        result = function(*arguments, **{key: value for key, value in keywords.items() if "overwrite" not in key})
        result = np.asarray(result) if type(result).__name__ == "_memoryviewslice" else result  # Cython's
    value = formula(copied(result), *arguments, **keywords)
    if overwrites((), arguments, keywords):
        result = unknown(run, function, *arguments, **keywords)
    return following(run, result, value)


def overwrites(parameters: Iterable[str], arguments: Any, keywords: Any) -> bool:
    """Whether a call has leave to destroy an argument. It then runs again, as foreign code, for that effect."""
    return any("overwrite" in name and value for name, value in (*zip(parameters, arguments), *keywords.items()))


def follows(*targets: Any) -> Callable[[F], F]:
    """The formula takes the result, as a constant, and then the arguments."""
    return _leaf_of(targets, 1, _returning)


def _drawing(run: Run, formula: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    with suspended():
        run.journal.note(arguments[0])
        rewind: Any = keep(arguments[0])
        result = function(*arguments, **keywords)
        resume: Any = keep(arguments[0])
        rewind()
    try:
        run.departs = True
        return following(run, result, formula(copied(result), *arguments, **keywords))
    finally:
        with suspended():
            resume()


def draws(name: str) -> Callable[[F], F]:
    """`follows`, for a method of NumPy's generators. The formula finds the generator as it was before the call."""
    return _leaf_of([f"numpy.random: Generator.{name} RandomState.{name}"], 1, _drawing)


def _writing(run: Run, formula: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    def earlier(value: Any) -> Any:
        return callee(plain(value).copy)() if isinstance(value, np.ndarray) else value

    before = list(map(earlier, arguments)), {name: earlier(value) for name, value in keywords.items()}
    with suspended():
        foreign.note_writes(run, Reach(run.shadows, [*arguments, *keywords.values()]))
        result = function(*arguments, **keywords)
    target, values = formula((*arguments, *keywords.values()), *before[0], **before[1])
    nodes = run.shadows.of(values)
    if is_inexact(target) and (shadow := run.shadows.to_write(target, nodes is not None)) is not None:
        shadow[...] = 0.0 if nodes is None else nodes if shadow.dtype.kind == "c" else nodes.real
    return result


def writes(*targets: Any) -> Callable[[F], F]:
    """For a kernel that fills an array. The formula takes a tuple of the arguments as they are after the call, and
    then each as it was before. It returns the part that was written, and what that follows.
    """
    return _leaf_of(targets, 1, _writing)
