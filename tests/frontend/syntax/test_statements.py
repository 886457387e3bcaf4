"""Control flow, exceptions and matching."""

import contextlib
import enum
import math
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, differentiated_at, evaluated_at

X = np.linspace(0.3, 1.7, 12)


@differentiated_at(X)
def test_for_else_with_break(x):
    total = 0
    for limit in (0.9, 5.0):
        for value in x:
            if value > limit:
                total += value**2
                break
        else:
            total += x[0] * 7
    return total


@differentiated_at(X)
def test_return_from_nested_loops(x):
    for i in range(len(x)):
        j = 0
        while j < i:
            if x[i] * x[j] > 1.0:
                return x[i] ** 2 * x[j]
            j += 1
    return 0.0


@differentiated_at(1.3)
def test_while_true_and_walrus(x):
    guess = 1.0
    while True:
        if abs(change := 0.5 * (guess + x / guess) - guess) < 1e-14:
            break
        guess += change
    else:
        guess = 0.0
    return guess


@differentiated_at(X, 20)
def test_integer_accumulator_becomes_an_array(x, count):
    total = 0
    for k in range(count):
        total += x * math.sin(k)
    return np.sum(total**2)


@differentiated_at(X)
def test_optional_carried_round_a_loop(x):
    previous, total = None, 0.0
    for value in x:
        if previous is not None and value > previous:
            total += (value - previous) ** 2 * value
        previous = value
    return total + (previous or 0.0)


@differentiated_at(X)
def test_rank_grows_in_a_while_loop(x):
    while x.ndim < 3:
        x = x[None]
    return np.sum(x[0, 0] ** 3)


@differentiated_at(X)
def test_chained_comparisons_and_boolean_values(x):
    total = 0.0
    for value in x:
        total += (0.5 < value <= 1.2 and value**2) or -value
    return total


@differentiated_at(X)
def test_starred_targets_and_deletion(x):
    first, *middle, last = x
    (a, b), c = (first, last), middle
    del first
    return a * b + sum(c) ** 2


@evaluated_at((3,), (0,), (-2,))
def test_unbound_variable_is_caught(n):
    if n > 0:
        found = 2 * n
    try:
        return found
    except UnboundLocalError:
        return -1


def checked_root(x):
    if x < 0:
        raise ValueError(f"negative: {x}")
    return np.sqrt(x)


@differentiated_at(X - 0.8)
def test_except_else_finally(x):
    total, seen = 0.0, 0
    for value in x:
        try:
            root = checked_root(value)
        except (KeyError, ValueError):
            total -= value**2
            continue
        except Exception:
            total = 0.0
        else:
            total += root
        finally:
            seen += 1
    return total * seen


@evaluated_at((X, 3), (X, 40), (X, 0))
def test_builtin_errors_are_caught(x, k):
    try:
        try:
            return x[k] + 10 // k
        except ZeroDivisionError as error:
            return float(len(str(error)) > 0)
        finally:
            x[0] += 1
    except LookupError:
        return -1.0


@evaluated_at((1,), (2,), (3,))
def test_reraise_and_arguments(k):
    try:
        try:
            if k == 1:
                raise KeyError(k, 5)
            if k == 2:
                raise Custom
        except KeyError:
            raise
    except KeyError as error:
        return error.args[1]
    except Custom:
        return -1
    return 0


class Custom(Exception):
    pass


@evaluated_at(("1.5",), ("no",))
def test_an_exception_from_python_is_caught(text):
    try:
        return float(text * np.random.default_rng(0).integers(1, 2))
    except ValueError:
        return -1.0


class Recorder:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        self.log.append(1)
        return 2.0

    def __exit__(self, cls, error, traceback):
        self.log.append(2 if cls is None else 3)
        return cls is not None and issubclass(cls, ValueError)


@evaluated_at((1.0, []), (-1.0, []), (9.0, []))
def test_context_managers(x, log):
    with np.errstate(all="ignore"), contextlib.nullcontext(3.0) as three, Recorder(log) as two:
        if x > 5:
            return three
        x = two * checked_root(x)
    return x


@dataclass
class Circle:
    radius: float


@dataclass
class Box:
    width: float
    height: float


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2


