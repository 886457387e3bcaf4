import copy
import functools
import inspect
import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.optimize

import tangential as tg
from support.numeric import assert_close, curvatures, slopes


def product(x, y, n=2, *, scale=1.0):
    return scale * x * y**n


@dataclass
class Line(tg.Differentiable):
    slope: float
    offset: float

    def at(self, x):
        return self.slope * x * x + self.offset

    def __call__(self, x, y):
        return self.at(x) * y

    @staticmethod
    def cube(x):
        return x**3

    @classmethod
    def double(cls, x):
        return cls(2.0, 0.0).at(x)


@pytest.mark.parametrize(
    ("wrt", "expected"),
    [
        (None, 9.0),
        ("y", 12.0),
        (1, 12.0),
        (("y",), (12.0,)),
        (("y", 0), (12.0, 9.0)),
        (["x", "y"], (9.0, 12.0)),
        ("scale", 18.0),
        ("n", 18.0 * math.log(3.0)),
        (tg.ALL, (9.0, 12.0)),
    ],
)
def test_wrt(wrt, expected):
    found = tg.gradient(product, wrt=wrt)(2.0, 3.0)
    assert type(found) is type(expected)
    assert found == pytest.approx(expected)


def test_keywords_keep_the_order_of_the_signature():
    assert tg.gradient(product)(y=3.0, x=2.0) == 9.0
    assert tg.gradient(product, tg.ALL)(scale=2.0, y=3.0, x=2.0, n=2) == (18.0, 24.0, 18.0)


def test_an_int_counts_as_a_float_where_one_is_meant():
    def annotated(x: float, count, weight: float):
        return x * count * weight

    assert tg.value_with_gradient(product)(2, 3) == (18.0, 9.0)
    assert type(tg.gradient(product, "y")(2, 3)) is float
    assert tg.gradient(annotated, tg.ALL)(2, 3, 4) == (12.0, 6.0)
    assert tg.jacobian(product)(2, 3) == 9.0
    assert tg.hessian(product, 1)(2, 3) == 4.0
    assert tg.hessian_vector_product(Line.cube)(2, 1) == 12.0
    assert tg.pullback(product)(2, 3)(1) == tg.differential(product)(2, 3)(1) == 9.0


def test_variadic_parameters():
    def spread(*xs, **weights):
        return sum(xs) ** 2 * weights["w"]

    assert tg.gradient(spread)(1.0, 2.0, w=2.0) == 12.0
    assert tg.gradient(spread, (1, 0))(1.0, 2.0, w=2.0) == (12.0, 12.0)
    assert tg.gradient(spread, tg.ALL)(1.0, 2.0, w=2.0) == (12.0, 12.0, 9.0)


def test_methods_and_other_callables():
    line = Line(3.0, 1.0)
    assert tg.gradient(line.at)(2.0) == 12.0
    assert tg.gradient(line.at, "self")(2.0) == Line.TangentVector(slope=4.0, offset=1.0)
    assert tg.gradient(line.at, (1, 0))(2.0) == (12.0, Line.TangentVector(slope=4.0, offset=1.0))
    assert tg.gradient(Line.at)(line, 2.0) == Line.TangentVector(slope=4.0, offset=1.0)
    assert tg.gradient(line)(2.0, 2.0) == 24.0
    assert tg.gradient(line, "y")(2.0, 2.0) == 13.0
    assert tg.gradient(Line.cube)(2.0) == 12.0
    assert tg.gradient(Line.double)(2.0) == 8.0
    assert tg.gradient(functools.partial(product, 2.0, n=3))(3.0) == 54.0
    assert tg.gradient(math.sin)(1.0) == tg.gradient(np.sin)(1.0) == pytest.approx(math.cos(1.0))
    assert tg.gradient(math.atan2, tg.ALL)(1.0, 1.0) == pytest.approx((0.5, -0.5))
    assert_close(tg.gradient(np.linalg.norm)(np.array([3.0, 4.0])), [0.6, 0.8])
    assert tg.pullback(Line, tg.ALL)(1.0, 2.0)(Line.TangentVector(slope=3.0, offset=4.0)) == (3.0, 4.0)


