import numpy as np
from scipy.interpolate import RegularGridInterpolator, interpn
from scipy.sparse.linalg import spsolve

from support.samples import Excuse, Sample, complexes, fixed, floats

ROWS, COLUMNS = np.array([-2.5, -0.4, 0.3, 2.2]), np.array([2.1, 1.2, 0.2, -0.3, -1.0, -2.4])
PLANE = RegularGridInterpolator((ROWS, COLUMNS), floats(4, 6))
FIELD = RegularGridInterpolator((ROWS / 2, COLUMNS), floats(4, 6, 2), bounds_error=False, fill_value=0.5)
STEPS = RegularGridInterpolator((ROWS / 2, COLUMNS), floats(4, 6).astype(np.float32), "nearest", False, None)
SMOOTH = RegularGridInterpolator((ROWS, COLUMNS), floats(4, 6), "cubic")


def linear(rows, columns, values, points):
    table = RegularGridInterpolator((rows, columns), values)
    return table(points), table((points[0, 0], 0.5)), table((points[:, :1], points[:, 1])), table(points, "nearest")


def outside(values, fill, points):
    grid = [np.linspace(-1, 1, len(values)), np.linspace(1, -1, values.shape[1])]
    filled = RegularGridInterpolator(grid, values, bounds_error=False, fill_value=fill)
    return filled(points), RegularGridInterpolator(grid, values, bounds_error=False, fill_value=None)(points)


def cubic(rows, columns, values, points):
    table = RegularGridInterpolator((rows, columns), values, "cubic", solver=spsolve)
    return table(points), table(points, nu=(1, 2))


def through_interpn(rows, values, points):
    grid = (rows, COLUMNS)
    return interpn(grid, values, points), interpn(grid, values, (0.1, points[0, 1]), "nearest", False, 0.0)


SAMPLES = [
    fixed(RegularGridInterpolator, linear, ROWS, COLUMNS, floats(4, 6), floats(3, 2)),
    fixed(RegularGridInterpolator, linear, ROWS[::-1], COLUMNS, complexes(4, 6, 2), floats(2, 2)),
    Sample(
        RegularGridInterpolator, lambda v, fill, x: outside(v, fill, (x, x[::-1] / 2)), floats(3, 4), 0.5, floats(6)
    ),
    fixed(RegularGridInterpolator, outside, floats(3, 2, 2), floats(2), floats(2, 3, 2)),
    fixed(
        RegularGridInterpolator, lambda line, v, x: RegularGridInterpolator([line], v)(x), ROWS, floats(4), floats(3)
    ),
    fixed(
        RegularGridInterpolator,
        lambda v, x: RegularGridInterpolator((ROWS, [0.5], COLUMNS), v, bounds_error=False, fill_value=None)(x),
        floats(4, 1, 6),
        floats(3),
    ),
    fixed(RegularGridInterpolator, cubic, ROWS, COLUMNS, floats(4, 6, 2), floats(3, 2)),
    fixed(
        RegularGridInterpolator,
        lambda line, v, x: RegularGridInterpolator((line, COLUMNS), v, "quintic", solver=spsolve)(x),
        COLUMNS[::-1],
        floats(6, 6),
        floats(3, 2),
        tolerance=1e-12,
    ),
    fixed(
        RegularGridInterpolator,
        lambda v, x: RegularGridInterpolator((ROWS, ROWS, COLUMNS), v, "slinear", solver=spsolve)(x),
        floats(4, 4, 6),
        floats(2, 3),
    ),
    fixed(
        (RegularGridInterpolator, "__call__"),
        lambda x: (PLANE(x), FIELD(x), STEPS(x), PLANE(x[0], "nearest")),
        floats(5, 2),
    ),
    Sample(
        (RegularGridInterpolator, "__call__"),
        lambda x: (SMOOTH((x, 0.4)), SMOOTH((0.1, x), nu=(0, 1))),
        floats(3),
        tolerance=1e-12,
    ),
    fixed(interpn, through_interpn, ROWS, floats(4, 6), floats(3, 2)),
    Sample((RegularGridInterpolator, "__call__"), lambda x: PLANE((x, 0.0)), 3.0, raises=ValueError),
    Sample((RegularGridInterpolator, "__call__"), lambda x: PLANE(x), floats(2, 3), raises=ValueError),
    Sample(
        RegularGridInterpolator, lambda x: RegularGridInterpolator((x,), x)([0.0]), ROWS[[0, 2, 1]], raises=ValueError
    ),
    Sample(
        RegularGridInterpolator, lambda x: RegularGridInterpolator((x,), x, "quintic")([0.0]), ROWS, raises=ValueError
    ),
]


def has_whole_values(points, values, *_, **__):
    return np.asarray(values).dtype.kind in "biu" and any(np.any(np.diff(line) < 0) for line in points)


def has_a_fill_for_each_point(points, values, *_, fill_value=None, **__):
    return np.ndim(fill_value) > np.ndim(values) - len(points)


def has_gaps_to_solve_for(points, values, *_, solver=None, **__):
    return solver is not None and not np.all(np.isfinite(values))


MAKERS = [RegularGridInterpolator, interpn]
EXCUSES = [
    Excuse(
        (RegularGridInterpolator, "__call__"),
        "np.matrix, masked, subclass",
        "these calls run in Python, and code compiled for one table expects its rank and dtype of the next",
    ),
    Excuse(MAKERS, has_gaps_to_solve_for, "how far a NaN spreads depends on the solver"),
    Excuse(MAKERS, has_whole_values, "SciPy forgets to convert them to floats if an axis descends"),
    Excuse(MAKERS, has_a_fill_for_each_point, "SciPy takes one if it happens to match the number of points outside"),
    Excuse((RegularGridInterpolator, "__call__"), "inf or nan", "the corners are summed in another order"),
]
