"""`minimize`."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import tangential as tg

from ._chart import Chart
from ._evaluation import Jacobians, Values

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_WITHOUT_GRADIENT = {"nelder-mead", "powell", "cobyla", "cobyqa"}
_WITH_PRODUCTS = {"newton-cg", "trust-ncg", "trust-krylov"}
_WITH_HESSIAN = {"dogleg", "trust-exact"}
_WITH_CONSTRAINTS = {"slsqp", "trust-constr", "cobyla", "cobyqa"}
_WITH_BOUNDS = {"l-bfgs-b", "tnc", "slsqp", "trust-constr"} | _WITHOUT_GRADIENT


def minimize(
    f: Callable[..., Any],
    start: Any,
    args: tuple[Any, ...] = (),
    method: str | None = None,
    *,
    bounds: Any = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    **settings: Any,
) -> "OptimizeResult":
    """Minimize `f(x, *args)` from `start`, and return SciPy's result with `x` in the type of `start`.

    `bounds` maps key paths, or their text, to `(low, high)`. `callback` gets the value after each iteration.
    `progress` shows a tqdm bar. Other keywords, such as `tol` and `options`, go to `scipy.optimize.minimize`.
    Its `constraints` are functions of the flattened value, and are differentiated too.
    The default method is L-BFGS-B, or SLSQP if there are constraints.
    A gradient that is not finite raises `FloatingPointError` with its key path.
    """
    import scipy.optimize

    chart = Chart(start)
    objective = _Objective(f, chart, args if isinstance(args, tuple) else (args,))
    method = method or ("SLSQP" if settings.get("constraints") else "L-BFGS-B")
    name = method.lower()
    if settings.get("constraints") and name not in _WITH_CONSTRAINTS:
        raise ValueError(f"the method {method} would ignore the constraints: use SLSQP or trust-constr")
    if bounds is not None:
        if name not in _WITH_BOUNDS:
            raise ValueError(f"the method {method} would ignore the bounds: use L-BFGS-B")
        settings["bounds"] = scipy.optimize.Bounds(*chart.limits(bounds)) if isinstance(bounds, Mapping) else bounds
    if settings.get("constraints") and name not in _WITHOUT_GRADIENT:
        given, keeps_sparse = settings["constraints"], (settings.get("options") or {}).get("sparse_jacobian")
        given = [given] if isinstance(given, Mapping) or not isinstance(given, Iterable) else given
        settings["constraints"] = [_with_jacobian(each, len(chart.origin), keeps_sparse) for each in given]
    if name in _WITH_PRODUCTS and "hess" not in settings:
        settings["hessp"] = objective.hessian_product
    elif name in _WITH_HESSIAN:
        settings["hess"] = objective.hessian

    with _progress_bar(method) if progress else contextlib.nullcontext() as bar:

        def after_iteration(vector: np.ndarray, _state: Any = None) -> None:
            if bar is not None:
                bar.set_postfix(value=objective.latest, refresh=False)
                bar.update()
            if callback is not None:
                callback(chart.point(vector))

        uses_gradient = name not in _WITHOUT_GRADIENT
        function = objective.value_with_gradient if uses_gradient else objective.value
        run: Any = scipy.optimize.minimize
        result = run(function, chart.origin, method=method, jac=uses_gradient, callback=after_iteration, **settings)
    result.x = chart.point(result.x)
    return result


def _with_jacobian(constraint: Any, size: int, keeps_sparse: bool | None) -> Any:
    """A copy, if SciPy would otherwise take differences of it by default."""
    is_dict = isinstance(constraint, Mapping)
    function, known = (constraint.get(x) if is_dict else getattr(constraint, x, None) for x in ("fun", "jac"))
    if function is None or not (known is None or known == "2-point"):
        return constraint

    def as_array(vector: np.ndarray, *rest: Any) -> Any:
        return np.ravel(function(vector, *rest))

    def jacobian(vector: np.ndarray, *rest: Any) -> Any:
        matrix = jacobians(vector, *rest)
        return matrix if keeps_sparse or isinstance(matrix, np.ndarray) else matrix.toarray()

    jacobians = Jacobians(as_array, size, keeps_sparse or None)
    if is_dict:
        return {**constraint, "jac": jacobian}
    constraint = copy.copy(constraint)
    constraint.jac = jacobian
    return constraint


def _progress_bar(method: str) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc=method)


class _Objective:
    """`f` and its derivatives as functions of the chart's vector."""

    def __init__(self, f: Callable[..., Any], chart: Chart, args: tuple[Any, ...]) -> None:
        self.chart, self.args, self.differentiated = chart, args, chart.differentiated(f)
        self.latest, self.evaluate = np.nan, Values(f)

    def value(self, vector: np.ndarray) -> float:
        self.latest = float(self.evaluate(self.chart.point(vector), *self.args))
        return self.latest

    def value_with_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = tg.value_with_gradient(self.differentiated)(*self.chart.arguments(vector), *self.args)
        self.latest = float(value)
        return self.latest, self.chart.vector_from(gradient)

    def hessian_product(self, vector: np.ndarray, direction: np.ndarray) -> np.ndarray:
        first, *rest = *self.chart.arguments(vector), *self.args
        product = tg.hessian_vector_product(self.differentiated)(first, self.chart.tangent_from(direction), *rest)
        return self.chart.vector_from(product)

    def hessian(self, vector: np.ndarray) -> np.ndarray:
        return np.array([self.hessian_product(vector, direction) for direction in np.eye(len(vector))])
