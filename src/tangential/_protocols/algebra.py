"""The four memberwise protocols. The compiler reads these methods, so each is a plain call of a leafwise walk."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from .leafwise import memberwise, sum_over_leaves
from .members import ClassProperty, InstanceProperty, ProtocolBase
from .paths import StructureError
from .zeros import uniform

T = TypeVar("T")

# An array counts for its rank-0 case, and beside a fill. `memberwise` refuses the rest.
SCALARS = (float, int, complex, np.number, np.ndarray)


class Algebra(ProtocolBase):
    """What the four protocols have in common: NumPy's elementwise ufuncs."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature is not None:
            return NotImplemented
        return memberwise(ufunc, *inputs)

    def __abs__(self) -> Self:
        return memberwise(np.absolute, self)


STRUCTURES = (Algebra, list, tuple, dict)


def _adds(x: Any, other: Any) -> bool:
    return isinstance(x, VectorProtocol) if isinstance(other, SCALARS) else isinstance(other, STRUCTURES)


def _multiplies(x: Any, other: Any) -> bool:
    if isinstance(other, SCALARS):
        return isinstance(x, VectorProtocol)
    return isinstance(x, PointwiseMultiplicative) and isinstance(other, STRUCTURES)


def count_differences(x: Any, y: Any) -> Any:
    return np.sum(x != y)


def _zero(cls: type) -> Any:
    return uniform(cls, 0.0)


def _one(cls: type) -> Any:
    return uniform(cls, 1.0)


class AdditiveArithmetic(Algebra):
    """Memberwise `+`, `-` and `==`, with `zero`."""

    __slots__ = ()

    zero = ClassProperty(_zero)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # `@dataclass` keeps only an `__eq__` that it finds in the class itself, and its own fails on arrays.
        if "__eq__" not in vars(cls):
            inherited = (vars(base).get("__eq__") for base in cls.__mro__ if issubclass(base, AdditiveArithmetic))
            cls.__eq__ = next(filter(None, inherited))  # type: ignore[method-assign]

    def __add__(self, other: Any) -> Self:
        return memberwise(operator.add, self, other) if _adds(self, other) else NotImplemented

    def __radd__(self, other: Any) -> Self:
        return memberwise(operator.add, other, self) if _adds(self, other) else NotImplemented

    def __sub__(self, other: Any) -> Self:
        return memberwise(operator.sub, self, other) if _adds(self, other) else NotImplemented

    def __rsub__(self, other: Any) -> Self:
        return memberwise(operator.sub, other, self) if _adds(self, other) else NotImplemented

    def __neg__(self) -> Self:
        return memberwise(operator.neg, self)

    def __pos__(self) -> Self:
        return memberwise(operator.pos, self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, STRUCTURES):
            return NotImplemented
        try:
            return bool(sum_over_leaves(count_differences, self, other) == 0)
        except StructureError:
            return False

    # `list`, `tuple` and `dict` have a `!=` of their own, which would otherwise come first.
    def __ne__(self, other: object) -> bool:
        return not self == other


class Multiplicative(AdditiveArithmetic):
    """`*` and `/`, which take scalars for one of its two subclasses and structs for the other."""

    __slots__ = ()

    def __mul__(self, other: Any) -> Self:
        return memberwise(operator.mul, self, other) if _multiplies(self, other) else NotImplemented

    def __rmul__(self, other: Any) -> Self:
        return memberwise(operator.mul, other, self) if _multiplies(self, other) else NotImplemented

    def __truediv__(self, other: Any) -> Self:
        return memberwise(operator.truediv, self, other) if _multiplies(self, other) else NotImplemented

    def __rtruediv__(self, other: Any) -> Self:
        return memberwise(operator.truediv, other, self) if _multiplies(self, other) else NotImplemented


class VectorProtocol(Multiplicative):
    """Memberwise `*`, `/`, `+` and `-` with a scalar on either side."""

    __slots__ = ()


class PointwiseMultiplicative(Multiplicative):
    """Memberwise `*` and `/` between two values, with `one` and `reciprocal`."""

    __slots__ = ()

    one = ClassProperty(_one)

    if TYPE_CHECKING:

        @property
        def reciprocal(self) -> Self: ...

    else:

        @InstanceProperty
        def reciprocal(self):
            """One over each leaf."""
            return memberwise(operator.truediv, 1.0, self)


def _on_leaves(function: Callable[[Any], Any]) -> Callable[[T], T]:
    def apply(x: T, /) -> T:
        return memberwise(function, x)

    return staticmethod(apply)


def _exp10(x: Any) -> Any:
    return 10.0**x


class ElementaryFunctions(Algebra):
    """Memberwise elementary functions, as static methods, and `**`."""

    __slots__ = ()

    sqrt = _on_leaves(np.sqrt)
    cos = _on_leaves(np.cos)
    sin = _on_leaves(np.sin)
    tan = _on_leaves(np.tan)
    acos = _on_leaves(np.arccos)
    asin = _on_leaves(np.arcsin)
    atan = _on_leaves(np.arctan)
    cosh = _on_leaves(np.cosh)
    sinh = _on_leaves(np.sinh)
    tanh = _on_leaves(np.tanh)
    acosh = _on_leaves(np.arccosh)
    asinh = _on_leaves(np.arcsinh)
    atanh = _on_leaves(np.arctanh)
    exp = _on_leaves(np.exp)
    exp2 = _on_leaves(np.exp2)
    exp10 = _on_leaves(_exp10)
    expm1 = _on_leaves(np.expm1)
    log = _on_leaves(np.log)
    log2 = _on_leaves(np.log2)
    log10 = _on_leaves(np.log10)
    log1p = _on_leaves(np.log1p)

    @staticmethod
    def root(x: T, n: int) -> T:
        """The real `n`th root, so an odd root of a negative number is negative."""
        exponent = 1.0 / float(n)

        def real_root(leaf: Any) -> Any:
            if n % 2 != 1:
                return leaf**exponent
            sign = np.copysign(1.0, leaf)
            return sign * (sign * leaf) ** exponent

        return memberwise(real_root, x)

    @staticmethod
    def pow(x: T, y: Any) -> T:
        """`x ** y`, for `y` a number or of the same type as `x`."""
        return memberwise(operator.pow, x, y)

    def __pow__(self, other: Any) -> Self:
        return memberwise(operator.pow, self, other) if isinstance(other, SCALARS + STRUCTURES) else NotImplemented

    def __rpow__(self, other: Any) -> Self:
        return memberwise(operator.pow, other, self) if isinstance(other, SCALARS + STRUCTURES) else NotImplemented


def _leaf_inner(x: Any, y: Any) -> Any:
    if np.iscomplexobj(x) or np.iscomplexobj(y):
        return np.sum(np.real(np.conj(x) * y))
    return np.sum(x * y)


def inner(t: Any, u: Any, /) -> float:
    """The sum of the products of matching elements. A complex number counts as its two real parts."""
    return sum_over_leaves(_leaf_inner, t, u)


def norm(t: Any, /) -> float:
    """The Euclidean length, over every leaf."""
    return inner(t, t) ** 0.5
