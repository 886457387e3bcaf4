import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.native import agree, integer, native, no_leak, program_of, real, repeat_while, share_every_loop
from support.random_graphs import check_random_program
from support.system import interrupted_after, needs_fork
from tangential._backend import splitting
from tangential._backend.compiler import llvm_text
from tangential._ir.nodes import FLOAT32, FLOAT64, INT, ONE, POINTER, ZERO, Attributes, Failure, Op

BAD = Failure(ValueError, "element {} is {}")


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_THREADS", "3")


@pytest.fixture
def eager(monkeypatch):
    share_every_loop(monkeypatch)


def is_shared(program):
    return "support.share" in llvm_text(program)


def loop_of(step, *initial):
    """A program of one loop around `step(builder, x, y, counter, *carried)`."""

    def fill(b, x, y, n):
        return b.repeat(n, [*map(real, initial)], lambda i, carried: step(b, x, y, i, *carried) or [])

    return program_of(fill, POINTER, POINTER, INT)


def wave(b, x, i):
    return b.scalar("sin", b.load(x, i, FLOAT64))


def histogram(b, x, y, i, total):
    b.accumulate(y, b.scalar("modulo", b.multiply(i, i), integer(7)), wave(b, x, i))
    return [b.add(total, wave(b, x, i))]


def sum_through_control_flow(b, x, y, i, total):
    (total,) = b.repeat(i, [total], lambda j, inner: [b.subtract(inner[0], wave(b, x, j))])
    return b.branch(b.scalar("less", wave(b, x, i), real(0)), lambda: [b.add(real(1), total)], lambda: [total])


def with_scratch(b, x, y, i):
    scratch = b.allocate(b.add(i, ONE), FLOAT64, zeroed=True)
    b.store(scratch, i, wave(b, x, i))
    b.store(y, i, b.add(b.load(scratch, ZERO, FLOAT64), b.load(scratch, i, FLOAT64)))


def running_sum(b, x, y, i, total):
    b.store(y, i, total)
    return [b.add(total, wave(b, x, i))]


def check_then_write(b, x, y, i):
    b.check(b.scalar("less", wave(b, x, i), real(0.9)), BAD, i, i)
    b.store(y, i, real(1))


def square_at(step):
    def fill(b, x, y, i):
        two, start = integer(2), b.multiply(i, integer(step))
        matrices = [y, start, two, ONE, x, i, two, ONE, x, ZERO, two, ONE]
        b.emit(Op.MATMUL, [*matrices, two, two, two], (), Attributes(element=FLOAT64))

    return fill


SHARED = {
    "products side by side": (square_at(4),),
    "map": (lambda b, x, y, i: b.store(y, i, wave(b, x, i)),),
    "in place": (lambda b, x, y, i: b.store(x, i, wave(b, x, i)),),
    "scatter": (histogram, 2.5),
    "stencil": (lambda b, x, y, i: b.accumulate(y, i, real(1)) or b.accumulate(y, b.add(i, ONE), wave(b, x, i)),),
    "nested sum": (sum_through_control_flow, -1.0),
    "scratch": (with_scratch,),
}
SERIAL = {
    "products that overlap": (square_at(3),),
    "recurrence": (lambda b, x, y, i: b.store(x, b.add(i, ONE), wave(b, x, i)),),
    "last write wins": (lambda b, x, y, i: b.store(y, ZERO, wave(b, x, i)),),
    "running sum": (running_sum, 0.0),
    "doubling": (lambda b, x, y, i, total: [b.add(b.add(total, wave(b, x, i)), total)], 0.0),
    "alternating": (lambda b, x, y, i, total: [b.subtract(wave(b, x, i), total)], 0.0),
    "crossed sums": (lambda b, x, y, i, p, q: [b.add(q, wave(b, x, i)), b.add(p, real(1))], 0.0, 1.0),
    "writes after a check": (check_then_write,),
}


@pytest.mark.parametrize("name", [*SHARED, *SERIAL])
def test_only_independent_loops_are_shared(name, eager):
    program, generator = loop_of(*(SHARED | SERIAL)[name]), np.random.default_rng(0)
    assert is_shared(program) == (name in SHARED)
    agree(program, *[(*generator.normal(size=(2, 4 * n + 8)), n) for n in (-1, 0, 1, 2, 3, 65, 150)])


