import contextlib
import ctypes
import datetime
import io
import logging
import math
import queue
import random
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.io
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.spatial
import scipy.special
import scipy.stats
from scipy.cluster import hierarchy

import tangential as tg
from support.numeric import assert_close, slopes
from support.rules import sourceless
from support.system import C_LIBRARY

DATA = np.linspace(0.5, 2.0, 12)
SPLINE = scipy.interpolate.CubicSpline(DATA, np.sin(DATA))
NORMAL = scipy.stats.norm(1.0, 2.0)


def error_of(operator, *arguments):
    with pytest.raises(tg.DifferentiationError) as caught:
        operator(*arguments)
    return caught.value


CONSTANTS = [
    lambda d: np.histogram(d, bins=3)[1],
    lambda d: np.unique(np.round(d), return_counts=True)[1],
    lambda d: np.polynomial.legendre.leggauss(len(d))[0],
    lambda d: np.polynomial.Polynomial.fit(d, d**2, 2)(d),
    lambda d: np.lexsort((d, -d)),
    lambda d: np.ma.masked_invalid(d).mean(),
    lambda d: np.lib.stride_tricks.sliding_window_view(d, 3).std(axis=1),
    lambda d: np.apply_along_axis(lambda row: row.max(), 1, d.reshape(3, -1)),
    lambda d: np.vectorize(lambda a: a if a > 1 else 0.0)(d),
    lambda d: np.linalg.matrix_rank(np.outer(d, d)),
    lambda d: np.roots(d[:3]).real,
    lambda d: np.emath.sqrt(d),
    lambda d: scipy.special.struve(1, d) + scipy.special.comb(len(d), 3),
    lambda d: scipy.special.hyp2f1(1.0, 2.0, 3.0, d[0]),
    lambda d: scipy.signal.butter(2, d[0])[1],
    lambda d: scipy.signal.find_peaks(np.sin(9 * d))[0],
    lambda d: scipy.stats.rankdata(d) + scipy.stats.linregress(d, d**2).slope,
    lambda d: scipy.stats.gaussian_kde(d)(d),
    lambda d: NORMAL.ppf(d / 3),
    lambda d: SPLINE.derivative()(d),
    lambda d: scipy.integrate.quad(lambda t: math.exp(-t * d[0]), 0.0, 1.0)[0],
    lambda d: scipy.integrate.solve_ivp(lambda t, y: -y, (0.0, 1.0), d).y[:, -1],
    lambda d: scipy.optimize.minimize(lambda y: np.sum((y - d) ** 2), d * 0).x,
    lambda d: scipy.optimize.linear_sum_assignment(np.cos(np.outer(d, d)))[1],
    lambda d: scipy.spatial.KDTree(d.reshape(-1, 2)).query(d[:2])[1],
    lambda d: scipy.sparse.diags([d], [0]).tocsr() @ d,
    lambda d: scipy.linalg.null_space(d.reshape(2, -1)) ** 2,
    lambda d: scipy.spatial.ConvexHull(np.cos(7 * d * d).reshape(-1, 2)).volume,
    lambda d: hierarchy.fcluster(hierarchy.linkage(d[:, None]), 2, "maxclust"),
    lambda d: scipy.signal.find_peaks(np.sin(9 * d), height=0)[1]["peak_heights"],
]


@pytest.mark.parametrize("constant", CONSTANTS, ids=lambda function: str(function.__code__.co_firstlineno))
def test_numpy_and_scipy_work_on_constants(constant):
    operator = tg.gradient(lambda x, data: x * np.sum(constant(data * 1.0)))
    for data in (DATA, np.linspace(0.6, 2.5, 24)):
        assert_close(operator(2.0, data), np.sum(constant(data)))


def test_generators_draw_as_python_does():
    def function(x, generator, legacy, own):
        data = generator.permutation(x.size)
        generator.shuffle(data)
        total = x[data] @ generator.dirichlet(np.ones(x.size)) + x[generator.integers(3)] * generator.gamma(2.0)
        for _ in range(3):
            total *= generator.choice([0.5, 2.0], p=[0.3, 0.7]) + legacy.rand() + own.gauss(0.0, 1.0)
        total += x[:2] @ generator.multivariate_normal(np.zeros(2), np.eye(2)) + x @ np.random.randn(x.size)
        total += scipy.stats.t.rvs(3, random_state=generator) * x[1] + np.random.default_rng(5).poisson(3.0) * x[2]
        return total * random.random()

    def run(callee, x):
        np.random.seed(1)
        random.seed(2)
        generators = np.random.default_rng(3), np.random.RandomState(4), random.Random(5)
        return callee(x, *generators), [each.random() for each in (*generators, np.random, random)]

    for _ in range(2):
        (value, gradient), following = run(tg.value_with_gradient(function), DATA)
        assert (pytest.approx(value), following) == run(function, DATA)
        assert_close(gradient, slopes(lambda x: run(function, x)[0], DATA))


