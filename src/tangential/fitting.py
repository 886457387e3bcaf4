"""SciPy's optimizers on any differentiable value."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import tangential as tg

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

__all__ = ["minimize"]

_WITHOUT_GRADIENT = {"nelder-mead", "powell", "cobyla", "cobyqa"}
_WITH_PRODUCTS = {"newton-cg", "trust-ncg", "trust-krylov"}
_WITH_HESSIAN = {"dogleg", "trust-exact"}
_WITH_BOUNDS = {"l-bfgs-b", "tnc", "slsqp", "trust-constr"} | _WITHOUT_GRADIENT


def minimize(
    f: Callable[..., Any],
    start: Any,
    args: tuple[Any, ...] = (),
    method: str = "L-BFGS-B",
    *,
    bounds: Any = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    **settings: Any,
) -> "OptimizeResult":
    """Minimize `f(x, *args)` from `start`, and return SciPy's result with `x` in the type of `start`.

    `bounds` maps key paths, or their text, to `(low, high)`. `callback` gets the value after each iteration.
    `progress` shows a tqdm bar. Other keywords, such as `tol` and `options`, go to `scipy.optimize.minimize`.
    A gradient that is not finite raises `FloatingPointError` with its key path.
    """
    import scipy.optimize

    chart = _Chart(float(start) if type(start) is int else start)
    objective = _Objective(f, chart, args if isinstance(args, tuple) else (args,))
    name = method.lower()
    if bounds is not None:
        if name not in _WITH_BOUNDS:
            raise ValueError(f"the method {method} would ignore the bounds: use L-BFGS-B")
        settings["bounds"] = scipy.optimize.Bounds(*chart.limits(bounds)) if isinstance(bounds, Mapping) else bounds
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


def _progress_bar(method: str) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc=method)


class _Chart:
    """The vector that SciPy sees: the elements of flat leaves, and then an offset from the start of each manifold.

    Values are held in a list of one, so that a key path can set even a bare float.
    """

    def __init__(self, start: Any) -> None:
        self.zero = tg.zero_tangent_vector_initializer(start)
        self.start = [start]
        self.elements, self.unflatten = tg.flatten([start])
        self.manifolds = tg.manifold_paths([start])
        curved = {path.steps for path in self.manifolds}
        self.flat_paths = [
            path
            for path in tg.key_paths([start])
            if not any(path.steps[: depth + 1] in curved for depth in range(len(path.steps)))
        ]
        self.is_flat = self._elements_of([(path, 1 + 1j) for path in self.flat_paths]) != 0
        self.count = np.count_nonzero(self.is_flat)
        zero = [self.zero()]
        # With manifolds it is `moved` that is differentiated, which takes a tied weight along all its paths at once.
        ones = np.add(tg.zero_tangent_vector([start]), 1.0)
        self.counts = tg.sum_tied([start], ones) if self.manifolds else ones
        offsets, self.unflatten_offsets = tg.flatten([path.get(zero) for path in self.manifolds])
        self.origin = np.concatenate([self.elements[self.is_flat], offsets], dtype=float)
        if not self.origin.size:
            raise ValueError("`start` has no differentiable elements")

    def _elements_of(self, additions: list[tuple[tg.KeyPath, Any]]) -> np.ndarray:
        """The flattened sum of some leaves. Adding in place sums the paths of a tied weight."""
        total = self.unflatten(np.zeros(len(self.elements)))
        for path, addition in additions:
            leaf = path.get(total)
            leaf += addition if np.iscomplexobj(leaf) else np.real(addition)
            path.set(total, leaf)
        return tg.flatten(total)[0]

    def base(self, vector: np.ndarray) -> Any:
        """The value with the flat leaves of `vector`, and each manifold at its start."""
        elements = self.elements.astype(float)
        elements[self.is_flat] = vector[: self.count]
        return self.unflatten(elements)[0]

    def offset(self, vector: np.ndarray) -> Any:
        """The tangent that takes `base(vector)` to `point(vector)`."""
        tangent = [self.zero()]
        for path, part in zip(self.manifolds, self.unflatten_offsets(vector[self.count :])):
            path.set(tangent, part)
        return tangent[0]

    def point(self, vector: np.ndarray) -> Any:
        return tg.moved(self.base(vector), along=self.offset(vector)) if self.manifolds else self.base(vector)

    def _share(self, path: tg.KeyPath, tangent: Any) -> Any:
        return path.get(tangent) / path.get(self.counts).real

    def tangent_from(self, direction: np.ndarray) -> Any:
        """The change of each path when the vector changes by `direction`."""
        tangent, changes = [self.offset(direction)], [self.base(direction)]
        for path in self.flat_paths:
            path.set(tangent, self._share(path, changes))
        return tangent[0]

    def vector_from(self, gradient: Any) -> np.ndarray:
        """The transpose of `tangent_from`."""
        held = [gradient]
        elements = self._elements_of([(path, self._share(path, held)) for path in self.flat_paths])
        offsets = tg.flatten([path.get(held) for path in self.manifolds])[0]
        vector = np.concatenate([elements[self.is_flat], offsets], dtype=float)
        if not np.isfinite(vector).all():
            names = [_name(path) for path in tg.key_paths(held) if not np.isfinite(path.get(held)).all()]
            places = f" at {', '.join(f'`{name}`' for name in names)}" if any(names) else ""
            raise FloatingPointError(f"the derivative is not finite{places}; bounds can keep the search in range")
        return vector

    def limits(self, bounds: Mapping[Any, tuple[Any, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper limit of each element. Where several bounds reach one element, all of them hold."""
        lower, upper = np.full(len(self.origin), -np.inf), np.full(len(self.origin), np.inf)
        for key, (low, high) in bounds.items():
            paths = [path for path in self.flat_paths if _is_within(_name(path), str(key))]
            if not paths:
                choices = ", ".join(map(_name, self.flat_paths))
                raise ValueError(f"cannot bound `{key}`: the differentiable leaves outside manifolds are {choices}")
            for limit, vector, tighter in ((low, lower, np.fmax), (high, upper, np.fmin)):
                if limit is not None:
                    vector[: self.count] = tighter(vector[: self.count], self._spread(limit, paths))
            if np.any(lower > upper):
                raise ValueError(f"the bounds of `{key}` leave no room: a lower one is above an upper one")
        return lower, upper

    def _spread(self, limit: Any, paths: list[tg.KeyPath]) -> np.ndarray:
        """`limit` at the elements of these paths, and NaN at the others."""
        value = self.unflatten(np.full(len(self.elements), np.nan))
        for path in paths:
            leaf = path.get(value)
            if np.iscomplexobj(leaf):
                raise ValueError(f"cannot bound `{_name(path)}`, which is complex")
            try:
                elements = np.broadcast_to(limit, np.shape(leaf))
            except ValueError:
                raise ValueError(f"a bound of shape {np.shape(limit)} does not fit `{_name(path)}`") from None
            if isinstance(leaf, np.ndarray):
                leaf[...] = elements
            else:
                path.set(value, type(leaf)(elements))
        return tg.flatten(value)[0][self.is_flat]