def test_an_operator_as_a_method():
    class Potential:
        def energy(self, x):
            return x**3

        force = tg.gradient(energy, "x")
        fast = tg.compiled(energy)

    assert (Potential().force(2.0), Potential().fast(2.0)) == (12.0, 8.0)
    assert tg.gradient(Potential().fast)(2.0) == 12.0


def test_auxiliary_results():
    def loss(x):
        doubled = 2 * x
        return np.sum(doubled**2), {"doubled": doubled, "size": len(x), "name": "loss", "line": Line(x[0], 1.0)}

    (value, extra), gradient = tg.value_with_gradient(loss, has_aux=True)(np.arange(3.0))
    assert (value, extra["size"], extra["name"], extra["line"]) == (20.0, 3, "loss", Line(0.0, 1.0))
    assert_close(extra["doubled"], [0, 2, 4])
    assert_close(gradient, [0, 8, 16])


def test_an_auxiliary_result_needs_no_derivative():
    def loss(x):
        return x * x, (int(x), f"{x:.1f}")

    assert tg.value_with_gradient(loss, has_aux=True)(2.5) == ((6.25, (2, "2.5")), 5.0)


def test_an_auxiliary_result_is_differentiable_from_outside():
    def outer(x):
        (_, extra), gradient = tg.value_with_gradient(lambda y: (y * y, y**3), has_aux=True)(x)
        return extra + gradient

    assert tg.gradient(outer)(2.0) == 14.0


def widen(x):
    return np.outer(np.sin(x.ravel()), np.arange(1.0, 4.0)) * x.sum()


def narrow(x):
    return np.array([np.sum(x**2), np.prod(x)])


@pytest.mark.parametrize("function", [widen, narrow, np.sum])
def test_jacobian(function):
    for x in (np.linspace(0.5, 1.5, 12).reshape(3, 4), np.linspace(0.5, 1.5, 40).reshape(20, 2).T):
        assert_close(tg.jacobian(function)(x), slopes(function, x))


def test_jacobian_of_a_number_a_list_and_nothing():
    assert_close(tg.jacobian(lambda t: np.array([t, t * t]))(3.0), [1.0, 6.0])
    assert_close(tg.jacobian(lambda x: [x[0] * x[1], 1.0])(np.array([2.0, 3.0])), [[3.0, 2.0], [0.0, 0.0]])
    assert tg.jacobian(np.sin)(np.zeros(0)).shape == (0, 0)
    assert tg.jacobian(np.sin)(np.ones(2, np.float32)).dtype == np.float32


@pytest.mark.parametrize("operator", [tg.jacobian, tg.hessian, tg.gradient, tg.pullback, tg.differential])
def test_an_operator_has_the_effects_of_one_call(operator, capsys):
    def noisy(x, calls, generator):
        print("ran")
        calls[0] += 1
        x *= 2.0
        return np.sum(x**3) * generator.normal()

    x, calls, generator, twin = np.ones(3), np.zeros(1), np.random.default_rng(1), np.random.default_rng(1)
    found, draw = operator(noisy)(x, calls, generator), twin.normal()
    assert (capsys.readouterr().out, calls[0], x.tolist()) == ("ran\n", 1, [2, 2, 2])
    assert generator.normal() == twin.normal()
    if operator in (tg.jacobian, tg.gradient):
        assert_close(found, np.full(3, 24 * draw))


