import platform
import re

import numpy as np
import pytest

from support.native import agree, integer, native, program_of, real, reserve
from tangential._backend import target_description
from tangential._backend.compiler import assembly, llvm_text
from tangential._ir.nodes import FLOAT32, FLOAT64, INT, ONE, POINTER, ZERO

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 assembly")


def exp_sum(b, x, y, n):
    return b.repeat(n, [real(0)], lambda i, c: [b.scalar("sum", c[0], b.scalar("exp", b.load(x, i, FLOAT64)))])


def sum_without_memory(b, x, y, n):
    def term(i):
        return b.scalar("log", b.add(b.convert(i, FLOAT64), real(1)))

    return b.repeat(n, [real(0)], lambda i, c: [b.scalar("sum", c[0], term(i))])


def each(body, independent=False):
    """A program of one loop, around `body(builder, x, y, counter)`."""

    def fill(b, x, y, n):
        b.repeat(n, [], lambda i, _: body(b, x, y, i) or [], independent)

    return fill


def through_float32(b, x, y, i):
    b.store(y, i, b.convert(b.scalar("tanh", b.convert(b.load(x, i, FLOAT64), FLOAT32)), FLOAT64))


def carried_array(b, x, y, n):
    def step(_, carried):
        new = b.allocate(n, FLOAT64)
        b.repeat(n, [], lambda i, _: b.store(new, i, b.multiply(b.load(*carried, i, FLOAT64), real(0.9))) or [], True)
        return [new]

    return b.repeat(b.scalar("modulo", n, integer(5)), [x], step)


def counted_tape(b, x, y, n):
    tape = b.allocate(ZERO, FLOAT64)
    reserve(b, tape, n)
    b.repeat(n, [], lambda i, _: b.store(tape, i, b.multiply(b.load(x, i, FLOAT64), real(3))) or [])
    return [tape]


VECTORIZED = {
    "exp_sum": exp_sum,
    "sum_without_memory": sum_without_memory,
    "elementwise": each(lambda b, x, y, i: b.store(y, i, b.scalar("tanh", b.load(x, i, FLOAT64)))),
    "accumulate_each": each(lambda b, x, y, i: b.accumulate(y, i, b.load(x, i, FLOAT64)), independent=True),
    "accumulate_one": each(lambda b, x, y, i: b.accumulate(y, ONE, b.load(x, i, FLOAT64)), independent=True),
    "carried_array": carried_array,
    "counted_tape": counted_tape,
}


def arguments():
    generator = np.random.default_rng(0)
    return [(generator.normal(size=n + 2), generator.normal(size=n + 2), n) for n in (0, 1, 7, 203)]


@pytest.mark.parametrize("name", VECTORIZED)
def test_loop_vectorizes_with_no_test_for_overlap(name):
    program = program_of(VECTORIZED[name], POINTER, POINTER, INT)
    text = llvm_text(program, optimized=True)
    assert re.search(r"f(add|mul)[a-z ]* <\d+ x double>", text)
    assert "memcheck" not in text
    agree(program, *arguments())


@x86_only
@pytest.mark.parametrize("name", ["exp_sum", "elementwise"])
def test_the_baseline_target_uses_only_sse2(name, monkeypatch):
    program, host = program_of(VECTORIZED[name], POINTER, POINTER, INT), target_description()
    assert re.search(r"mulpd|fmadd\d+pd", assembly(program))
    monkeypatch.setenv("TANGENTIAL_CPU", "x86-64")
    text = assembly(program)
    assert "\tmulpd" in text
    assert not re.search(r"[yz]mm|\tv[a-z]+", text)
    assert target_description() != host
    agree(program, *arguments())


@x86_only
def test_wide_vectors_are_preferred(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_CPU", "x86-64-v4")
    assert "zmm" in assembly(program_of(exp_sum, POINTER, POINTER, INT))


def test_an_unknown_processor_is_refused(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_CPU", "abacus")
    with pytest.raises(ValueError, match="TANGENTIAL_CPU"):
        target_description()


def test_float32_in_a_loop():
    x, y = np.linspace(-2, 2, 100), np.zeros(100)
    native(program_of(each(through_float32), POINTER, POINTER, INT)).entry(x, y, 100)
    np.testing.assert_allclose(y, np.tanh(x), rtol=1e-6)


def stencil(b, x, y, i):
    for shift in range(3):
        b.accumulate(y, b.add(i, integer(shift)), b.load(x, i, FLOAT64))


def halved(b, x, y, i):
    b.accumulate(y, b.scalar("shift_right", i, ONE), b.load(x, i, FLOAT64))


def fixed_and_moving(b, x, y, i):
    b.accumulate(y, ONE, b.load(x, i, FLOAT64))
    b.accumulate(y, i, real(1))


def scratch(b, x, y, i):
    pair, which = b.allocate(integer(2), FLOAT64, zeroed=True), b.scalar("and", i, ONE)
    b.store(pair, which, b.load(x, i, FLOAT64))
    b.store(y, i, b.load(pair, ZERO, FLOAT64))


@pytest.mark.parametrize("body", [stencil, halved, fixed_and_moving, scratch])
def test_accumulations_and_scratch_may_collide_in_an_independent_loop(body):
    agree(program_of(each(body, independent=True), POINTER, POINTER, INT), *arguments())


def test_a_stride_of_zero_collides():
    def fill(b, x, y, n, stride):
        b.repeat(n, [], lambda i, _: b.accumulate(y, b.multiply(i, stride), b.load(x, i, FLOAT64)) or [], True)

    agree(program_of(fill, POINTER, POINTER, INT, INT), *[(*given, s) for given in arguments() for s in (0, 1)])


def test_a_sum_that_the_loop_reads_is_kept_in_memory():
    def body(b, x, y, i):
        b.accumulate(y, ONE, b.load(x, i, FLOAT64))
        b.store(x, i, b.load(y, ONE, FLOAT64))

    agree(program_of(each(body), POINTER, POINTER, INT), *arguments())


def test_an_accumulation_that_never_runs_touches_nothing():
    def body(b, x, y, i):
        never = b.scalar("less", real(100), b.load(x, i, FLOAT64))
        b.branch(never, lambda: b.accumulate(y, integer(2**44), real(1)) or [])

    agree(program_of(each(body), POINTER, POINTER, INT), *arguments())


@pytest.mark.parametrize("length", [0, 3, 128, 129])
def test_a_temporary_works_on_the_stack_and_off_it(length):
    def fill(b, x, y, n, size):
        def step(i, carried):
            row = b.allocate(size, FLOAT64, zeroed=True)
            b.repeat(size, [], lambda j, _: b.accumulate(row, j, b.load(x, i, FLOAT64)) or [], True)
            return b.repeat(size, carried, lambda j, c: [b.add(c[0], b.load(row, j, FLOAT64))])

        return b.repeat(n, [real(0)], step)

    agree(program_of(fill, POINTER, POINTER, INT, INT), *[(*given, length) for given in arguments()])
