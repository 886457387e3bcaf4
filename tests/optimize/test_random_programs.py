import pytest

from support.random_ir import count, random_arguments, random_program, transformed
from tangential._optimize import finish, lower, optimize, prepare


@pytest.mark.parametrize("first", range(0, 300, 50))
@pytest.mark.parametrize("stages", [(prepare, finish), (lower, optimize)], ids=["everything", "builds kept"])
def test_optimized_programs_do_the_same(first, stages, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_VERIFY", "1")
    for seed in range(first, first + 50):
        program = transformed(random_program(seed), stages, random_arguments(seed), random_arguments(seed + 1))
        assert count(program, "build") == count(program, "offset") == 0