def _name(path: tg.KeyPath) -> str:
    return str(tg.KeyPath(path.steps[1:]))


def _is_within(name: str, prefix: str) -> bool:
    return name == prefix or not prefix or name.startswith((f"{prefix}.", f"{prefix}["))


class _Objective:
    """`f` and its derivatives as functions of the chart's vector."""

    def __init__(self, f: Callable[..., Any], chart: _Chart, args: tuple[Any, ...]) -> None:
        def in_chart(offset: Any, base: Any, *rest: Any) -> Any:
            return f(tg.moved(base, along=offset), *rest)

        # Never `f` itself, whose declaration could make another parameter the default.
        def directly(x: Any, *rest: Any) -> Any:
            return f(x, *rest)

        # A manifold's `move` is checked at zero, where the search starts, when it is first differentiated.
        for manifold in {type(path.get(chart.start)): path.get(chart.start) for path in chart.manifolds}.values():
            tg.differential(lambda point: point)(manifold)
        self.f, self.chart, self.args = f, chart, args
        self.differentiated = in_chart if chart.manifolds else directly
        self.latest, self.evaluate = np.nan, tg.compiled(f)

    def _arguments(self, vector: np.ndarray) -> tuple[Any, ...]:
        base = self.chart.base(vector)
        return (self.chart.offset(vector), base, *self.args) if self.chart.manifolds else (base, *self.args)

    def value(self, vector: np.ndarray) -> float:
        try:
            self.latest = float(self.evaluate(self.chart.point(vector), *self.args))
        except tg.DifferentiationError:
            if self.evaluate is self.f:
                raise
            self.evaluate = self.f  # the compiler has refused it, before anything ran
            return self.value(vector)
        return self.latest

    def value_with_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = tg.value_with_gradient(self.differentiated)(*self._arguments(vector))
        self.latest = float(value)
        return self.latest, self.chart.vector_from(gradient)

    def hessian_product(self, vector: np.ndarray, direction: np.ndarray) -> np.ndarray:
        first, *rest = self._arguments(vector)
        product = tg.hessian_vector_product(self.differentiated)(first, self.chart.tangent_from(direction), *rest)
        return self.chart.vector_from(product)

    def hessian(self, vector: np.ndarray) -> np.ndarray:
        return np.array([self.hessian_product(vector, direction) for direction in np.eye(len(vector))])
