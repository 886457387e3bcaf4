"""The passes that reshape innermost loops so that they vectorize, on chosen loops and on random ones."""

import random
from functools import partial

import numpy as np
import pytest

import tangential as tg
from support import interpreter
from support.native import agree
from support.random_ir import count, integer, program_of, real, transformed
from tangential._ir.nodes import FLOAT64, INT, ONE, POINTER, ZERO, Attributes, Failure, Op
from tangential._optimize import finish, prepare
from tangential._optimize.dead_code import remove_dead_code
from tangential._optimize.distribution import distribute_loops
from tangential._optimize.forwarding import simplify_and_forward
from tangential._optimize.fresh_products import overwrite_with_products
from tangential._optimize.independence import mark_independent
from tangential._optimize.loop_splitting import split_loops
from tangential._optimize.placed_products import place_products
from tangential._optimize.powers import expand_powers
from tangential._optimize.scattering import defer_scatters
from tangential._optimize.segmenting import segment_loops

LENGTHS = [(0, 3), (1, 1), (2, 5), (7, 4), (40, 40), (128, 140), (140, 129)]


def arguments():
    return [[*np.random.default_rng(n).uniform(0.5, 2, (2, 300)), n, m] for n, m in LENGTHS]


def after(fill, *passes):
    return transformed(program_of(fill, POINTER, POINTER, INT, INT), [*passes, remove_dead_code], *arguments())


def innermost(program):
    """The names of the operations in each innermost loop."""
    bodies = [
        [each.name for each in loop.regions[0].walk()] for loop in program.entry.body.walk() if loop.name is Op.LOOP
    ]
    return [names for names in bodies if "loop" not in names]


def at(b, pointer, index):
    return b.load(pointer, index, FLOAT64)


def wrapped(b, index, extent):
    return b.select(b.scalar("less", index, ZERO), b.add(index, extent), index)


def test_periodic_indices_and_checks_leave_the_innermost_loop():
    def fill(b, x, y, n, m):
        def step(i, carried):
            b.check(b.scalar("less", i, m), Failure(ValueError, "index {}"), i)
            left, right = wrapped(b, b.subtract(i, ONE), n), b.scalar("modulo", b.add(i, m), n)
            return [b.scalar("sum", carried[0], b.multiply(at(b, x, left), at(b, y, right)))]

        return b.repeat(n, [real(0)], step)

    (body,) = innermost(after(fill, segment_loops, simplify_and_forward))
    assert {"select", "modulo", "check"}.isdisjoint(body)


@pytest.mark.parametrize(("start", "name"), [(2**63 - 20, "wrapping_add"), (20 - 2**63, "wrapping_subtract")])
def test_a_segment_ends_where_an_int_wraps_round(start, name):
    def fill(b, x, y, n, m):
        def step(i, carried):
            negative = b.scalar("less", b.scalar(name, integer(start), i), ZERO)
            return [b.scalar("sum", carried[0], at(b, x, b.select(negative, b.add(i, m), i)))]

        return b.repeat(n, [real(0)], step)

    assert count(after(fill, segment_loops), "loop") == 2


@pytest.mark.parametrize("read_afterwards", [False, True])
def test_periodic_accumulations_get_a_loop_each_unless_they_are_read(read_afterwards):
    def fill(b, x, y, n, m):
        def step(i, _):
            b.accumulate(y, i, at(b, x, i))
            b.accumulate(y, wrapped(b, b.subtract(i, ONE), n), real(3))
            if read_afterwards:
                b.store(x, i, at(b, y, i))
            return []

        b.repeat(n, [], step)

    loops = innermost(after(fill, mark_independent, segment_loops, defer_scatters))
    assert [body.count("accumulate") for body in loops] == ([2] if read_afterwards else [1, 1])


def test_functions_leave_a_recurrence_unless_it_depends_on_them():
    def fill(b, x, y, n, m):
        def step(i, carried):
            state, total = carried
            following = b.add(b.scalar("tanh", state), b.scalar("sin", at(b, x, i)))
            b.store(y, i, following)
            return [following, b.subtract(total, b.scalar("exp", following))]

        return b.repeat(n, [real(1), real(0)], step)

    loops = innermost(after(fill, distribute_loops))
    assert [{"sin", "tanh", "exp"}.intersection(body) for body in loops] == [{"sin"}, {"tanh"}, {"exp"}]