def test_a_draw_with_a_differentiated_parameter_is_right_or_refused():
    located = lambda x: np.random.default_rng(0).normal(x, 2 * x)
    assert_close(tg.gradient(located)(1.0), slopes(located, 1.0))
    assert error_of(tg.gradient(lambda x: np.random.default_rng(0).gamma(x)), 1.0).code == "opaque-call"


def test_opaque_values_enter_arithmetic_by_conversion_or_annotation():
    make, read = sourceless("lambda n: {'n': n}"), sourceless("lambda table: table['n']")
    ones = sourceless("lambda *shape: np.ones(shape)")

    def function(x, n):
        table = make(n)
        number: float = read(table)
        vector: np.ndarray = ones(n)
        matrix: tg.Matrix = ones(n, 2)
        return x * (float(read(table)) + int(table["n"]) + bool(table) + number + vector.sum() + matrix[1].sum())

    assert tg.gradient(function)(1.0, 3) == 15.0


def test_an_annotation_is_checked_when_the_call_runs():
    text, ones = sourceless("lambda: 'text'"), sourceless("lambda: np.ones((2, 2))")

    def function(x):
        number: float = text()
        return x * number

    def flat(x):
        vector: np.ndarray = ones()
        return x * vector.sum()

    with pytest.raises(TypeError, match="returned a `str`, where a `float` was expected"):
        tg.gradient(function)(1.0)
    with pytest.raises(ValueError, match=r"tg\.Matrix"):
        tg.gradient(flat)(1.0)


@pytest.mark.parametrize(
    "text",
    [
        "np.arange(6.0).reshape(2, 3)",
        "np.arange(6.0).reshape(3, 2).T",
        "np.arange(24.0).reshape(4, 6)[::-2, ::2]",
        "np.arange(6).reshape(2, 3)",
        "np.arange(6.0).reshape(2, 3).astype('>f8')",
        "np.broadcast_to(np.arange(3.0), (2, 3))",
    ],
)
def test_an_array_from_python_is_read_whatever_its_layout(text):
    make = sourceless(f"lambda: {text}")

    def function(weights):
        table: tg.Matrix = make()
        return np.sum(weights * table)

    assert_close(tg.gradient(function)(np.ones((2, 3))), make().astype(float))


@pytest.mark.parametrize("use", [lambda x, y: x * y, lambda x, y: x * np.sum(y), lambda x, y: x * np.sin(y)])
def test_any_other_use_of_an_opaque_value_is_refused(use):
    make = sourceless("lambda: 2.0")
    error = error_of(tg.gradient(lambda x: use(x, make())), 1.0)
    assert (error.code, error.lineno) == ("opaque-value", use.__code__.co_firstlineno)
    assert "float()" in str(error)


def test_a_c_function_on_constants_and_off_the_path_to_the_result():
    cosh = ctypes.CDLL(C_LIBRARY).cosh
    cosh.argtypes, cosh.restype = [ctypes.c_double], ctypes.c_double
    assert tg.gradient(lambda x, y: x * cosh(y) if cosh(x) > 1 else x)(2.0, 1.0) == math.cosh(1.0)
    assert error_of(tg.gradient(lambda x: x * cosh(x)), 1.0).code == "opaque-call"


def test_foreign_code_may_write_to_arrays_that_it_is_given_or_knows():
    shared = np.zeros(12)
    fill, bump = (
        sourceless("lambda a, n: a.fill(n)"),
        sourceless("lambda: np.add(shared, 1, out=shared)", shared=shared),
    )

    def function(x):
        own, total = np.zeros(12), 0.0
        for step in range(3):
            fill(own, step)
            total += np.sum(x * x * own) + x[0] * x[1] * shared[0]
            bump()
            total += x[2] * x[3] * shared[0]
        return total

    def restarted(x):
        shared[:] = 0.0
        return function(x)

    expected = slopes(restarted, DATA)
    assert_close(tg.gradient(restarted)(DATA), expected)
    shared[:] = 0.0
    assert_close(tg.gradient(function)(DATA), expected)


