"""Each pass on a small program that it should change, and on one like it that it must not."""

import numpy as np
import pytest

from support.random_ir import build, count, integer, nest, offset, program_of, real, transformed
from tangential._ir.nodes import FLOAT64, INT, ONE, POINTER, ZERO, Failure, Op
from tangential._optimize.branch_merging import merge_branches
from tangential._optimize.build_fusion import fuse_builds
from tangential._optimize.collapsing import collapse_nests
from tangential._optimize.contraction import contract_buffers
from tangential._optimize.dead_code import remove_dead_code
from tangential._optimize.forwarding import simplify_and_forward
from tangential._optimize.loop_fusion import fuse_loops
from tangential._optimize.lowering import lower_builds
from tangential._optimize.markers import drop_markers
from tangential._optimize.promotion import promote_buffers
from tangential._optimize.reductions import carry_accumulations
from tangential._optimize.stencils import gather_stencils
from tangential._optimize.unrolling import unroll_for_promotion, unroll_short_loops
from tangential._optimize.zero_filling import fold_zeroing

FAILURE = Failure(ValueError, "failed")
EXTENTS = [(0, 3), (3, 0), (1, 1), (2, 5), (5, 4)]


def after(fill, *passes):
    """`fill(builder, x, y, n, m)`, after the passes, which must not change what it does."""
    arguments = [[*np.random.default_rng(n).normal(size=(2, 40)), n, m] for n, m in EXTENTS]
    return transformed(program_of(fill, POINTER, POINTER, INT, INT), [*passes, remove_dead_code], *arguments)


def at(b, pointer, index):
    return b.load(pointer, integer(index) if isinstance(index, int) else index, FLOAT64)


def outermost(program):
    return [operation.name for operation in program.entry.body.operations]


def total(b, limit, term):
    return b.repeat(limit, [real(0)], lambda i, carried: [b.scalar("sum", carried[0], term(i))])


def test_lowering_leaves_a_nest_of_loops():
    def fill(b, x, y, n, m):
        return [build(b, (n, m), lambda i, j: at(b, x, offset(b, (j, i), (m, n))))]

    program = after(fill, lower_builds)
    assert [count(program, name) for name in ("build", "offset", "loop")] == [0, 0, 2]


@pytest.mark.parametrize("overwritten", [False, True])
def test_a_build_is_fused_unless_its_source_changes_first(overwritten):
    def fill(b, x, y, n, m):
        waves = build(b, (n,), lambda i: b.scalar("sin", at(b, x, i)))
        b.store(x if overwritten else y, ZERO, real(7))
        return total(b, n, lambda i: at(b, waves, i))

    assert count(after(fill, fuse_builds), "allocate") == overwritten


def test_a_costly_build_that_is_broadcast_is_kept():
    def fill(b, x, y, n, m):
        waves = build(b, (m,), lambda j: b.scalar("sin", at(b, x, j)))
        return total(b, n, lambda i: total(b, m, lambda j: b.multiply(at(b, waves, j), at(b, y, i)))[0])

    assert count(after(fill, fuse_builds), "allocate") == 1


def test_dead_code_takes_unread_buffers_and_leaves_checks_and_visible_writes():
    def fill(b, x, y, n, m):
        unread = b.allocate(n, FLOAT64)
        nest(b, (n,), lambda i: b.store(unread, i, at(b, x, i)))
        b.store(y, ZERO, real(1))
        b.check(b.scalar("less", n, m), FAILURE)

    assert outermost(after(fill)) == ["store", "less", "check"]


def test_a_small_buffer_is_carried_through_loops_and_branches():
    def fill(b, x, y, n, m):
        pair = b.allocate(integer(2), FLOAT64, zeroed=True)

        def step(i):
            b.accumulate(pair, b.scalar("and", i, ONE), at(b, x, i))
            b.branch(b.scalar("less", i, m), lambda: b.store(pair, ZERO, at(b, pair, 1)) or ())

        nest(b, (n,), step)
        return [at(b, pair, 0), at(b, pair, 1)]

    assert count(after(fill, promote_buffers), "allocate") == 0


def test_unrolling_gives_a_buffer_constant_indices():
    def fill(b, x, y, n, m):
        small = b.allocate(integer(6), FLOAT64)
        nest(b, (integer(6),), lambda i: b.store(small, i, at(b, x, i)))
        return total(b, integer(5), lambda i: at(b, small, b.add(i, ONE)))

    assert count(after(fill, promote_buffers), "allocate") == 1
    assert count(after(fill, unroll_for_promotion, promote_buffers), "allocate") == 0


@pytest.mark.parametrize(("trips", "loops"), [(3, 0), (30, 1)])
def test_only_short_loops_are_unrolled(trips, loops):
    program = after(lambda b, x, y, n, m: total(b, integer(trips), lambda i: at(b, x, i)), unroll_short_loops)
    assert count(program, "loop") == loops


@pytest.mark.parametrize("may_overlap", [False, True])
def test_a_stored_value_is_forwarded_past_other_places_only(may_overlap):
    def fill(b, x, y, n, m):
        b.store(x, n, real(1))
        b.store(x, m if may_overlap else b.add(n, ONE), real(2))
        return [at(b, x, n)]

    assert count(after(fill, simplify_and_forward), "load") == may_overlap


@pytest.mark.parametrize("checked", [False, True])
def test_an_overwritten_store_stays_if_an_error_may_show_it(checked):
    def fill(b, x, y, n, m):
        b.store(x, ZERO, real(1))
        if checked:
            b.check(b.scalar("less", n, m), FAILURE)
        b.store(x, ZERO, real(2))

    assert count(after(fill, simplify_and_forward), "store") == 1 + checked


