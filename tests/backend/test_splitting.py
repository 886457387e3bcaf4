import numpy as np
import pytest

from support.native import agree, capacity, program_of
from support.random_graphs import check_random_graphs, check_random_program
from tangential._backend import llvm_text, splitting
from tangential._ir.nodes import FLOAT64, INT, POINTER, Failure


@pytest.mark.parametrize("check", [check_random_program, check_random_graphs])
@pytest.mark.parametrize("seed", range(100, 110))
def test_random_programs_in_tiny_parts(check, seed, monkeypatch):
    for name, weight in {"LARGEST_WHOLE": 5, "LARGEST_WHOLE_LOOP": 150, "LARGEST_PART": 3 + seed % 20}.items():
        monkeypatch.setattr(splitting, name, weight)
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