def test_a_differentiated_value_cannot_hide_in_foreign_state():
    store = {}
    put, get = sourceless("lambda x: store.update(x=x)", store=store), sourceless("lambda: store['x']", store=store)
    double = sourceless("lambda a: np.multiply(a, 2, out=a)")

    def through_state(x):
        put(x)
        return x * float(get())

    def through_an_array(x):
        y = np.ones(3) * x
        double(y)
        return y.sum()

    for function in (through_state, through_an_array):
        assert error_of(tg.gradient(function), 1.0).code == "no-source"


def test_what_has_been_printed_cannot_be_read_back():
    def function(x):
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            print(x)
        return x + float(stream.getvalue())

    with pytest.raises(tg.DifferentiationError, match="read back"):
        tg.gradient(function)(1.5)


def labelled(x):
    labels = np.zeros(4, int)
    scipy.ndimage.label(x > 0, output=labels)
    return labels @ x


def caught_warning(x):
    with warnings.catch_warnings(action="error"):
        try:
            return np.sqrt(x).sum()
        except RuntimeWarning:
            return x @ np.array([1.0, 0.0, 2.0, 2.0])


def caught_among_all(x):
    with warnings.catch_warnings(), contextlib.suppress(Exception):
        warnings.simplefilter("error")
        return np.sqrt(x).sum()
    return x @ np.array([1.0, 0.0, 2.0, 2.0])


def counted_warnings(x):
    with warnings.catch_warnings(record=True, action="always") as found:
        np.sqrt(-np.ones(len(x)))
    return len(found) * x @ np.array([1.0, 0.0, 2.0, 2.0])


def changed_buffer(x):
    weights = np.frombuffer(buffer := bytearray(32))
    buffer[:] = np.array([1.0, 0.0, 2.0, 2.0]).tobytes()
    return weights @ x


def changed_masked_array(x):
    weights = np.ma.masked_array(1.0 * (x > 0))
    weights[2:] = 2.0
    return weights.filled(0.0) @ x


