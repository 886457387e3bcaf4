"""FITPACK's splines, scattered data and images, against central differences of SciPy."""

import numpy as np
import pytest
from scipy import interpolate, ndimage, signal
from scipy.interpolate import InterpolatedUnivariateSpline, LSQUnivariateSpline, RectBivariateSpline, UnivariateSpline

import tangential as tg
from support.samples import floats
from support.tiers import assert_right, named

SITES, BETWEEN = np.arange(9.0), np.array([-0.6, 0.3, 2.6, 4.1, 8.7])
HEIGHTS, TABLE, CLOUD = floats(9, seed=3), floats(6, 7, seed=4), floats(9, 2, seed=5)


def moving(x, degree=3, **options):
    return InterpolatedUnivariateSpline(SITES + x / 9, x * x, k=degree, **options)


def surface(x, **options):
    return RectBivariateSpline(SITES[:6] + x[:6] / 9, SITES[:7] - x[:7] / 9, np.sin(TABLE * x[:7]), **options)


SPLINES = named(
    degrees=lambda x: [moving(x, degree)(BETWEEN + x[0] / 9) for degree in range(1, 6)],
    beyond=lambda x: [moving(x, ext=ext)(BETWEEN + x[0] / 9, order) for ext in (0, 1, 3) for order in (0, 1)],
    in_a_box=lambda x: moving(x, bbox=[x[0] - 5, 12.0])(BETWEEN),
    parts=lambda x: (moving(x).get_knots(), moving(x).get_coeffs(), moving(x).get_residual()),
    calculus=lambda x: (moving(x).derivative()(BETWEEN), moving(x).antiderivative()(BETWEEN)),
    areas=lambda x: [moving(x).integral(*ends) for ends in ((1 + x[0] / 9, 5.5), (7.2, x[1] / 9 - 1), (0.5, 20))],
    unsmoothed=lambda x: UnivariateSpline(list(SITES), list(x), w=1 + x * x, s=0)(BETWEEN),
    given_knots=lambda x: ((fit := LSQUnivariateSpline(SITES, x, [3.5], 1 + SITES))(BETWEEN), fit.get_residual()),
    tuples=lambda x: interpolate.splev(BETWEEN, interpolate.splrep(SITES + x / 9, x), der=1),
    tuples_with_knots=lambda x: interpolate.splrep(SITES, x, t=[2.5, 5.0], full_output=True)[1],
    area_of_a_tuple=lambda x: interpolate.splint(0.5, 4 + x[0], interpolate.splrep(SITES, x, k=2)),
    on_a_grid=lambda x: [surface(x)(BETWEEN + x[0] / 9, BETWEEN[1:], *orders) for orders in ((0, 0), (1, 2))],
    at_points=lambda x: [surface(x, kx=2, ky=1).ev(BETWEEN + x[0] / 9, 3 + x[:5], dx=order) for order in (0, 1)],
    given_surface=lambda x: RectBivariateSpline(SITES[:6], SITES[:7], TABLE, s=1.0)(2 + x[0], 3 + x[1]),
    scattered=lambda x: interpolate.griddata(CLOUD + x[:, None] / 99, x, (x[:4] / 9, x[4:8] * 2), fill_value=x[0]),
)


@pytest.mark.parametrize(**SPLINES)
def test_splines(function):
    assert_right(function, floats(9))


def test_a_spline_through_zeros():
    assert_right(lambda x: InterpolatedUnivariateSpline(SITES, x)(BETWEEN), np.zeros(9))


@pytest.mark.parametrize(
    **named(
        smoothed=lambda x: UnivariateSpline(SITES, x)(2.5),
        smoothed_later=lambda x: ((fit := moving(x)).set_smoothing_factor(1.0), fit(2.5))[1],
        smoothed_by_weights=lambda x: interpolate.splev(2.5, interpolate.splrep(SITES, x, np.ones(9))),
        periodic=lambda x: interpolate.splev(2.5, interpolate.splrep(SITES, np.append(x[:8], x[0]), per=True)),
        smoothing_factor=lambda x: UnivariateSpline(SITES, HEIGHTS, s=1 + x[0] ** 2)(2.5),
        moving_knots=lambda x: LSQUnivariateSpline(SITES, HEIGHTS, [3.5 + x[0] / 9])(2.5),
        smoothed_surface=lambda x: surface(x, s=1.0).ev(2.5, 2.5),
        cubic_scatter=lambda x: interpolate.griddata(CLOUD, x, (0.0, 0.0), "cubic"),
        filter_with_output=lambda x: (ndimage.median_filter(x, 3, output=(found := np.zeros(9))), found.sum())[1],
    )
)
def test_what_has_no_formula_is_refused(function):
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda x: float(function(x)))(floats(9))


IMAGES = named(
    zoom=lambda a: [ndimage.zoom(a, (1.5, 0.8), order=order, mode="nearest") for order in (0, 1, 3)],
    zoom_by_cells=lambda a: ndimage.zoom(a, 2, mode="reflect", grid_mode=True),
    rotate=lambda a: ndimage.rotate(a, 20, cval=a[0, 0]),
    by_an_angle=lambda a: ndimage.rotate(TABLE, 20 + a[0, 0], reshape=False, mode="mirror"),
    affine=lambda a: ndimage.affine_transform(a, np.eye(2) + a[:2, :2] / 9, a[2, :2] / 9, mode="grid-wrap"),
    median=lambda a: (ndimage.median_filter(a, 3, mode="constant", cval=a[0, 0] / 2), signal.medfilt(a[0])),
    ranks=lambda a: (ndimage.rank_filter(a, 2, (2, 3)), ndimage.percentile_filter(a, 30, size=3, mode="wrap")),
    extremes=lambda a: (ndimage.maximum_filter(a, footprint=np.eye(3)), ndimage.minimum_filter1d(a, 3, 0)),
)


@pytest.mark.parametrize(**IMAGES)
def test_images(function):
    assert_right(function, floats(6, 7))
