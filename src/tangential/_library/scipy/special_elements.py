"""What the files for `scipy.special` share: ufuncs of doubles, and values whose derivatives come from elsewhere."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from tangential._intrinsics import implements, implements_ufunc, primitive
from tangential._library.numpy.ufuncs import like


def ufunc_named(name: str) -> np.ufunc:
    """With SCIPY_ARRAY_API set, the public name is that of a wrapper."""
    return inspect.unwrap(getattr(special._ufuncs if name[0] == "_" else special, name))


def element(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register an element of the ufunc, which works in the operands' own type."""
    return implements_ufunc(ufunc_named(name))


def in_doubles(name: str, kinds: str = "f") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register an element of the ufunc, which takes and gives `np.float64`."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def widened(*operands: Any) -> Any:
            return like(operands[-1], function(*[np.float64(operand) for operand in operands]))

        implements_ufunc(ufunc_named(name), kinds=kinds)(widened)
        return function

    return register


def direct(name: str, primitive_name: str = "") -> None:
    """Register the ufunc as a primitive, which has its slopes."""
    in_doubles(name)(lambda *operands: primitive(primitive_name or name, *operands))


def following(formula: Any, name: str, *operands: Any) -> Any:
    """SciPy's value, with the derivatives of a formula."""
    return primitive("surrogate", primitive(name, *operands), formula)


def _calling(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *arguments, **keywords: ufunc(*arguments, **keywords)


for _function in vars(special).values():
    if inspect.isfunction(_function) and isinstance(_ufunc := inspect.unwrap(_function), np.ufunc):
        implements(_function)(_calling(_ufunc))