def rosenbrock(x, steepness=100.0):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_hessian_and_its_products():
    x, direction = np.linspace(-1.0, 1.5, 12), np.cos(np.arange(12.0))
    assert_close(tg.hessian(rosenbrock)(x), scipy.optimize.rosen_hess(x), 1e-12)
    assert_close(tg.hessian_vector_product(rosenbrock)(x, direction), scipy.optimize.rosen_hess_prod(x, direction))
    assert_close(
        tg.hessian_vector_product(rosenbrock)(x, direction, 3.0),
        curvatures(lambda y: rosenbrock(y, 3), x) @ direction,
        1e-4,
    )
    square = x[:4].reshape(2, 2)
    assert_close(tg.hessian(np.linalg.det)(square), curvatures(np.linalg.det, square))


def test_hessian_vector_product_of_a_struct_and_of_a_method():
    direction = Line.TangentVector(slope=1.0, offset=2.0)
    found = tg.hessian_vector_product(lambda line: line.slope**2 * line.offset)(Line(3.0, 5.0), direction)
    assert found == Line.TangentVector(slope=22.0, offset=6.0)
    assert tg.hessian_vector_product(Line(3.0, 1.0).at)(2.0, 0.5) == 3.0
    assert tg.hessian(Line(3.0, 1.0).at)(2.0) == tg.hessian(Line(3.0, 1.0))(2.0, 1.0) == 6.0


def test_scipy_runs_on_our_derivatives():
    fit = scipy.optimize.minimize(
        tg.value_with_gradient(rosenbrock),
        np.zeros(12),
        args=(50.0,),
        jac=True,
        hessp=tg.hessian_vector_product(rosenbrock),
        method="trust-ncg",
        options={"gtol": 1e-9},
    )
    assert_close(fit.x, np.ones(12))

    def residuals(parameters, times, *, observed):
        return parameters[0] * np.exp(-parameters[1] * times) - observed

    times = np.linspace(0.0, 4.0, 30)
    given = {"args": (times,), "kwargs": {"observed": 2.5 * np.exp(-1.3 * times)}}
    assert_close(scipy.optimize.least_squares(residuals, [1.0, 1.0], tg.jacobian(residuals), **given).x, [2.5, 1.3])


def test_operators_pickle_copy_and_describe_themselves():
    operator = tg.gradient(tg.gradient(product, "y"), wrt=tg.ALL)
    assert pickle.loads(pickle.dumps(operator))(2.0, 3.0) == copy.deepcopy(operator)(2.0, 3.0) == (6.0, 4.0)
    assert pickle.loads(pickle.dumps(tg.gradient(Line(3.0, 1.0).at)))(2.0) == 12.0
    assert pickle.loads(pickle.dumps(tg.gradient)) is tg.gradient
    assert inspect.signature(operator) == inspect.signature(product)
    assert list(inspect.signature(tg.hessian_vector_product(rosenbrock)).parameters) == ["x", "direction", "steepness"]
    assert repr(operator) == "<gradient(gradient(product))>"


def test_misuse_is_a_type_error():
    with pytest.raises(TypeError, match="takes a function"):
        tg.gradient(product(1.0, 2.0))
    with pytest.raises(TypeError, match="missing"):
        tg.gradient(product)(1.0)
    with pytest.raises(TypeError, match="missing"):
        tg.gradient(product)()
    with pytest.raises(TypeError, match="direction"):
        tg.hessian_vector_product(rosenbrock)(np.ones(3))
    with pytest.raises(ValueError, match="shape"):
        tg.hessian_vector_product(rosenbrock)(np.ones(3), np.ones(4))


def test_trace_nonfinite_points_at_the_line():
    def length(x):
        squares = x * x
        root = np.sqrt(squares.sum())
        return 2 * root

    for operator in (tg.gradient(length), lambda x: tg.gradient(length)(x), tg.hessian(length)):
        with pytest.raises(FloatingPointError, match="the derivative becomes") as caught:
            tg.trace_nonfinite(operator)(np.zeros(3))
        assert "root = " in str(caught.traceback[-1].statement)
    assert_close(tg.trace_nonfinite(tg.gradient(length))(np.array([3.0, 4.0, 0.0])), [1.2, 1.6, 0.0])
    assert_close(tg.gradient(length)(np.zeros(3)), np.zeros(3))
