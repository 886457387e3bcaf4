"""Calling and differentiating a function of nested arguments, which a framework gives as a flat list of leaves."""

import contextlib
import inspect
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import tangential as tg

from ._watching import attributes, is_same

Flatten = Callable[[Any], tuple[list[Any], Callable[[Sequence[Any]], Any]]]

# Stands in a tree for a leaf that has no tangent.
_CONSTANT = ""


def to_numpy(array: Any) -> Any:
    """A copy that `f` may write to. Rank 0 becomes a scalar, which is what code written for floats expects."""
    return np.array(array)[()]


def is_inexact(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | float | complex) and np.asarray(leaf).dtype.kind in "fc"


def _parts(x: Any) -> dict[Any, Any] | None:
    """The items or fields of a container or of the user's own object."""
    if isinstance(x, dict):
        return x
    if isinstance(x, list | tuple | deque | set):
        return dict(zip(x._fields, x) if hasattr(x, "_fields") else enumerate(x))
    is_struct = not isinstance(x, np.ndarray | np.generic | float | complex) and tg.conforms(type(x), tg.Differentiable)
    is_compiled = type(x).__module__.startswith(("tangential._operators", "tangential._runtime"))
    return attributes(x) if is_struct and not is_compiled else None


def copied(leaves: Sequence[Any]) -> list[Any]:
    """With new arrays. One that comes twice is still one."""
    copies = {id(leaf): leaf.copy("K") for leaf in leaves if isinstance(leaf, np.ndarray)}
    return [copies.get(id(leaf), leaf) for leaf in leaves]


@contextlib.contextmanager
def _undone(leaves: Sequence[Any]) -> Iterator[None]:
    """Afterwards, takes back what was written to objects. A copy would not do, as a rule may belong to the instance.

    A random generator is left to go on to new draws.
    """
    before: dict[int, tuple[Any, Any]] = {}
    pending = [leaf for leaf in leaves if not isinstance(leaf, np.ndarray)]
    while pending:
        if id(x := pending.pop()) in before:
            continue
        if isinstance(x, np.ndarray):
            before[id(x)] = x, x.copy() if x.flags.writeable else x
        elif (parts := _parts(x)) is not None:
            before[id(x)] = x, dict(parts)
            pending += parts.values()
    try:
        yield
    finally:
        for x, old in before.values():
            _restore(x, old)


def _restore(x: Any, old: Any) -> None:
    if isinstance(x, np.ndarray):
        if not is_same(old, x):
            x[...] = old
        return
    now = _parts(x) or {}
    if list(now) == list(old) and all(now[key] is old[key] for key in old):
        return
    if isinstance(x, dict | set | list | deque):
        x.clear()
        (x.extend if isinstance(x, list | deque) else x.update)(old if isinstance(x, dict) else old.values())
        return
    for name in now.keys() - old.keys():
        object.__delattr__(x, name)
    for name, item in old.items():
        object.__setattr__(x, name, item)


def _marked_constant(tree: Any, is_marked: bool = False) -> list[Any]:
    """The leaves in fields that are annotated `NoDerivative`."""
    if (parts := _parts(tree)) is None:
        return [tree] if is_marked else []
    bases = reversed(type(tree).__mro__)
    hints = {name: hint for base in bases for name, hint in inspect.get_annotations(base).items()}
    marks = {name for name, hint in hints.items() if "NoDerivative" in str(hint)}
    return [leaf for key, part in parts.items() for leaf in _marked_constant(part, is_marked or key in marks)]


def _require_tangents(tree: Any, markers: list[float], where: str) -> None:
    """Each marker stands in the tree for a leaf that the framework differentiates."""
    reached = [*(path.get(tree) for path in tg.key_paths(tree)), *_marked_constant(tree)]
    if not set(map(id, markers)) <= set(map(id, reached)):
        raise TypeError(
            f"a field of {where} would lose its derivative, as its annotation is not that of a float or a NumPy array; "
            "annotate it `np.ndarray`, or mark it `tg.NoDerivative`"
        )


class Call:
    """One call of `f`. `leaves` are those of all its arguments; the methods take NumPy's versions of them."""

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], flatten: Flatten) -> None:
        self.f, self.flatten = f, flatten
        self.leaves, self.unflatten = flatten([*args, *kwargs.values()])
        self.keywords = list(kwargs)
        self.owners = [index for index, value in enumerate([*args, *kwargs.values()]) for _ in flatten(value)[0]]
        self.positional_count = len(args)

    def _apply(self, function: Callable[..., Any], leaves: Sequence[Any]) -> Any:
        """`function` returns the value, and anything else after it."""
        values, count = self.unflatten(leaves), self.positional_count
        with _undone(leaves):
            value, *rest = function(*values[:count], **dict(zip(self.keywords, values[count:])))
            results, unflatten = self.flatten(value)
            return unflatten(copied(results)), *rest  # a result may be an array that is about to be restored

    def value(self, leaves: Sequence[Any]) -> Any:
        def evaluate(*args: Any, **kwargs: Any) -> list[Any]:
            try:
                return [tg.compiled(self.f)(*args, **kwargs)]
            except tg.DifferentiationError:  # the compiler has refused it, before anything ran
                return [self.f(*args, **kwargs)]

        return self._apply(evaluate, leaves)[0]

    def value_with_pullback(self, leaves: Sequence[Any], active: Sequence[int]) -> tuple[Any, Callable[..., list[Any]]]:
        """The pullback takes a tangent for each leaf of the result, and gives one for each leaf listed in `active`."""
        owners = sorted({self.owners[index] for index in active})
        names = [*_positional_names(self.f, self.positional_count), *self.keywords]
        outline: list[Any] = [float(index) if index in active else _CONSTANT for index in range(len(leaves))]
        _require_tangents(self.unflatten(outline), [outline[index] for index in active], "an argument")
        value, pullback = self._apply(tg.value_with_pullback(self.f, wrt=tuple(names[i] for i in owners)), leaves)
        results, unflatten_result = self.flatten([value])
        has_tangent = [is_inexact(result) for result in results]
        for result, used in zip(results, has_tangent):
            if not used and tg.key_paths([result]):
                raise TypeError(
                    f"the numbers in a result of type {type(result).__name__} would lose their derivatives; "
                    "return them in a tuple, a list or a dict"
                )
        markers: list[Any] = [float(index) if used else _CONSTANT for index, used in enumerate(has_tangent)]
        _require_tangents(unflatten_result(markers), [each for each in markers if each != _CONSTANT], "the result")
        zero = tg.zero_tangent_vector_initializer(value) if any(has_tangent) else None
        zeros = [np.broadcast_to(0.0, np.shape(leaves[index])) for index in active]

        def flat_pullback(tangents: Sequence[Any]) -> list[Any]:
            if zero is None:
                return zeros
            given = unflatten_result([to_numpy(t) if used else _CONSTANT for t, used in zip(tangents, has_tangent)])
            seed = [zero()]
            for path in tg.key_paths(seed):
                path.set(seed, tg.moved(path.get(seed), along=path.get(given)))
            gradients = dict(zip(owners, pullback(seed[0])))
            tree = self.unflatten(outline)
            for path in tg.key_paths(tree):
                path.set(tree, path.get(gradients))
            found = self.flatten(tree)[0]
            return [zeros[at] if found[index] is outline[index] else found[index] for at, index in enumerate(active)]

        return value, flat_pullback


def _positional_names(f: Callable[..., Any], count: int) -> list[str | int]:
    """Names where there are any, since positions count a bound `self`."""
    parameters = inspect.signature(f).parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [names[index] if index < len(names) else index for index in range(count)]
