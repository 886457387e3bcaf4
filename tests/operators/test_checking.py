import ctypes
import math
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.system import C_LIBRARY

lookup = ctypes.CDLL(C_LIBRARY).exp2
lookup.argtypes, lookup.restype = [ctypes.c_double], ctypes.c_double


@dataclass
class Ball:
    speed: float
    path: tg.Vector

    def steps(self, dt: float) -> float:
        return dt * int(self.speed)


def drag(speed):
    return 0.5 * lookup(speed) * speed**2


def distance(ball: Ball) -> float:
    return drag(ball.speed)


def summary(function, *examples, **options):
    first = getattr(function, "__code__", None) and function.__code__.co_firstlineno
    return sorted((each.lineno - first, each.code) for each in tg.check(function, *examples, **options))


def test_an_error_reads_as_designed():
    (error,) = tg.check(distance)
    assert isinstance(error, tg.DifferentiationError)
    assert str(error).splitlines() == [
        "error[opaque-call]: cannot differentiate `lookup`, which has no Python source",
        f"  {__file__}:{drag.__code__.co_firstlineno + 1} in drag",
        "      return 0.5 * lookup(speed) * speed**2",
        "                   ^^^^^^^^^^^^^",
        f"  called from {__file__}:{error.lineno + 4} in distance, differentiated with respect to `ball`",
        "help: register a rule with @tg.derivative(of=lookup), or pass tg.without_derivative(speed)",
    ]


def faulty(x: float, flag: bool) -> float:
    global last
    total = x * int(x)
    total += lookup(x)
    if x == 1.0:
        last = x
    if x > 1e9:

        class Local:
            pass

        total += float(str(x))
    return total


def test_one_run_reports_everything_in_branches_not_taken_too():
    expected = [(2, "integer-conversion"), (3, "opaque-call"), (5, "active-global")]
    expected += [(8, "unsupported"), (11, "string-conversion")]
    assert summary(faulty, 0.5, True) == summary(faulty) == expected
    with pytest.raises(tg.DifferentiationError) as caught:
        tg.gradient(faulty)(0.5, True)
    assert (caught.value.code, len(caught.value.__notes__)) == ("integer-conversion", 4)


def test_only_types_rule_a_branch_out():
    def function(x, extra=None, exact=True):
        if isinstance(x, np.ndarray) or extra is not None:
            return lookup(x)
        return x if exact else int(x) * x

    assert summary(function, 1.0, None, True) == [(3, "integer-conversion")]


def test_nothing_runs(capsys):
    def function(x, log, generator):
        print("ran")
        x[0] = generator.normal() + np.random.rand()
        log.append(1.0)
        return x.sum()

    x, log, generator = np.ones(3), [], np.random.default_rng(0)
    states = generator.bit_generator.state, np.random.get_state()[2]
    assert tg.check(function, x, log, generator) == []
    assert "never" not in tg.explain(function, x, log, generator)
    assert (capsys.readouterr().out, x[0], log) == ("", 1.0, [])
    assert (generator.bit_generator.state, np.random.get_state()[2]) == states


def test_wrt_methods_and_operators():
    assert [each.code for each in tg.check(Ball.steps)] == ["integer-conversion"]
    assert tg.check(Ball.steps, wrt="dt") == tg.check(Ball(1.0, np.ones(2)).steps) == []
    assert [each.code for each in tg.check(Ball.steps, wrt="missing")] == ["unknown-parameter"]
    assert tg.check(np.sin, np.ones(3)) == tg.check(math.sin) == []
    assert [each.code for each in tg.check(tg.gradient(np.sin), np.ones(3))] == ["non-scalar-result"]
    assert tg.check(tg.hessian(lambda x: x**3)) == []
    assert [(each.code, each.filename) for each in tg.check(lookup)] == [("opaque-call", __file__)]


def test_what_annotations_leave_open_is_guessed():
    def function(a: np.ndarray, x, count):
        return sum(a[row, 0] * int(x[row]) for row in range(count))

    assert summary(function, wrt="x") == [(1, "integer-conversion")]
    assert summary(lambda x: x.missing, 1.0) == [(0, "unchecked")]


def test_a_constant_result_and_how_to_silence_it():
    assert summary(lambda x: 1.0) == summary(lambda x, y: y, 1.0, 2.0) == [(0, "constant-result")]
    assert summary(lambda x: tg.without_derivative(x * x)) == summary(lambda x: tg.without_derivative(1.0)) == []
    assert summary(lambda x: x - math.floor(x)) == summary(lambda x: x * int(tg.without_derivative(x))) == []


def test_a_warning_is_given_on_every_compilation_and_points_at_the_line():
    function = lambda x: 1.0
    for x in (1.0, np.float64(1.0)):
        with pytest.warns(tg.DifferentiationWarning) as caught:
            tg.gradient(function)(x)
        assert (caught[0].filename, caught[0].lineno) == (__file__, function.__code__.co_firstlineno)
        assert caught[0].message.code == "constant-result"


def test_a_constant_derivative_is_no_warning():
    assert tg.check(tg.hessian(lambda x: 2 * x)) == tg.check(tg.gradient(tg.gradient(lambda x: 2 * x))) == []
    assert [each.code for each in tg.check(tg.hessian(lambda x: 2.0))] == ["constant-result"]
