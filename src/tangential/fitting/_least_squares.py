"""`least_squares`."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import tangential as tg

from ._chart import Chart, refuse_infinite
from ._evaluation import Jacobians, Values

if TYPE_CHECKING:
    from ._result import LeastSquaresResult

_MOST_DENSE_WORK = 2e8  # rows times columns squared. SciPy's dense steps are exact, and so worth some more time.


def least_squares(
    residuals: Callable[..., Any],
    start: Any,
    args: tuple[Any, ...] = (),
    *,
    bounds: Any = None,
    sparse: bool | None = None,
    absolute_sigma: bool = False,
    callback: Callable[[Any], Any] | None = None,
    **settings: Any,
) -> "LeastSquaresResult":
    """Minimize the sum of the squares of `residuals(x, *args)`, and return SciPy's result with `x` like `start`.

    The result also has `covariance`, `standard_errors` and `undetermined`, and prints as a table. The errors are scaled
    by the scatter of the residuals, unless `absolute_sigma` says that each is in units of its standard deviation.
    `bounds` and `callback` are as in `minimize`. Other keywords, such as `loss`, go to `scipy.optimize.least_squares`.
    """
    import scipy.optimize

    from ._result import LeastSquaresResult
    from ._uncertainty import Uncertainty

    def solve(chart: Chart, **more: Any) -> Any:
        problem = _Problem(residuals, chart, args if isinstance(args, tuple) else (args,), keywords, sparse)
        problem.takes_sparse = settings.get("method") != "lm" and settings.get("tr_solver") != "exact"
        limits = chart.limits(bounds) if isinstance(bounds, Mapping) else bounds
        more |= {} if limits is None else {"bounds": limits}
        return scipy.optimize.least_squares(problem.values, chart.origin, problem.jacobian, **settings | more)

    chart, keywords = Chart(start), settings.pop("kwargs", None) or {}
    reports = {"callback": lambda vector: callback(chart.point(vector))} if callback else {}
    found = there = solve(chart, **reports)
    x = chart.point(found.x)
    if chart.manifolds:  # errors are tangents at the solution
        there = solve(chart := Chart(x), max_nfev=1, verbose=0, method="trf")
    return LeastSquaresResult(found | {"x": x}, Uncertainty(chart, there, absolute_sigma))


def _as_vector(residuals: Any) -> Any:
    """Whole numbers count as constants, a complex number as two, and a masked one not at all."""
    if isinstance(residuals, dict):
        return _as_vector(tuple(residuals.values()))
    if isinstance(residuals, np.ma.MaskedArray):
        return _as_vector(residuals.compressed())
    if isinstance(residuals, tuple) or (isinstance(residuals, list) and not all(map(np.isscalar, residuals))):
        return np.concatenate([_as_vector(part) for part in residuals])
    if not isinstance(residuals, list | float | int | complex) and not hasattr(residuals, "shape"):
        return tg.flatten(residuals)[0]
    numbers = np.ravel(residuals)
    return np.stack((numbers.real, numbers.imag), 1).ravel() if np.iscomplexobj(numbers) else numbers


class _Problem:
    """The residuals and their Jacobian as functions of the chart's vector."""

    def __init__(self, f: Any, chart: Chart, args: tuple[Any, ...], keywords: Any, sparse: bool | None) -> None:
        def vector_of(x: Any, keywords: Any, *rest: Any) -> Any:
            return _as_vector(f(x, *rest, **keywords))

        self.chart, self.args, self.evaluate = chart, (keywords, *args), Values(vector_of)
        self.is_asked, self.takes_sparse = bool(sparse), True
        columns = len(chart.places if chart.manifolds else chart.origin)
        self.jacobians = Jacobians(chart.differentiated(vector_of), columns, sparse)

    def values(self, vector: np.ndarray) -> np.ndarray:
        return np.asarray(self.evaluate(self.chart.point(vector), *self.args), float)

    def jacobian(self, vector: np.ndarray) -> Any:
        from scipy import sparse

        chart = self.chart
        matrix = self.jacobians(*chart.arguments(vector), *self.args).astype(float)
        if chart.manifolds:
            shares = 1 / np.bincount(chart.places)[chart.places]
            matrix = matrix @ sparse.csr_array((shares, (np.arange(len(shares)), chart.places)))
        if not np.isfinite(sizes := np.ravel(abs(matrix).sum(0))).all():
            refuse_infinite(chart.spread(sizes))
        is_small = math.prod(matrix.shape) * matrix.shape[1] <= _MOST_DENSE_WORK and not self.is_asked
        return matrix.toarray() if sparse.issparse(matrix) and (is_small or not self.takes_sparse) else matrix