def test_a_loop_splits_where_a_branch_on_its_counter_changes_sides():
    def fill(b, x, y, n, m):
        def step(i, _):
            first = b.scalar("less", b.add(i, ONE), m)
            b.store(y, i, *b.branch(first, lambda: [at(b, x, i)], lambda: [at(b, x, b.add(i, m))]))
            return []

        b.repeat(n, [], step)

    program = after(fill, split_loops)
    assert (count(program, "loop"), count(program, "if")) == (2, 0)


def test_slices_of_one_length_get_one_extent():
    def fill(b, x, y, n, m):
        def length(start, end):
            first, stop = b.scalar("minimum", integer(start), n), b.scalar("maximum", b.add(n, integer(end)), ZERO)
            return b.scalar("maximum", b.subtract(stop, first), ZERO)

        assert length(2, 0) is length(1, -1) is length(0, -2) is not length(1, 0)
        return [length(1, -1)]

    program = program_of(fill, POINTER, POINTER, INT, INT)
    assert [interpreter.run(program, None, None, n, 0)[0] for n in range(5)] == [0, 0, 0, 1, 2]


@pytest.mark.parametrize(("shift", "independent"), [(0, True), (1, False)])
def test_a_loop_is_independent_only_if_no_iteration_reads_what_another_wrote(shift, independent):
    def fill(b, x, y, n, m):
        b.repeat(n, [], lambda i, _: b.store(x, b.add(i, integer(shift)), b.add(at(b, x, i), at(b, y, i))) or [])

    (loop,) = after(fill, mark_independent).entry.body.operations
    assert bool(loop.attributes.independent) == independent


@pytest.mark.parametrize("exponent", [-8, -1.5, -1, -0.5, 0.5, 1.5, 3, 7.5, 0.3, 9])
def test_small_powers_become_products(exponent):
    program = after(lambda b, x, y, n, m: [b.scalar("power", at(b, x, n), real(exponent))], expand_powers)
    assert count(program, "power") == (exponent in (0.3, 9))


def random_loop(seed):
    """Indices stay below 300, since both lengths are at most 140."""
    choice = random.Random(seed).choice

    def fill(b, x, y, n, m):
        own = b.allocate(integer(300), FLOAT64, zeroed=True)

        def position(i):
            moved = choice([i, b.subtract(n, i), b.subtract(i, m), b.add(i, i), m, ZERO])
            return b.add(moved, integer(choice([-2, -1, 0, 0, 1, 3])))

        def condition(i):
            return b.scalar(choice(["less", "less_equal", "equal", "not_equal"]), position(i), position(i))

        def index(i):
            return choice([
                lambda: i,
                lambda: b.add(i, integer(choice([1, 2]))),
                lambda: b.scalar("modulo", position(i), choice([n, m])),
                lambda: wrapped(b, b.subtract(i, ONE), n),
                lambda: b.select(condition(i), i, b.add(i, m)),
                lambda: b.scalar("minimum", m, b.scalar("maximum", position(i), ZERO)),
                lambda: b.multiply(i, b.convert(b.scalar("less", m, n), INT)),
            ])()  # fmt: skip

        def add_and_store(total, value, i):
            if choice([False, True]):
                b.store(own, i, value)
            return [b.add(total, b.scalar("sin", value))]

        def step(i, carried):
            total, values = carried[0], list(carried[1:])
            for number in range(choice([2, 4, 6])):
                values.append(at(b, choice([x, x, x, y, own]), index(i)))
                value = b.scalar(choice(["sin", "negate"]), b.add(choice(values), choice(values)))
                action = choice(["add", "subtract", "accumulate", "accumulate", "store", "check", "branch"])
                if action == "check":
                    holds = b.scalar("or", condition(i), b.scalar("less", position(i), integer(100)))
                    b.check(holds, Failure(ValueError, f"check {number} at {{}}"), i)
                elif action == "branch":
                    test = choice([condition(i), b.scalar("less", position(i), choice([m, integer(3)]))])
                    (total,) = b.branch(test, partial(add_and_store, total, value, i), partial(list, [total]))
                elif action in ("add", "subtract"):
                    total = b.scalar(action, total, value)
                else:
                    getattr(b, action)(choice([y, own, own]), index(i), b.multiply(value, real(0.25)))
            return [total, *(b.scalar("sin", choice(values)) for _ in carried[1:])]

        return [*b.repeat(n, [real(0), real(1)][: choice([1, 1, 2])], step), own]

    return program_of(fill, POINTER, POINTER, INT, INT)


