import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from support.native import (
    NULL,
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
from support.system import interrupted_after, needs_fork
from tangential._backend import Memory, load
from tangential._backend.compiler import compile_program
from tangential._backend.support import core
from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, ONE, POINTER, TRUE, ZERO, Failure, Function, Program

NEGATIVE = Failure(ValueError, "{} is negative")


def squares(b, count):
    """A new array of squares, and its sum. It fails, after allocating, if the count is odd."""
    array = b.allocate(count, FLOAT64)

    def step(i, carried):
        b.store(array, i, b.convert(b.multiply(i, i), FLOAT64))
        return [b.add(carried[0], b.load(array, i, FLOAT64))]

    (total,) = b.repeat(count, [real(0)], step)
    b.check(b.scalar("equal", b.scalar("and", count, ONE), ZERO), Failure(ValueError, "{} is odd"), count)
    return [array, total]


@pytest.fixture(scope="module")
def squares_entry():
    return entry_of(squares, INT)


def test_arguments_are_converted():
    entry = entry_of(lambda _, *parameters: parameters, FLOAT64, FLOAT32, INT, BOOL)
    assert entry(Fraction(1, 2), 0.1, np.int8(-1), [0]) == (0.5, float(np.float32(0.1)), -1, True, None)
    assert entry(-1, np.float32(-1), True, 0.0) == (-1.0, -1.0, 1, False, None)
    for error, arguments in [
        (TypeError, ("1", 1, 1, 1)),
        (TypeError, (1, 1, 1.5, 1)),
        (OverflowError, (1, 1, 2**63, 1)),
        (ValueError, (1, 1, 1, np.ones(2))),
        (TypeError, (1, 1, 1)),
        (TypeError, (1, 1, 1, 1, "memory")),
    ]:
        with pytest.raises(error):
            entry(*arguments)


def test_arrays_are_used_in_place():
    entry = entry_of(lambda b, array: [array, capacity(b, array), NULL], POINTER)
    array = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    array.flags.writeable = False
    references = sys.getrefcount(array)
    address, count, null, memory = entry(array)
    assert (count, null, isinstance(memory, Memory)) == (6, 0, True)
    assert memory.source(address) is array
    assert np.shares_memory(memory.view(address, np.float64), array)
    assert not memory.view(address, np.float64).flags.writeable
    assert entry(address, memory) == (address, 6, 0, memory)
    del memory
    assert sys.getrefcount(array) == references
    assert entry(np.zeros(0))[1] == entry(0)[1] == 0
    with pytest.raises(ValueError, match="contiguous"):
        entry(np.zeros(6)[::2])


def test_a_view_keeps_only_its_own_data(squares_entry):
    with no_leak():
        before = live_blocks()
        address, _, memory = squares_entry(4)
        memory.allocate(10**6)
        view, other = memory.view(address, np.float64), memory.view(address, "f8")
        assert memory.source(address) is None
        del memory
        assert live_blocks() == before + 1
        squares_entry(4)
        view[0] = -1
        assert other.tolist() == [-1, 1, 4, 9]
        del view, other


def test_python_builds_records_that_native_code_changes():
    def fill(b, record):
        old = b.load(record, ZERO, POINTER, "array")
        reserve(b, old, integer(1000))
        b.store(record, ZERO, b.allocate(ONE, FLOAT64, zeroed=True), "array")
        return [b.add(b.load(old, ONE, FLOAT64), b.load(record, ONE, FLOAT64, "number"))]

    entry, array = entry_of(fill, POINTER), np.array([1.0, 2.0])
    with no_leak():
        memory = Memory()
        record, wrapped = memory.allocate(16, references=1), memory.wrap(array)
        slots = memory.view(record, np.int64)
        slots[0], memory.view(record, np.float64)[1] = wrapped, 0.5
        assert entry(record, memory) == (2.5, memory)
        assert memory.view(slots[0], np.float64).tolist() == [0.0]
        assert memory.view(wrapped, np.float64).tolist() == [1.0, 2.0] + [0.0] * 998
        assert memory.source(wrapped) is None
        assert memory.view(memory.allocate(0, -1), np.int64).size == 0
        del memory, slots


@pytest.mark.parametrize(
    ("error", "use"),
    [
        (MemoryError, lambda memory: memory.allocate(2**62)),
        (TypeError, lambda memory: memory.allocate()),
        (TypeError, lambda memory: memory.allocate(8, other=1)),
        (TypeError, lambda memory: memory.wrap([1.0])),
        (ValueError, lambda memory: memory.view(0, np.float64)),
        (TypeError, lambda memory: memory.view(memory.allocate(8), "no such type")),
    ],
)
def test_misuse_of_a_memory(error, use):
    with pytest.raises(error):
        use(Memory())


def test_callbacks_pass_every_type_and_may_enter_again(squares_entry):
    def handler(memory, x, count, flag, address):
        assert (x, count, flag) == (0.5, 4, True) and memory.source(address) is array
        result, total, _ = squares_entry(count, memory)
        assert squares_entry(count)[1] == total
        return total, 0.1, -1, False, result, array * 2

    def fill(b, *operands):
        *numbers, first, second = callback(b, handler, operands, FLOAT64, FLOAT32, INT, BOOL, POINTER, POINTER)
        return [*numbers, b.load(first, integer(3), FLOAT64), b.load(second, ONE, FLOAT64)]

    array = np.arange(3.0)
    with no_leak():
        results = entry_of(fill, FLOAT32, INT, BOOL, POINTER)(0.5, 4, True, array)
    assert results == (14.0, float(np.float32(0.1)), -1, False, 9.0, 2.0, None)


def test_arrays_that_a_callback_returns_are_let_go_promptly():
    counts = []

    def handler(_):
        counts.append(live_blocks())
        return [np.ones(3)]

    def fill(b, count):
        def step(_, carried):
            return [b.add(carried[0], b.load(*callback(b, handler, [], POINTER), ONE, FLOAT64))]

        return b.repeat(count, [real(0)], step)

    assert entry_of(fill, INT)(1000) == (1000.0, None)
    assert max(counts) <= counts[0]


def test_a_callback_that_raises_or_returns_nonsense():
    returned = []

    def fill(b, count):
        return [b.allocate(count, FLOAT64), *callback(b, lambda _: returned.pop(), [], FLOAT64)]

    entry = entry_of(fill, INT)
    with no_leak():
        with pytest.raises(IndexError):
            entry(3)
        for nonsense in (None, (), (1.0, 2.0), ("one",)):
            returned.append(nonsense)
            with pytest.raises(TypeError):
                entry(3)


def test_no_leak_over_many_calls_failing_ones_included(squares_entry):
    with no_leak():
        held = None
        for count in range(100_000):
            try:
                address, _, memory = squares_entry(count % 4)
                memory.view(address, np.float64)
            except ValueError:
                assert count % 2
            held = core().statistics()[1] if count == 99 else held
        assert core().statistics()[1] == held
        del memory


def test_resume_many_times():
    def start(b, x):
        record, tape = b.allocate(integer(3), FLOAT64, references=2), b.allocate(ONE, FLOAT64)
        b.store(tape, ZERO, x)
        b.store(record, ZERO, tape, "tape")
        return [record]

    def resume(b, record):
        result, seed = b.allocate(ONE, FLOAT64), b.load(record, integer(2), FLOAT64, "seed")
        b.check(b.scalar("less_equal", real(0), seed), NEGATIVE, seed)
        b.store(result, ZERO, b.multiply(b.load(b.load(record, ZERO, POINTER, "tape"), ZERO, FLOAT64), seed))
        b.store(record, ONE, result, "result")

    functions = fill_function(Function("entry"), start, FLOAT64), fill_function(Function("resume"), resume, POINTER)
    executable, counts = native(Program(*functions)), set()
    with no_leak():
        record, memory = executable.entry(3.0)
        for seed in range(200):
            memory.view(record, np.float64)[2] = -1
            with pytest.raises(ValueError, match="negative"):
                executable.resume(memory, record)
            memory.view(record, np.float64)[2] = seed
            executable.resume(memory, record)
            assert memory.view(memory.view(record, np.int64)[1], np.float64).tolist() == [3.0 * seed]
            counts.add(live_blocks())
        del memory
    assert len(counts) == 1


def test_code_lives_as_long_as_its_entry():
    entry = entry_of(squares, INT)
    engine = weakref.ref(entry.__self__[-1])
    gc.collect()
    assert entry(4)[1] == 14
    del entry
    assert engine() is None


def test_threads(squares_entry):
    shared = Memory()

    def work(count):
        for _ in range(30):
            address, _, memory = squares_entry(count, shared) if count % 3 == 0 else squares_entry(count)
            assert np.array_equal(memory.view(address, np.float64), np.arange(count) ** 2)
        return entry_of(squares, INT)(4)[1]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(5000, 5012, 2))) == [14] * 6