@differentiated_at(1.3, Mode.SLOW, 4)
def test_match(x, mode, count):
    total = 0.0
    for shape in (Circle(x), Box(x, 2 * x), [x, x, x], {"side": x}, None, "text"):
        match shape:
            case Circle(radius) if radius > 5:
                total -= 1
            case Circle(radius=r):
                total += r * r
            case Box(w, h):
                total += w * h
            case [head, *rest]:
                total += head * len(rest)
            case {"side": side}:
                total += side**3
            case None | str():
                total *= 1.5
    match mode, count:
        case Mode.FAST, _:
            return total
        case _, 1 | 2:
            return 2 * total
        case _, int(n):
            return n * total


def divide(a, b):
    assert b != 7, f"b is {b}"
    return a // b


@pytest.mark.parametrize(
    ("function", "arguments", "error", "text"),
    [
        (lambda x, k: x[k], (X, 12), IndexError, "index 12 is out of bounds for axis 0 with size 12"),
        (lambda x: np.sum(x + x[1:]), (X,), ValueError, r"shapes \(12,\) \(11,\)"),
        (lambda x, k: x * divide(4, k), (1.0, 0), ZeroDivisionError, "by zero"),
        (lambda x, k: x * divide(4, k), (1.0, 7), AssertionError, "b is 7"),
        (lambda x: checked_root(x), (-1.0,), ValueError, "negative: -1.0"),
        (lambda x, k: x * (k * k), (1.0, 2**40), OverflowError, "64 bits"),
        (lambda x: {"a": x}["b"], (1.0,), KeyError, "b"),
        (lambda x: Circle(x).side, (1.0,), AttributeError, "side"),
        (lambda x: x + None, (1.0,), TypeError, "NoneType"),
        (lambda x: divide(x), (1.0,), TypeError, "missing"),
        (lambda x: x + undefined, (1.0,), NameError, "undefined"),  # noqa: F821
    ],
)
def test_raises_as_python_does_at_the_users_line(function, arguments, error, text):
    with pytest.raises(error, match=text) as caught:
        tg.gradient(function)(*arguments)
    assert not isinstance(caught.value, tg.DifferentiationError)
    lines = [entry.lineno + 1 for entry in caught.traceback if str(entry.path) == __file__]
    assert function.__code__.co_firstlineno in lines


def test_every_refused_statement_is_reported():
    def function(x):
        class Local:
            pass

        y = eval("x")
        return x * y

    with pytest.raises(tg.DifferentiationError) as caught:
        tg.gradient(function)(1.0)
    assert caught.value.lineno == function.__code__.co_firstlineno + 1
    assert len(caught.value.__notes__) == 1 and 'eval("x")' in caught.value.__notes__[0]


@differentiated_at(X)
def test_a_return_in_finally_wins(x):
    def f():
        try:
            return x[0]
        finally:
            if x[1] > 0:
                return x[1] ** 2

    return f()


@differentiated_at(X)
def test_suppress(x):
    t = x[0]
    with contextlib.suppress(IndexError):
        t = x[50]
    return t


@contextlib.contextmanager
def scaled(circle, factor):
    before = circle.radius
    circle.radius *= factor
    try:
        yield circle
    except KeyError:
        before *= 3
    finally:
        circle.radius = before


@differentiated_at(X)
def test_a_generator_as_a_context_manager(x):
    def inside(circle, value):
        with scaled(circle, value) as same:
            if value > 1.5:
                raise KeyError
            if value > 1:
                return same.radius
        return -circle.radius

    circle = Circle(x[0])
    return sum(inside(circle, value) * circle.radius for value in x)


class Stop(Exception):
    def __init__(self, value):
        super().__init__("stop")
        self.value = value


@differentiated_at(X)
def test_an_exception_carries_a_value(x):
    try:
        raise Stop(x[0] * 2)
    except Stop as e:
        return e.value**2


@pytest.mark.parametrize("keyword", ["if", "elif"])
def test_long_runs_of_exits_and_of_clauses(keyword, tmp_path):
    action = "return y * {k}" if keyword == "if" else "y *= {k} * x"
    lines = ["def f(x):", "    y = x * x", "    if x < 0: y = 0"]
    lines += [f"    {keyword} x < {k}: {action.format(k=k)}" for k in range(1, 25)] + ["    return y + x"]
    path, space = tmp_path / "long.py", {}
    path.write_text("\n".join(lines))
    exec(compile(path.read_text(), path, "exec"), space)
    for x in (0.5, 8.5, 9.5, 20.5, 30.5):
        assert_gradient_agrees(space["f"], x)