@pytest.mark.parametrize("seed", range(200, 212))
def test_random_programs(seed, eager, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(splitting, "LARGEST_WHOLE", 5)
    check_random_program(seed)


def test_float32_sums(eager):
    def fill(b, x, y, n):
        def step(i, carried):
            b.accumulate(y, b.scalar("modulo", i, integer(3)), b.load(x, i, FLOAT32))
            return [b.add(carried[0], b.load(x, i, FLOAT32))]

        return b.repeat(n, [b.load(x, ONE, FLOAT32)], step)

    x, y = np.arange(300, dtype=np.float32), np.ones(3, np.float32)
    assert native(program_of(fill, POINTER, POINTER, INT)).entry(x, y, 300)[0] == 1 + x.sum()
    assert np.array_equal(y, 1 + x.reshape(-1, 3).sum(0))


def run_histogram(entry, x):
    y = np.zeros(7)
    return entry(x, y, len(x))[0], y.tolist()


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    x, results = np.random.default_rng(0).normal(size=10**6), []
    for count in ("1", "2", "5", "1000"):
        monkeypatch.setenv("TANGENTIAL_THREADS", count)
        results.append(run_histogram(native(loop_of(histogram, 0.0)).entry, x))
    assert results == results[:1] * 4
    np.testing.assert_allclose(results[0][1], np.bincount(np.arange(10**6) ** 2 % 7, np.sin(x), 7), rtol=1e-9)


@pytest.mark.parametrize("setting", ["0", "-2", "many", "1.5"])
def test_a_bad_setting_is_refused(setting, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_THREADS", setting)
    with pytest.raises(ValueError, match="TANGENTIAL_THREADS"):
        native(loop_of(histogram, 0.0))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_teams_from_many_threads_and_after_a_fork():
    entry, x = native(loop_of(histogram, 0.0)).entry, np.random.default_rng(0).normal(size=400_000)
    expected = run_histogram(entry, x)
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(run_histogram, entry, x) for _ in range(12)]
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                os._exit(run_histogram(entry, x) != expected)
            finally:
                os._exit(2)
    assert [future.result() for future in futures] == [expected] * 12
    assert os.waitpid(child, 0)[1] == 0


def test_the_earliest_failure_is_raised():
    def step(b, x, y, i, total):
        b.check(b.scalar("less", b.load(x, i, FLOAT64), real(1)), BAD, i, b.load(x, i, FLOAT64))
        return [b.add(total, wave(b, x, i))]

    program = loop_of(step, 0.0)
    entry = native(program).entry
    assert is_shared(program)
    for first in (0, 15_000, 500_000, 999_999):
        x = np.zeros(10**6)
        x[first:] = 2.5
        with no_leak(), pytest.raises(ValueError, match=rf"element {first} is 2\.5"):
            entry(x, x, len(x))


def test_a_failed_allocation_is_a_memory_error(eager):
    def step(b, x, y, i):
        scratch = b.allocate(b.convert(b.load(x, i, FLOAT64), INT), FLOAT64, zeroed=True)
        b.store(y, i, b.load(scratch, ZERO, FLOAT64))

    entry, sizes = native(loop_of(step)).entry, np.ones(100)
    sizes[77] = 2.0**60
    with no_leak(), pytest.raises(MemoryError):
        entry(sizes, np.zeros(100), 100)


@pytest.mark.parametrize("endless", [(0,), (63,), range(64)])
def test_a_signal_stops_every_thread(endless, eager):
    def step(b, x, y, i):
        def chaos(_, z):
            return [b.scalar("less", z, real(2)), b.multiply(b.multiply(z, real(3.9)), b.subtract(real(1), z))]

        b.store(y, i, repeat_while(b, [b.load(x, i, FLOAT64)], chaos)[1])

    program, x = loop_of(step), np.full(64, 3.0)
    x[list(endless)] = 0.3
    entry = native(program).entry
    assert is_shared(program)
    for _ in range(3):
        with no_leak(), interrupted_after(0.02):
            entry(x, np.zeros(64), 64)