def test_a_long_run_releases_the_gil():
    def fill(b, flags):
        b.store(flags, ZERO, ONE)
        repeat_while(b, [], lambda _: [b.scalar("equal", b.load(flags, ONE, INT), ZERO)], integer(2**36))
        return [b.load(flags, ONE, INT)]

    entry, flags = entry_of(fill, POINTER), np.zeros(2, np.int64)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(entry, flags)
        while not flags[0]:
            pass
        flags[1] = 1
        assert running.result() == (1, None)


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_while_another_thread_runs_and_compiles(squares_entry):
    done = threading.Event()

    def churn():
        while not done.is_set():
            entry_of(squares, INT)(100_000)

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(3):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                try:
                    os._exit(squares_entry(4)[1] != 14 or entry_of(squares, INT)(4)[1] != 14)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
        thread.join()


def chaos(b, x):
    return b.multiply(b.multiply(x, real(3.9)), b.subtract(real(1), x))


def endless_while(b, x, count):
    return repeat_while(b, [x], lambda _, x: [b.scalar("less", x, real(2)), chaos(b, x)])


def endless_count(b, x, count):
    return b.repeat(count, [x], lambda _, carried: [chaos(b, *carried)])


def endless_sweeps(b, x, count):
    size = b.scalar("minimum", count, integer(10**6))
    array = b.allocate(size, FLOAT64, zeroed=True)
    b.repeat(count, [], lambda *_: b.repeat(size, [], lambda i, _: b.accumulate(array, i, x) or []))
    return [array]


