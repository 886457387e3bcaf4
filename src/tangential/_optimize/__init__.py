"""The optimizer. Each entry point changes a program in place; each pass returns whether it may have changed it."""

from __future__ import annotations

import os
from collections.abc import Callable

from tangential._ir.nodes import Program
from tangential._ir.verifier import verify
from tangential._optimize.branch_merging import merge_branches
from tangential._optimize.build_fusion import fuse_builds
from tangential._optimize.collapsing import collapse_nests
from tangential._optimize.conditional_totals import hoist_totals
from tangential._optimize.contraction import contract_buffers
from tangential._optimize.dead_code import remove_dead_code
from tangential._optimize.deferred_checks import defer_checks
from tangential._optimize.distribution import distribute_loops
from tangential._optimize.extremes import part_extremes
from tangential._optimize.forwarding import simplify_and_forward
from tangential._optimize.fresh_products import overwrite_with_products
from tangential._optimize.gathering import separate_gathers
from tangential._optimize.independence import mark_independent
from tangential._optimize.jamming import jam_rows
from tangential._optimize.lanes import run_in_lanes
from tangential._optimize.latches import count_latches
from tangential._optimize.loop_fusion import fuse_loops
from tangential._optimize.loop_splitting import split_loops
from tangential._optimize.lowering import lower_builds
from tangential._optimize.markers import drop_markers
from tangential._optimize.notes import drop_unread_notes, store_notes
from tangential._optimize.placed_products import place_products
from tangential._optimize.powers import expand_powers
from tangential._optimize.promotion import promote_buffers
from tangential._optimize.recycling import recycle_arguments
from tangential._optimize.reductions import carry_accumulations
from tangential._optimize.scattering import defer_scatters
from tangential._optimize.segmenting import segment_loops
from tangential._optimize.stencils import gather_stencils
from tangential._optimize.unrolling import unroll_for_promotion, unroll_short_loops
from tangential._optimize.wavefronts import run_in_waves
from tangential._optimize.zero_filling import fold_zeroing
from tangential._optimize.zero_skipping import skip_zeros

__all__ = ["finish", "lower", "optimize", "prepare"]

_MOST_ROUNDS = 4


def lower(program: Program) -> None:
    """Only removes `build`, `offset` and `note`."""
    _run(program, lower_builds, store_notes)


def prepare(program: Program) -> None:
    """Before differentiation. Leaves no `build` or `offset`."""
    _run(program, drop_unread_notes, remove_dead_code)
    if _run(program, promote_buffers, fuse_builds, hoist_totals):
        _run(program, drop_unread_notes, remove_dead_code)
    _simplify(program)


def optimize(program: Program) -> None:
    """Between levels of differentiation."""
    _run(program, drop_unread_notes, remove_dead_code)
    _simplify(program)


def _simplify(program: Program) -> None:
    if _promote(program):
        _run(program, hoist_totals)
    _tidy(program)
    for _ in range(_MOST_ROUNDS):
        if not _run(program, count_latches):
            break
        _tidy(program)
    if _run(program, merge_branches, mark_independent, fuse_loops) | _promote(program):
        _tidy(program)


def finish(program: Program, is_thrifty: bool = False) -> None:
    """After the last level of differentiation. If it `is_thrifty`, no memory is spent on speed."""
    _run(program, drop_markers, expand_powers)
    optimize(program)
    # A table's cells have to carry nothing, so they go on diagonals before their accumulations become sums.
    if _run(program, contract_buffers, fold_zeroing, run_in_waves, carry_accumulations):
        _promote(program)
        _tidy(program)
    if _run(program, collapse_nests, unroll_short_loops):
        _promote(program)
        _tidy(program)
    if _run(program, jam_rows):
        _tidy(program)
    if _repeat(program, split_loops) | _run(program, segment_loops):
        _tidy(program)
    if _run(program, skip_zeros, *[run_in_lanes] * (not is_thrifty)):
        _run(program, remove_dead_code)
    if _run(program, distribute_loops, gather_stencils, defer_scatters, separate_gathers):
        _run(program, remove_dead_code)
    if _run(program, defer_checks):
        _promote(program)
        _run(program, hoist_totals)
        _tidy(program)
    if _run(program, part_extremes, place_products):
        _run(program, remove_dead_code)
    _run(program, drop_unread_notes, store_notes, overwrite_with_products, recycle_arguments)


def _tidy(program: Program) -> None:
    _run(program, simplify_and_forward, remove_dead_code)


def _promote(program: Program) -> bool:
    """Promoting a record can make the buffers that it held private in turn."""
    return _repeat(program, unroll_for_promotion, promote_buffers)


def _repeat(program: Program, *passes: Callable[[Program], bool]) -> bool:
    rounds = 0
    while rounds < _MOST_ROUNDS and _run(program, *passes):
        rounds += 1
    return rounds > 0


def _run(program: Program, *passes: Callable[[Program], bool]) -> bool:
    changed = False
    for run_pass in passes:
        bodies = {function: function.body for function in program.functions()}
        if run_pass(program):
            changed = True
            program.discard(*(body for function, body in bodies.items() if body is not function.body))
            if os.environ.get("TANGENTIAL_VERIFY") == "1":
                verify(program)
    return changed