@pytest.mark.parametrize("first", range(0, 40, 20))
def test_random_loops_do_the_same(first, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_VERIFY", "1")
    for seed in range(first, first + 20):
        program = transformed(random_loop(seed), [prepare, finish], *arguments())
        if seed % 3 == 0 and not count(program, "check"):
            agree(program, *arguments())


@pytest.mark.parametrize("spare", [0, 3])
@pytest.mark.parametrize("is_first_use", [True, False])
def test_a_product_fills_a_new_buffer(spare, is_first_use):
    def fill(b, x, y, n, m):
        rows, columns = (b.scalar("minimum", b.scalar("maximum", each, ZERO), integer(9)) for each in (n, m))
        size = b.add(b.multiply(rows, columns), integer(spare))
        target = b.allocate(size, FLOAT64, zeroed=True)
        if not is_first_use:
            b.repeat(size, [], lambda i, _: b.store(target, i, real(1)) or [])
        matrices = [target, ZERO, columns, ONE, x, ZERO, integer(5), ONE, x, ZERO, columns, ONE]
        b.emit(Op.MATMUL, [*matrices, rows, columns, integer(5)], (), Attributes(element=FLOAT64))
        b.repeat(size, [], lambda i, _: b.store(y, i, b.load(target, i, FLOAT64)) or [])
        return []

    program = after(fill, overwrite_with_products)
    (product,) = [operation for operation in program.entry.body.walk() if operation.name is Op.MATMUL]
    assert product.attributes.overwrites == is_first_use
    agree(program, *arguments())


@pytest.mark.parametrize("obstacle", [None, "part", "reversed", "factor changes", "into a factor", "not zeroed"])
def test_a_product_is_made_where_it_is_copied_to(obstacle):
    def fill(b, x, y, n, m):
        rows, columns = (b.scalar("minimum", b.scalar("maximum", each, ONE), integer(9)) for each in (n, m))
        size, factor = b.multiply(rows, columns), b.allocate(integer(100), FLOAT64)
        b.repeat(integer(100), [], lambda i, _: b.store(factor, i, at(b, x, i)) or [])
        own, goal = b.allocate(size, FLOAT64, zeroed=True), factor if obstacle == "into a factor" else y
        if obstacle == "not zeroed":
            b.store(own, ZERO, real(1))
        matrices = [own, ZERO, columns, ONE, factor, ZERO, integer(5), ONE, factor, ZERO, columns, ONE]
        b.emit(Op.MATMUL, [*matrices, rows, columns, integer(5)], (), Attributes(element=FLOAT64))
        b.store(factor if obstacle == "factor changes" else y, ZERO, real(7))

        def copy(i, _):
            b.store(goal, b.subtract(size, i) if obstacle == "reversed" else b.add(i, rows), at(b, own, i))
            return []

        b.repeat(rows if obstacle == "part" else size, [], copy)
        return [at(b, factor, rows)]

    program = after(fill, place_products)
    assert count(program, "allocate") == 1 + bool(obstacle)
    agree(program, *arguments())


def test_additions_in_a_branch_keep_their_order():
    def rounded(x, total):
        for each in x:
            if each > 0:
                total += 1.5 * 2**52
                total -= 1.5 * 2**52
            else:
                total += each
        return total

    assert tg.compiled(rounded)(np.ones(33), 2.4) == 2.0
