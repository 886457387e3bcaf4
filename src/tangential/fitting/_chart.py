"""A differentiable value as the vector that SciPy works on."""

import functools
import numbers
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

import tangential as tg


class Chart:
    """The vector that SciPy sees: the elements of flat leaves, and then an offset from the start of each manifold.

    Values are held in a list of one, so that a key path can set even a bare float.
    """

    def __init__(self, start: Any) -> None:
        start = _in_floats(start)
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

    def arguments(self, vector: np.ndarray) -> tuple[Any, ...]:
        """The leading arguments of a function from `differentiated`."""
        return (self.offset(vector), self.base(vector)) if self.manifolds else (self.base(vector),)

    def differentiated(self, f: Callable[..., Any]) -> Callable[..., Any]:
        """The function whose derivative in its first argument is that of `f` in this chart."""

        def in_chart(offset: Any, base: Any, *rest: Any) -> Any:
            return f(tg.moved(base, along=offset), *rest)

        # Never `f` itself, whose declaration could make another parameter the default.
        def directly(x: Any, *rest: Any) -> Any:
            return f(x, *rest)

        # A manifold's `move` is checked at zero, where the search starts, when it is first differentiated.
        for manifold in {type(path.get(self.start)): path.get(self.start) for path in self.manifolds}.values():
            tg.differential(lambda point: point)(manifold)
        return in_chart if self.manifolds else directly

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
            refuse_infinite(gradient)
        return vector

    @functools.cached_property
    def places(self) -> np.ndarray:
        """For each number of a flattened tangent, its position in the vector."""
        size = len(self.origin)
        numbered, shares = (tg.flatten(self.tangent_from(x))[0] for x in (np.arange(size, dtype=float), np.ones(size)))
        return np.rint(numbered / shares).astype(np.intp)  # type: ignore[no-any-return]

    def spread(self, vector: np.ndarray) -> Any:
        """The tangent that has the vector's number on each path to it."""
        return tg.flatten(self.zero())[1](vector[self.places])

    def limits(self, bounds: Mapping[Any, tuple[Any, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper limit of each element. Where several bounds reach one element, all of them hold."""
        lower, upper = np.full(len(self.origin), -np.inf), np.full(len(self.origin), np.inf)
        for key, (low, high) in bounds.items():
            paths = [path for path in self.flat_paths if _is_within(name_of(path), str(key))]
            if not paths:
                choices = ", ".join(map(name_of, self.flat_paths))
                raise ValueError(f"cannot bound `{key}`: the differentiable leaves outside manifolds are {choices}")
            for limit, vector, tighter in ((low, lower, np.fmax), (high, upper, np.fmin)):
                if limit is not None:
                    vector[: self.count] = tighter(vector[: self.count], self._limit_at(limit, paths))
            if np.any(lower > upper):
                raise ValueError(f"the bounds of `{key}` leave no room: a lower one is above an upper one")
        return lower, upper

    def _limit_at(self, limit: Any, paths: list[tg.KeyPath]) -> np.ndarray:
        """`limit` at the elements of these paths, and NaN at the others."""
        value = self.unflatten(np.full(len(self.elements), np.nan))
        for path in paths:
            leaf = path.get(value)
            if np.iscomplexobj(leaf):
                raise ValueError(f"cannot bound `{name_of(path)}`, which is complex")
            try:
                elements = np.broadcast_to(limit, np.shape(leaf))
            except ValueError:
                raise ValueError(f"a bound of shape {np.shape(limit)} does not fit `{name_of(path)}`") from None
            if isinstance(leaf, np.ndarray):
                leaf[...] = elements
            else:
                path.set(value, type(leaf)(elements))
        return tg.flatten(value)[0][self.is_flat]


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, np.ndarray | np.integer) and value.dtype.kind in "iu")


def _in_floats(start: Any) -> Any:
    """SciPy varies every number of a vector such as `[1, 0.5]`. Among named values, an int may well be a setting."""
    if _is_whole(start):
        return start * 1.0
    if type(start) in (list, tuple) and all(isinstance(item, numbers.Real) for item in start):
        return type(start)(map(_in_floats, start))
    if names := [f"`{key}`" for key, item in start.items() if type(item) is int] if type(start) is dict else []:
        message = f"an int in the start is not varied: {', '.join(names)}; make it a float, or pass it in `args`"
        warnings.warn(message, stacklevel=4)
    return start


def refuse_infinite(tangent: Any) -> NoReturn:
    held = [tangent]
    names = [name_of(path) for path in tg.key_paths(held) if not np.isfinite(path.get(held)).all()]
    places = f" at {', '.join(f'`{name}`' for name in names)}" if any(names) else ""
    raise FloatingPointError(f"the derivative is not finite{places}; bounds can keep the search in range")


def name_of(path: tg.KeyPath) -> str:
    return str(tg.KeyPath(path.steps[1:]))


def _is_within(name: str, prefix: str) -> bool:
    """A dict's key may be written as a field is."""
    name, prefix = (re.sub(r"\['(\w+)'\]", r".\1", text).lstrip(".") for text in (name, prefix))
    return name == prefix or not prefix or name.startswith((f"{prefix}.", f"{prefix}["))
