"""Calling and differentiating a function of nested arguments, which a framework gives as a flat list of leaves."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tangential as tg

Flatten = Callable[[Any], tuple[list[Any], Callable[[Sequence[Any]], Any]]]

# Stands in a tree for a leaf that has no tangent.
_CONSTANT = ""


def to_numpy(array: Any) -> Any:
    """A copy that `f` may write to. Rank 0 becomes a scalar, which is what code written for floats expects."""
    return np.array(array)[()]


def is_inexact(leaf: Any) -> bool:
    return np.asarray(leaf).dtype.kind in "fc"


class Call:
    """One call of `f`. `leaves` are those of all its arguments; the methods take NumPy's versions of them."""

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], flatten: Flatten) -> None:
        self.f, self.flatten = f, flatten
        self.leaves, self.unflatten = flatten([*args, *kwargs.values()])
        self.keywords = list(kwargs)
        self.owners = [index for index, value in enumerate([*args, *kwargs.values()]) for _ in flatten(value)[0]]
        self.positional_count = len(args)

    def _apply(self, function: Callable[..., Any], leaves: Sequence[Any]) -> Any:
        values = self.unflatten(leaves)
        count = self.positional_count
        return function(*values[:count], **dict(zip(self.keywords, values[count:])))

    def value(self, leaves: Sequence[Any]) -> Any:
        return self._apply(tg.compiled(self.f), leaves)

    def value_with_pullback(self, leaves: Sequence[Any], active: Sequence[int]) -> tuple[Any, Callable[..., list[Any]]]:
        """The pullback takes a tangent for each leaf of the result, and gives one for each leaf listed in `active`."""
        owners = sorted({self.owners[index] for index in active})
        names = [*_positional_names(self.f, self.positional_count), *self.keywords]
        value, pullback = self._apply(tg.value_with_pullback(self.f, wrt=tuple(names[i] for i in owners)), leaves)
        results, unflatten_result = self.flatten([value])
        has_tangent = [is_inexact(result) for result in results]
        zero = tg.zero_tangent_vector_initializer(value) if any(has_tangent) else None
        outline = [0.0 if index in active else _CONSTANT for index in range(len(leaves))]

        def flat_pullback(tangents: Sequence[Any]) -> list[Any]:
            assert zero is not None, "a framework asks for no derivative of integers"
            given = unflatten_result([to_numpy(t) if used else _CONSTANT for t, used in zip(tangents, has_tangent)])
            seed = [zero()]
            for path in tg.key_paths(seed):
                path.set(seed, tg.moved(path.get(seed), along=path.get(given)))
            gradients = dict(zip(owners, pullback(seed[0])))
            tree = self.unflatten(outline)
            for path in tg.key_paths(tree):
                path.set(tree, path.get(gradients))
            found = self.flatten(tree)[0]
            return [found[index] for index in active]

        return value, flat_pullback


def _positional_names(f: Callable[..., Any], count: int) -> list[str | int]:
    """Names where there are any, since positions count a bound `self`."""
    parameters = inspect.signature(f).parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [names[index] if index < len(names) else index for index in range(count)]
