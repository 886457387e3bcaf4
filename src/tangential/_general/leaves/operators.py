"""Linear operators as solvers see them: matrices, or the user's functions, which a sweep cannot call later."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy

from tangential._general.leaves.charts import copied
from tangential._general.leaves.marking import following
from tangential._general.running import foreign, swapping
from tangential._general.running.calls import aside, callee, resumed
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.swapping import with_hooks
from tangential._general.running.table import leaf
from tangential._general.state.places import Loss, refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import is_inexact
from tangential._general.state.tape import Port, Step

F = TypeVar("F", bound=Callable[..., Any])


def trial_loss() -> Loss:
    return refusal("solver-derivative", "the result depends on a point that the solver only tried", "use the solution")


def tried(run: Run, callback: Any, is_active: bool, *extra: Any) -> Any:
    """For a solver that runs suspended. What the callback makes of its points is poison, so its steps are dropped."""
    loss, tape, calls = trial_loss(), run.tape, list[None]()

    def complain(_: np.ndarray) -> Any:
        raise loss.error()

    def call(*points: Any) -> Any:
        steps, first = len(tape.steps), tape.count
        points = tuple(run.shadows.poison(copied(x), loss) if is_active and is_inexact(x) else x for x in points)
        try:
            return callee(callback)(*points, *extra)
        finally:
            if calls and is_active:  # the first call may fill a cache
                tape.steps[steps:] = [Step(Port(slice(first, tape.count), (tape.count - first,)), (), float, complain)]
            calls.append(None)

    return resumed(run, call)


class Stretch:
    """The linear map of one evaluation of a function, from the tape. It is swept with no call of that function."""

    def __init__(self, run: Run, function: Callable[[Any], Any], point: Any) -> None:
        probe = run.shadows.poison(copied(point), trial_loss())
        self.source, since = run.shadows.port(probe), len(run.tape.steps)
        self.target = aside(run, lambda: run.shadows.port(function(probe)))
        self.tape = run.tape.since(since)

    def push(self, tangent: np.ndarray) -> np.ndarray:
        assert self.source and self.target
        return self.tape.push_forward(self.source, tangent.reshape(self.source.shape), self.target).flatten()

    def pull(self, tangent: np.ndarray) -> np.ndarray:
        assert self.source and self.target
        return self.source.read(self.tape.pull_back(self.target, tangent.reshape(self.target.shape))).flatten()


def is_matrix(operator: Any) -> bool:
    return isinstance(operator, np.ndarray) or scipy.sparse.issparse(operator)


def times(operator: Any, x: Any, is_adjoint: bool = False) -> Any:
    """In a formula: a product that Python would not have made."""


@leaf(times)
def _times(run: Run, _: Any, operator: Any, x: Any, is_adjoint: bool = False, /) -> Any:
    return aside(run, lambda: callee(np.array)(HOOKS.product_with(operator, x, is_adjoint)))


def frozen(operator: Any, like: np.ndarray) -> Any:
    """In a formula: a constant matrix or `LinearOperator` in double precision, that multiplies vectors like this."""


@leaf(frozen)
def _frozen(run: Run, _: Any, operator: Any, like: np.ndarray, /) -> Any:
    dtype = np.result_type(like, float)
    with suspended():
        if is_matrix(operator):
            return scipy.sparse.csr_array(operator, dtype=dtype, copy=True)
    stretch = Stretch(run, lambda x: HOOKS.product_with(operator, x, False), np.ones(len(like), dtype))
    with suspended():
        if stretch.target is None:
            return scipy.sparse.csr_array(operator.shape, dtype=dtype)
        return scipy.sparse.linalg.LinearOperator(operator.shape, stretch.push, stretch.pull, dtype=dtype)


def for_solver(run: Run, value: Any, is_active: bool) -> Any:
    """An argument of a solver that runs suspended."""
    if is_matrix(value) or not (callable(value) or hasattr(value, "matvec")):
        return value
    if not hasattr(value, "matvec"):
        return tried(run, value, is_active)
    products = (hasattr(value, name) and tried(run, getattr(value, name), is_active) for name in ("matvec", "rmatvec"))
    return scipy.sparse.linalg.LinearOperator(
        value.shape, *(x or None for x in products), dtype=getattr(value, "dtype", None)
    )


def _linked(run: Run, result: Any, solution: Any, right: Any) -> Any:
    """SciPy returns a zero right side itself, but the solution has another derivative."""
    if isinstance(right, np.ndarray) and isinstance(solution, np.ndarray) and np.may_share_memory(solution, right):
        message = "this solver has returned its zero right side itself, and a write to one has changed the other"
        loss = refusal("write-through", message, "copy the solution")
        run.shadows.link(result[0], right, loss)
        run.shadows.link(right, result[0], loss)
    return result


def iterates(*targets: str) -> Callable[[F], F]:
    """`follows`, for an iterative solver. The formula takes the solver, its result, and its arguments by name.

    It gives None if the result is no solution. Where they can be run again, the iterations are then differentiated.
    """

    def register(formula: F) -> F:
        @leaf(*targets)
        def handler(run: Run, solver: Any, /, *arguments: Any, **keywords: Any) -> Any:
            reach = Reach(run.shadows, [*arguments, *keywords.values()])
            with suspended():
                given = dict(inspect.signature(solver).bind(*arguments, **keywords).arguments)
                plain = {name: for_solver(run, value, reach.is_active) for name, value in given.items()}
                is_plain = all(plain[name] is given[name] for name in given)
            # The classes of sparse matrices may have hooks by now, which would slow every iteration.
            with swapping.paused() if is_plain else suspended():
                result = solver(**plain)
            if not reach.is_active:
                return result
            run.calls["by its equations", solver.__name__] += 1
            if (derivative := callee(formula)(solver, copied(result), **given)) is not None:
                return _linked(run, following(run, copied(result), derivative), result[0], given.get("b"))
            if is_plain and (hooked := with_hooks(solver)):
                return hooked(*arguments, **keywords)
            message = f"`{solver.__name__}` has not converged, so its result has no derivative"
            return foreign.denied(run, copied(result), (), refusal("solver-derivative", message, "allow more steps"))

        return formula

    return register