@pytest.mark.parametrize("first", [False, True])
def test_an_unchanging_check_leaves_its_loop_if_it_comes_first(first):
    def fill(b, x, y, n, m):
        steps = [lambda i: b.store(y, i, real(1)), lambda i: b.check(b.scalar("less", m, integer(3)), FAILURE)]
        nest(b, (n,), lambda i: [step(i) for step in steps[:: -1 if first else 1]])

    assert ("check" in outermost(after(fill, simplify_and_forward))) == first


def test_a_loop_that_only_counts_becomes_arithmetic():
    def fill(b, x, y, n, m):
        return b.repeat(b.subtract(n, ONE), [m], lambda _, carried: [b.add(carried[0], integer(3))])

    assert count(after(fill, simplify_and_forward), "loop") == 0


def test_branches_on_one_condition_merge():
    def fill(b, x, y, n, m):
        condition = b.scalar("less", n, m)
        (first,) = b.branch(condition, lambda: [at(b, x, n)], lambda: [at(b, x, m)])
        twice = b.add(first, first)
        b.branch(condition, lambda: b.store(y, n, twice) or (), lambda: b.store(x, m, twice) or ())
        return [twice]

    assert count(after(fill, merge_branches), "if") == 1


@pytest.mark.parametrize(("shift", "loops"), [(0, 1), (1, 2)])
def test_loops_fuse_only_if_equal_iterations_alone_depend(shift, loops):
    def fill(b, x, y, n, m):
        nest(b, (n,), lambda i: b.store(y, i, b.scalar("sin", at(b, x, i))))
        return total(b, n, lambda i: at(b, y, b.add(i, integer(shift))))

    assert count(after(fill, fuse_loops), "loop") == loops


def test_loops_that_hand_on_arrays_are_never_called_independent():
    def fill(b, x, y, n, m):
        def step(_, carried):
            return [build(b, (m,), lambda j: b.multiply(at(b, carried[0], j), at(b, y, j)))]

        return [b.repeat(n, [build(b, (m,), lambda j: at(b, x, j))], step)[0] for _ in range(2)]

    loops = [each for each in after(fill, lower_builds, fuse_loops).entry.body.operations if len(each.results) > 1]
    assert loops
    assert not any(loop.attributes.independent for loop in loops)


@pytest.mark.parametrize("looks_back", [False, True])
def test_a_buffer_shrinks_to_the_row_that_one_iteration_uses(looks_back):
    def fill(b, x, y, n, m):
        rows = b.allocate(b.multiply(b.add(n, ONE), m), FLOAT64, zeroed=True)

        def row(i):
            ahead = b.add(i, ONE)
            nest(b, (m,), lambda j: b.store(rows, b.linear_index((ahead, j), (n, m)), at(b, x, b.add(i, j))))
            return total(b, m, lambda j: at(b, rows, b.linear_index((i if looks_back else ahead, j), (n, m))))[0]

        return total(b, n, row)

    assert ("allocate" in outermost(after(fill, contract_buffers))) == looks_back


@pytest.mark.parametrize("spare", [0, 1])
def test_zeroing_is_dropped_only_if_a_loop_covers_the_buffer(spare):
    def fill(b, x, y, n, m):
        size = b.add(n, integer(spare))
        sums = b.allocate(size, FLOAT64, zeroed=True)
        nest(b, (n,), lambda i: b.accumulate(sums, i, at(b, x, i)))
        return total(b, size, lambda i: at(b, sums, i))

    assert count(after(fill, fold_zeroing, simplify_and_forward), "accumulate") == spare


@pytest.mark.parametrize("read", [False, True])
def test_an_accumulation_at_one_place_is_carried_unless_the_loop_reads_it(read):
    def fill(b, x, y, n, m):
        nest(b, (n,), lambda i: b.accumulate(y, m, at(b, y if read else x, i)))

    program = after(fill, carry_accumulations, promote_buffers)
    (loop,) = [each for each in program.entry.body.operations if each.name is Op.LOOP]
    assert any(each.name is Op.ACCUMULATE for each in loop.regions[0].walk()) == read


@pytest.mark.parametrize(("gap", "loops"), [(0, 1), (1, 2)])
def test_a_nest_collapses_only_if_its_rows_touch(gap, loops):
    def fill(b, x, y, n, m):
        def copy(i, j):
            b.store(y, b.linear_index((i, j), (n, m)), at(b, x, b.linear_index((i, j), (n, b.add(m, integer(gap))))))

        nest(b, (n, m), copy)

    assert count(after(fill, collapse_nests), "loop") == loops


@pytest.mark.parametrize("backwards", [False, True])
def test_a_stencil_writes_each_element_once(backwards):
    def fill(b, x, y, n, m):
        def spread(i):
            for shift in (0, 1, 3):
                start = b.subtract(n, i) if backwards else i
                b.accumulate(y, b.add(start, integer(shift)), b.multiply(at(b, x, i), real(shift + 2)))

        nest(b, (n,), spread)

    (loop,) = [each for each in after(fill, gather_stencils).entry.body.operations if each.name is Op.LOOP]
    assert sum(each.name is Op.ACCUMULATE for each in loop.regions[0].walk()) == 1


def test_markers_leave_their_values():
    def fill(b, x, y, n, m):
        return [b.scalar("surrogate", b.scalar("detach", at(b, x, 0)), at(b, y, 0))]

    assert outermost(after(fill, drop_markers)) == ["load"]