def endless_calls(b, x, count):
    def twice(b, x, depth):
        def recur(x):
            return call(b, function, [x, b.subtract(depth, ONE)], FLOAT64)

        return b.branch(b.scalar("less", ZERO, depth), lambda: recur(*recur(x)), lambda: [chaos(b, x)])

    function = Function("twice")
    return call(b, fill_function(function, twice, FLOAT64, INT), [x, integer(100)], FLOAT64)


def endless_nothing(b, x, count):
    repeat_while(b, [], lambda _: [b.scalar("less", x, real(2))])


@pytest.mark.parametrize("fill", [endless_while, endless_count, endless_sweeps, endless_calls, endless_nothing])
def test_a_signal_stops_a_run(fill):
    entry = entry_of(fill, FLOAT64, INT)
    with no_leak(), interrupted_after(0.02):
        entry(0.3, 2**60)


@pytest.fixture(scope="module")
def descend():
    def fill(b, depth):
        local = b.allocate(integer(100), INT, zeroed=True)
        b.store(local, b.scalar("modulo", depth, integer(100)), ONE)
        (below,) = b.branch(
            b.scalar("equal", depth, ZERO), lambda: [ZERO], lambda: call(b, function, [b.subtract(depth, ONE)], INT)
        )
        return [b.add(below, b.load(local, b.scalar("modulo", below, integer(100)), INT))]

    function = Function("descend")
    return native(Program(fill_function(function, fill, INT))).entry


def test_runaway_recursion(descend):
    assert descend(sys.getrecursionlimit() - 10) == (sys.getrecursionlimit() - 9, None)
    for depth in (sys.getrecursionlimit() + 10, -1):
        with pytest.raises(RecursionError):
            descend(depth)


def test_recursion_never_overflows_the_stack(descend):
    limit, size = sys.getrecursionlimit(), threading.stack_size(128 * 1024)
    sys.setrecursionlimit(10**9)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(descend, 10).result() == (11, None)
            assert isinstance(pool.submit(descend, -1).exception(), RecursionError)
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(size)


def test_object_code_is_repeatable_and_runs_in_another_process(tmp_path):
    def fill(b, x):
        b.check(b.scalar("less", real(0), x), NEGATIVE, x)
        return [b.scalar("gamma", x), b.scalar("cos", x), *squares(b, integer(4))[1:], TRUE]

    object_code, sites = compile_program(program_of(fill, FLOAT64))
    assert compile_program(program_of(fill, FLOAT64)).object_code == object_code
    assert [site.attributes.failure for site in sites] == [NEGATIVE]
    Path(tmp_path, "code").write_bytes(object_code)
    script = """if True:
        import pathlib, sys
        from tangential import _backend
        from tangential._runtime import cache
        _backend.use_cache(cache.read, cache.write if sys.argv[1] == "cold" else sys.exit)
        print(_backend.load(pathlib.Path("code").read_bytes(), [None]).entry(5.0))
    """
    environment = {**os.environ, "TANGENTIAL_CACHE_DIR": "cache", "PYTHONPATH": os.pathsep.join(sys.path)}
    for state in ("cold", "warm"):
        printed = subprocess.check_output([sys.executable, "-c", script, state], cwd=tmp_path, env=environment)
        assert printed.decode().strip() == str(load(object_code, [None]).entry(5.0))
