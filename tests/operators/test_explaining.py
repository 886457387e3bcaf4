import ast
import math
import re

import numpy as np
import pytest

import tangential as tg


def orbit(x, steps):
    for _ in range(steps):
        x = math.sin(x) * x + 1.0
    print(x)
    return x


def test_it_gives_the_tape_the_callbacks_and_the_code():
    text, first = tg.explain(orbit, 1.0, 1000), orbit.__code__.co_firstlineno
    per_step = sum(map(int, re.findall(r"in orbit: (\d+) bytes per iteration \(.*\), 1,000 times", text)))
    assert 8 <= per_step <= 24
    assert f"The tape takes {1000 * per_step:,} bytes for these arguments." in text
    assert f"{__file__}:{first + 3} in orbit: `print`" in text
    assert f"# test_explaining.py:{first + 2}: x = math.sin(x) * x + 1.0" in text
    assert "cos(" in text


def test_linear_code_stores_nothing():
    def decay(x):
        for _ in range(1000):
            x = 0.5 * x + 1.0
        return x

    assert re.search(r"reverse pass:\n  nothing.*Python:\n  never", tg.explain(decay, 1.0), re.S)


def tangled(x, depth=3):
    while x[0] < 5.0:
        x = np.cosh(x) if x[1] > 0 else x + np.outer(x, x) @ x
    return x if depth == 0 else tangled(np.sin(x), depth - 1)


def test_the_code_reads_as_python():
    text = tg.explain(tangled, np.ones(20))
    assert text.startswith("value_with_pullback(tangled)")
    assert "depends on the data" in text
    assert ast.parse(re.sub(r"(?m)^  ", "", text.partition("Code:\n")[2])).body


def test_operators_and_errors():
    assert tg.explain(tg.hessian(orbit), 1.0, 20).startswith("hessian(orbit)")
    assert "constant-result" in tg.explain(lambda x: 1.0, 1.0)
    with pytest.raises(tg.DifferentiationError, match="integer-conversion"):
        tg.explain(lambda x: x * int(x), 1.0)
