import numpy as np
import pytest

from support.native import (
    NULL,
    agree,
    call,
    callback,
    capacity,
    entry_of,
    fill_function,
    integer,
    live_blocks,
    native,
    no_leak,
    program_of,
    real,
    repeat_while,
    reserve,
)
from support.random_graphs import check_random_graphs, node
from tangential._backend.compiler import llvm_text
from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, ONE, POINTER, ZERO, Function, Op

DTYPES = {FLOAT64: np.float64, FLOAT32: np.float32, INT: np.int64, BOOL: np.bool_}
TWO = integer(2)


@pytest.mark.parametrize("type", DTYPES, ids=repr)
def test_elements_of_each_type(type):
    def fill(b, source):
        count = capacity(b, source, type)
        copy = b.allocate(ZERO, type)

        def step(i, _):
            reserve(b, copy, b.add(i, TWO), type)
            b.store(copy, i, b.load(source, i, type))
            return []

        b.repeat(count, [], step)
        return [count, copy]

    entry = entry_of(fill, POINTER)
    for count in (1, 5, 300_000, 17, 300_000):
        source = (np.arange(count) % 3).astype(DTYPES[type])
        found, address, memory = entry(source)
        assert found == count
        np.testing.assert_array_equal(memory.view(address, source.dtype), [*source, 0])


def test_reused_blocks_are_zeroed_when_asked():
    def fill(b, count):
        def step(_, carried):
            fresh, grown = b.allocate(count, FLOAT64, zeroed=True), b.allocate(ONE, FLOAT64, zeroed=True)
            reserve(b, grown, count)
            reserve(b, grown, integer(-1))

            def visit(i, inner):
                total = b.add(inner[0], b.add(b.load(fresh, i, FLOAT64), b.load(grown, i, FLOAT64)))
                b.store(fresh, i, real(1))
                b.store(grown, i, real(1))
                return [total]

            return b.repeat(count, carried, visit)

        return b.repeat(integer(4), [real(0)], step)

    entry = entry_of(fill, INT)
    assert [entry(count)[0] for count in (1, 9, 1000, 50_000, 20_000)] == [0.0] * 5


def test_a_small_local_buffer_is_on_the_stack():
    def fill(b, i, x):
        local = b.allocate(integer(4), FLOAT64, zeroed=True)
        b.store(local, i, x)
        first = b.load(local, ONE, FLOAT64)
        b.emit(Op.CLEAR, [local])
        return [first, b.load(local, i, FLOAT64), capacity(b, local)]

    program = program_of(fill, INT, FLOAT64)
    assert "allocate" not in llvm_text(program)
    agree(program, (1, 2.0), (3, 2.0))


def test_mirror_keeps_sharing_and_cycles_and_clear_keeps_pointers():
    def fill(b, array):
        inner = node(b, NULL, array, real(1))
        outer = node(b, inner, array, real(2))
        b.store(inner, ZERO, outer, "left")
        copy, twin, nothing = b.emit(Op.MIRROR, [outer, array, NULL], [POINTER] * 3).results
        b.emit(Op.CLEAR, [outer])
        below = b.load(copy, ZERO, POINTER, "left")
        pairs = [(b.load(below, ZERO, POINTER, "left"), copy), (b.load(below, ONE, POINTER, "right"), twin)]
        pairs += [(below, inner), (twin, array), (b.load(outer, ZERO, POINTER, "left"), inner)]
        numbers = [b.load(record, TWO, FLOAT64, "number") for record in (below, inner, outer)]
        return [twin, nothing, *numbers, *[b.emit(Op.SAME, pair, [BOOL]).result for pair in pairs]]

    agree(program_of(fill, POINTER), (np.arange(5.0),))


def test_a_very_long_chain_is_mirrored_and_freed_without_recursion():
    def fill(b, count):
        (head,) = b.repeat(count, [NULL], lambda _, carried: [node(b, carried[0], NULL, real(1))])

        def follow(_, current):
            following = b.load(current, ZERO, POINTER, "left")
            return [b.invert(b.emit(Op.SAME, [following, NULL], [BOOL]).result), following]

        return repeat_while(b, b.emit(Op.MIRROR, [head], [POINTER]).results, follow)[:1]

    with no_leak():
        assert entry_of(fill, INT)(200_000) == (200_000, None)


def test_a_loop_that_allocates_stays_in_constant_memory():
    seen = []

    def fill(b, count, size):
        holder = b.allocate(ONE, POINTER)

        def step(i, carried):
            new = b.allocate(size, FLOAT64, zeroed=True)
            b.store(new, ZERO, b.add(b.load(carried[0], ZERO, FLOAT64), real(1)))
            b.store(holder, ZERO, node(b, NULL, carried[0], real(0)))
            is_last = b.scalar("equal", b.add(i, ONE), count)
            b.branch(is_last, lambda: callback(b, lambda _: seen.append(live_blocks()), []))
            return [new]

        return [b.load(*b.repeat(count, [b.allocate(size, FLOAT64, zeroed=True)], step), ZERO, FLOAT64)]

    entry = entry_of(fill, INT, INT)
    with no_leak():
        before = live_blocks()
        assert entry(1_000_000, 10) == (1e6, None)
    assert seen[0] - before <= 4


def test_a_loaded_pointer_survives_its_slot_being_overwritten():
    replace = fill_function(Function("replace"), lambda b, record: b.store(record, ZERO, NULL, "left"), POINTER)

    def fill(b, count, by_call):
        def overwrite(record):
            call(b, replace, [record]) if by_call else b.store(record, ZERO, NULL, "left")

        array = b.allocate(count, FLOAT64)
        b.store(array, ZERO, real(7))
        record = node(b, array, NULL, real(0))
        loaded = b.load(record, ZERO, POINTER, "left")
        overwrite(record)
        return [b.allocate(count, FLOAT64, zeroed=True), b.load(loaded, ZERO, FLOAT64)]

    for by_call in (False, True):
        agree(program_of(lambda b, count: fill(b, count, by_call), INT), (3,))


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(seed):
    check_random_graphs(seed)


@pytest.mark.parametrize("count", [2**44, 2**60, 2**63 - 1])
def test_an_absurd_size_is_a_memory_error(count):
    def fill(b, allocated, reserved):
        buffer = b.allocate(allocated, FLOAT64, zeroed=True)
        reserve(b, buffer, reserved)
        return [buffer]

    entry = native(program_of(fill, INT, INT)).entry
    with no_leak():
        for arguments in ((count, 0), (1, count), (100_000, count)):
            with pytest.raises(MemoryError):
                entry(*arguments)
        assert entry(1, 2)[0]