@pytest.mark.filterwarnings("ignore::tangential.DifferentiationWarning")
@pytest.mark.parametrize(
    "function", [labelled, caught_warning, caught_among_all, counted_warnings, changed_buffer, changed_masked_array]
)
def test_effects_that_a_read_only_trial_does_not_show(function, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER", raising=False)
    value, gradient = tg.value_with_gradient(function)(x := np.array([1.0, -1.0, 2.0, 3.0]))
    assert (value, list(gradient)) == (function(x), [1, 0, 2, 2])


def test_blas_writes_in_place():
    def function(scale, x):
        total = np.ones(3)
        scipy.linalg.blas.daxpy(x, total, a=2.0)
        return scale * scipy.linalg.blas.ddot(total, x)

    x = np.arange(3.0)
    assert tg.value_with_gradient(function)(2.0, x) == (function(2.0, x), 13.0)
    with pytest.raises(tg.DifferentiationError, match="opaque-call"):
        tg.gradient(function, wrt=1)(2.0, x)


def test_inactive_uses_of_a_differentiated_value(caplog, capsys):
    seen = []
    report = sourceless("seen.append", seen=seen)

    def function(x):
        started = time.perf_counter()
        logging.getLogger("model").warning("x is %.1f", x)
        warnings.warn(f"x is {x}", stacklevel=1)
        print(x, scipy.special.struve(0, x) > 0)
        report(x * 2)
        total = DATA[int(x)] * x
        for _ in range(int(x)):
            total += x
        return total if time.perf_counter() >= started else 0.0

    with pytest.warns(UserWarning, match="x is 2.5"):
        assert tg.gradient(function)(2.5) == DATA[2] + 2
    assert (caplog.messages, capsys.readouterr().out, seen) == (["x is 2.5"], "2.5 True\n", [5.0])


def test_what_foreign_code_raises_can_be_caught_or_reaches_the_caller():
    fail = sourceless("lambda key: {}[key]")

    def guarded(x):
        try:
            return x * float(fail("missing"))
        except KeyError:
            return 3 * x

    assert tg.gradient(guarded)(1.0) == 3.0
    with pytest.raises(KeyError, match="missing"):
        tg.gradient(lambda x: x * float(fail("missing")))(1.0)
    with pytest.raises(np.linalg.LinAlgError):
        tg.gradient(lambda x, a: x * np.linalg.tensorinv(a, 1).sum())(1.0, np.zeros((2, 2)))


def test_foreign_code_may_not_change_objects_in_use():
    @dataclass
    class Settings:
        scale: float

    change = sourceless("lambda settings: setattr(settings, 'scale', 5.0)")

    def function(x, settings):
        change(settings)
        return x * settings.scale

    assert error_of(tg.gradient(function), 1.0, Settings(2.0)).code == "foreign-write"


def test_foreign_code_may_call_a_derivative():
    inner = tg.gradient(lambda y: y**3)
    call = sourceless("lambda y: inner(y)", inner=inner)
    assert tg.gradient(lambda x, y: x * float(call(y)))(1.0, 2.0) == 12.0


def test_a_result_whose_type_depends_on_the_data():
    operator = tg.gradient(lambda x, data: x * np.sum(np.abs(np.roots(data))))
    for data in ([1.0, -3.0, 2.0], [1.0, 0.0, 4.0], [1.0, -5.0, 6.0]):
        assert_close(operator(1.0, np.array(data)), np.abs(np.roots(data)).sum())


def test_a_trial_on_made_up_numbers_touches_no_file(tmp_path):
    path = str(tmp_path / "data.txt")

    def function(x, wanted):
        if wanted:
            np.savetxt(path, tg.without_derivative(x))
            scipy.io.savemat(path + ".mat", {"x": x})
        x.tofile(path) if wanted else None
        return x.sum()

    tg.gradient(function)(DATA, False)
    assert not list(tmp_path.iterdir())
    np.savetxt(path, DATA)
    reader = tg.gradient(lambda x: x @ np.loadtxt(path))
    assert_close(reader(DATA), DATA)
    np.savetxt(path, 2 * DATA)
    assert_close(reader(DATA), 2 * DATA)


def test_a_number_with_its_own_operators_is_not_taken_for_a_float():
    class Doubling(float):
        def __rmul__(self, other):
            return 2 * other * float(self)

    function = lambda x, factor: x * float(1.5 * factor)
    assert tg.gradient(function)(1.0, Doubling(2.0)) == function(1.0, Doubling(2.0)) == 6.0


def test_the_call_is_blamed_and_not_the_use_of_its_result():
    transform = sourceless("lambda x: x * 2")

    def active(x):
        y = transform(x)
        return np.sum(y * x) + x[0] * int(x[1])

    def inactive(x):
        y = transform(DATA)
        return np.sum(y * x)

    found = [
        (each.code, each.lineno - f.__code__.co_firstlineno)
        for f in (active, inactive)
        for each in tg.check(f, DATA.copy())
    ]
    assert found == [("no-source", 1), ("integer-conversion", 2), ("opaque-value", 2)]


def test_a_masked_result_is_not_taken_for_a_plain_array():
    def total(source):
        values: tg.Vector = source.get()
        return np.sum(values)

    def holding(value):
        source = queue.SimpleQueue()
        source.put(value)
        return source

    compiled = tg.compiled(total)
    assert compiled(holding(np.ones(2))) == 2.0
    with pytest.raises(ValueError, match="MaskedArray"):
        compiled(holding(np.ma.array([1.0, 1.0], mask=[0, 1])))


def test_a_path_is_joined_with_a_name(tmp_path):
    (tmp_path / "scale").write_text("2.5")
    assert tg.gradient(lambda x: x * float((tmp_path / "scale").read_text()))(1.0) == 2.5


def test_dates_are_constants_and_the_clock_is_not():
    def discounted(rate, flows):
        start = min(day for day, _ in flows)
        stamps = {datetime.datetime.now().microsecond for _ in flows}
        years = [(day + datetime.timedelta(2) - start).days / 365 for day, _ in flows]
        return sum(amount * math.exp(-rate * year) for (_, amount), year in zip(flows, years)) * (len(stamps) > 1)

    flows = [(datetime.date(2030 - at % 7, 1 + at % 12, 3), 1.0 + at) for at in range(4000)]
    value, slope = tg.value_with_gradient(discounted, 0)(0.03, flows)
    assert value == pytest.approx(discounted(0.03, flows), 1e-12)
    assert slope == pytest.approx((discounted(0.030001, flows) - discounted(0.029999, flows)) / 2e-6, 1e-6)


def test_warnings_and_logs_name_the_users_lines(caplog):
    def old_name(x):
        warnings.warn("renamed", DeprecationWarning, stacklevel=2)
        logging.getLogger("model").warning("a step")
        return x

    def function(x):
        return old_name(x) ** 2

    def places(run):
        with pytest.warns(DeprecationWarning) as caught:
            run(2.0)
        record = caplog.records[-1]
        return caught[0].filename, caught[0].lineno, record.pathname, record.lineno, record.funcName

    gradient = tg.gradient(function)
    assert places(gradient) == places(function)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module=__name__)
        with pytest.raises(DeprecationWarning) as raised:
            gradient(2.0)
    assert [entry.name for entry in raised.traceback].count("old_name") == 1
