import numpy as np
import pytest

from support.native import agree, capacity, program_of
from support.random_graphs import check_random_graphs, check_random_program
from tangential._backend import module, splitting
from tangential._backend.compiler import llvm_text
from tangential._ir.nodes import FLOAT64, INT, POINTER, Failure, Op


@pytest.mark.parametrize("check", [check_random_program, check_random_graphs])
@pytest.mark.parametrize("seed", range(100, 110))
def test_random_programs_in_tiny_parts(check, seed, monkeypatch):
    for name, weight in {"LARGEST_WHOLE": 5, "LARGEST_WHOLE_LOOP": 150, "LARGEST_PART": 3 + seed % 20}.items():
        monkeypatch.setattr(splitting, name, weight)
    monkeypatch.setattr(module, "LARGEST_UNIT", 200 if seed % 2 else 10_000)
    check(seed)


def layers(count):
    def fill(b, size, x, *weights):
        for number, weight in enumerate(weights):
            b.check(b.scalar("equal", capacity(b, weight), size), Failure(ValueError, f"layer {number}"))
            y = b.allocate(size, FLOAT64)

            def step(i, _):
                b.store(y, i, b.scalar("tanh", b.add(b.load(x, i, FLOAT64), b.load(weight, i, FLOAT64))))
                return []

            b.repeat(size, [], step, independent=True)
            x = y
        return [x]

    return program_of(fill, INT, *[POINTER] * (count + 1))


def test_layers_share_their_code_but_not_their_errors():
    assert llvm_text(layers(100)).count("define ") == llvm_text(layers(30)).count("define ")
    arrays = list(np.random.default_rng(0).normal(size=(31, 9)))
    agree(layers(30), (9, *arrays), (9, *arrays[:17], np.zeros(2), *arrays[18:]))


def test_only_a_part_that_has_several_calls_reads_a_table():
    assert "i32, ptr %table" in llvm_text(layers(30))
    assert "ptr noalias %table" in (text := llvm_text(wide(1200))) and " = entry " not in text
    assert any("i32, ptr %table" not in part for part in text.split("define void @part.")[1:])


def wide(count):
    """Many values go in, round a loop, through a branch and out."""

    def fill(b, turns, *values):
        def step(_, old):
            return [b.add(a, b.multiply(a, following)) for a, following in zip(old, [*old[1:], old[0]])]

        values = b.repeat(turns, list(values), step)
        arms = [b.open(Op.IF), b.open(Op.IF)]
        arms[0].outputs, arms[1].outputs = list(values), list(values)[::-1]
        return b.close_if(b.scalar("less", values[0], values[1]), *arms)

    return program_of(fill, INT, *[FLOAT64] * count)


def test_many_values_are_never_in_registers_together():
    assert llvm_text(wide(1200)).count(" phi ") < 10
    numbers = np.linspace(0.0, 0.1, 1200).tolist()
    agree(wide(1200), (0, *numbers), (3, *numbers), (2, *numbers[::-1]))
