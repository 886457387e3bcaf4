"""Interpolators where the table of samples cannot check them: flat data, cost, changing tables and refusals."""

import sys

import numpy as np
import pytest
from scipy import interpolate

import tangential as tg

KNOTS = np.array([0.0, 0.4, 1.0, 1.7, 2.0, 2.6, 3.0])
HEIGHTS, POINTS = np.sin(2 * KNOTS), np.linspace(0.05, 2.95, 11)
LOCAL = {
    "pchip": lambda x, y: interpolate.PchipInterpolator(x, y),
    "akima": lambda x, y: interpolate.Akima1DInterpolator(x, y),
    "makima": lambda x, y: interpolate.Akima1DInterpolator(x, y, method="makima"),
}
CURVES = LOCAL | {
    "b-spline": lambda x, y: interpolate.make_interp_spline(x, y),
    "linear grid": lambda x, y: interpolate.RegularGridInterpolator((x,), y),
    "cubic grid": lambda x, y: interpolate.RegularGridInterpolator((x,), y, "cubic"),
}


@pytest.mark.parametrize("name", LOCAL)
def test_flat_and_tiny_samples_have_finite_derivatives(name):
    def total(y):
        return np.sum(LOCAL[name](KNOTS, y)(POINTS))

    gradient, hessian = tg.gradient(total), tg.hessian(total)
    flat = [np.zeros(7), np.ones(7), np.array([0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0])]
    for y in [*flat, 2 * KNOTS, 1e-200 * HEIGHTS, np.exp(-80 * KNOTS**2)]:
        # The curve rises with its samples, and scales with them.
        assert np.sum(gradient(y)) == pytest.approx(len(POINTS))
        size = np.max(np.abs(y)) or 1.0
        assert gradient(y) @ y / size == pytest.approx(total(y / size))
    assert all(np.isfinite(hessian(y)).all() for y in flat)


@pytest.mark.parametrize("name", LOCAL)
def test_complex_samples_raise(name):
    with pytest.raises(ValueError, match="real values"):
        tg.compiled(lambda y: LOCAL[name](KNOTS, y)(0.5))(HEIGHTS * 1j)


def python_calls(function, *arguments):
    events = []
    sys.setprofile(lambda *event: events.append(event[1]))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize("name", CURVES)
def test_a_given_curve_is_read_on_each_call_and_evaluated_natively(name):
    def total(x, curve, count):
        result = 0.0
        for j in range(count):
            result += np.sum(curve([x * j / count]))
        return result

    gradient = tg.gradient(total, wrt=0)
    for curve in (CURVES[name](KNOTS, HEIGHTS), CURVES[name](KNOTS * 2, KNOTS**2)):
        expected = (total(2.5 + 1e-6, curve, 19) - total(2.5 - 1e-6, curve, 19)) / 2e-6
        assert gradient(2.5, curve, 19) == pytest.approx(expected, rel=1e-6)
    gradient(2.5, curve, 1000)
    assert python_calls(gradient, 2.5, curve, 1000) == python_calls(gradient, 2.5, curve, 19) < 100


@pytest.mark.parametrize("bc_type", [None, "periodic"])
def test_a_spline_too_long_for_a_dense_system(bc_type):
    x = np.linspace(0, 2 * np.pi, 200_001)
    value, gradient = tg.value_with_gradient(lambda y: interpolate.make_interp_spline(x, y, bc_type=bc_type)(1.0))(
        np.cos(x)
    )
    assert (value, gradient.sum(), gradient @ np.sin(x)) == pytest.approx((np.cos(1.0), 1.0, np.sin(1.0)))


def test_a_periodic_spline_of_few_samples_meets_the_last_as_in_scipy():
    def values(y):
        return interpolate.make_interp_spline(KNOTS[:3], y, bc_type="periodic")(POINTS)

    y = np.array([1.0, 3.0, 1.000005])
    np.testing.assert_allclose(tg.compiled(values)(y), values(y), rtol=1e-12)


@pytest.mark.parametrize("name", CURVES)
def test_a_curve_has_scipys_class_inside_and_outside(name):
    expected = CURVES[name](KNOTS, HEIGHTS)
    cls = type(expected)

    def make(y):
        curve = CURVES[name](KNOTS, y)
        curve.unit = "m"
        return curve, isinstance(curve, cls)

    curve, is_instance = tg.compiled(make)(HEIGHTS)
    assert (type(curve), is_instance, curve.unit) == (cls, True, "m")
    np.testing.assert_allclose(curve(POINTS), expected(POINTS), atol=1e-5)


REFUSED = {
    "pchip on a grid": lambda y: interpolate.RegularGridInterpolator((KNOTS,), y, "pchip")([0.5])[0],
    "splinef2d": lambda y: interpolate.interpn((KNOTS, KNOTS), np.outer(y, y), [0.5, 0.5], "splinef2d")[0],
    "roots": lambda y: interpolate.PchipInterpolator(KNOTS, y).roots()[0],
    "a new knot": lambda y: interpolate.make_interp_spline(KNOTS, y).insert_knot(0.5)(0.6),
    "extending": lambda y: interpolate.PchipInterpolator(KNOTS, y).extend(np.ones((4, 1)), [4.0]) or y[0],
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(REFUSED[name])(HEIGHTS)


def test_other_methods_work_on_constants():
    backwards = interpolate.PPoly(np.array([[1.0, 2.0], [0.5, 3.0]]), [2.0, 1.0, 0.0])

    def scaled(x):
        return x * (
            interpolate.PchipInterpolator(KNOTS, HEIGHTS).solve(0.5)[0]
            + float(interpolate.make_interp_spline(KNOTS, HEIGHTS).insert_knot(0.5)(0.6))
            + interpolate.splev(0.3, interpolate.make_interp_spline(KNOTS, HEIGHTS))
            + interpolate.RegularGridInterpolator((KNOTS,), HEIGHTS, "pchip")([0.5])[0]
            + backwards.integrate(0.2, 1.5)
        )

    assert tg.gradient(scaled)(2.0) == pytest.approx(scaled(1.0))
