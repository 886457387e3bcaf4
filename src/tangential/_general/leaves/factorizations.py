"""SuperLU. A solve is differentiated with the factors that gave its value."""

from __future__ import annotations

from typing import Any

import scipy

from tangential._general.leaves.marking import following
from tangential._general.running.calls import callee, unknown
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.swapping import with_hooks
from tangential._general.running.table import leaf
from tangential._general.state.run import Run, suspended


@leaf("scipy.sparse.linalg: spsolve")
def solve(run: Run, function: Any, /, A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    """UMFPACK would not give up its factors."""
    if not Reach(run.shadows, [A, b]).is_active or (hooked := with_hooks(function)) is None:
        return unknown(run, function, A, b, permc_spec, use_umfpack)
    return hooked(A, b, permc_spec, False)


@leaf("scipy.sparse.linalg._dsolve._superlu: gssv")
def factorize_and_solve(run: Run, function: Any, /, *given: Any, options: dict[str, Any]) -> Any:
    """A matrix that is compressed by rows is the transpose of one by columns."""
    size, _, numbers, indices, pointers, right, is_by_columns = given
    matrix, mode = callee(scipy.sparse.csc_array)((numbers, indices, pointers), (size, size)), "TN"[is_by_columns]
    try:
        with suspended():
            factors = scipy.sparse.linalg.splu(matrix, options["ColPerm"])
            x = factors.solve(right, mode)
    except RuntimeError:  # it is singular
        return unknown(run, function, *given, options=options)
    return following(run, x, HOOKS.solved_by_factors(x.copy(), factors, matrix, right, mode)), 0


@leaf("scipy.sparse.linalg: splu")
def factorize(run: Run, function: Any, /, A: Any, *arguments: Any, **keywords: Any) -> Any:
    if callee(scipy.sparse.issparse)(A) and A.format == "csc":
        callee(A.sum_duplicates)()  # as it is about to
    factors = unknown(run, function, A, *arguments, **keywords)
    run.memos[id(factors)] = factors, callee(scipy.sparse.csc_array)(A, copy=True)
    return factors


@leaf("scipy.sparse.linalg: SuperLU.solve")
def solve_factorized(run: Run, function: Any, factors: Any, /, rhs: Any, trans: str = "N") -> Any:
    matrix = run.memos.get(id(factors), (None, None))[1]
    if matrix is None and run.shadows.loss_of(factors):  # incomplete ones solve no equation that is known
        return unknown(run, function, factors, rhs, trans)
    result = function(factors, rhs, trans)
    if not Reach(run.shadows, [matrix, rhs]).is_active:
        return result
    return following(run, result, HOOKS.solved_by_factors(result.copy(), factors, matrix, rhs, trans))
