"""What the library is written with: the decorators that register it, and the few functions that the compiler knows.

Each intrinsic's body says what it means, and lets the library run in plain Python too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tangential._diagnostics import DifferentiationError
from tangential._intrinsics.registry import COMPILE_TIME, ELEMENTS, FOLLOWERS, FUNCTIONS, MEMBERS, RECIPES, REPLACEMENTS
from tangential._ir.scalars import PRIMITIVES

F = TypeVar("F", bound=Callable[..., Any])
# An array, a scalar, or a sequence that NumPy would turn into one.
Array = Any


def _registering(table: dict[Any, Any], keys: Sequence[Any]) -> Callable[[F], F]:
    def register(function: F) -> F:
        table.update(dict.fromkeys(keys, function))
        return function

    return register


def implements(*targets: Any, method: str | None = None) -> Callable[[F], F]:
    """Compile this in place of each target, and of the array method of that name. Its signature is what is accepted.

    A call that does not fit the signature, or that reaches `refuse`, still runs in Python if nothing in it is active.
    """

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(targets, function))
        if method:
            MEMBERS[np.ndarray, method] = function
        return function

    return register


def implements_member(cls: type, *names: str, attribute: bool = False) -> Callable[[F], F]:
    """Compile this in place of a method or attribute of a foreign class. Those of arrays serve NumPy's scalars too.

    It does not apply to a subclass or an instance that replaces what it may rely on, nor where `CONDITIONS` says no.
    """

    def register(function: F) -> F:
        MEMBERS.update({(cls, name): property(function) if attribute else function for name in names})
        return function

    return register


def implements_ufunc(*ufuncs: np.ufunc, kinds: str = "f") -> Callable[[F], F]:
    """Compile this for one element of each ufunc, where the first operand's dtype is of one of these kinds.

    The compiler resolves dtypes, casts, broadcasts, and honours `out`, `where` and `dtype`. As in `generate`, the
    function may branch and loop, and may not write or raise.
    """
    return _registering(ELEMENTS, [(ufunc, kind) for ufunc in ufuncs for kind in kinds])


def makes_recipe(*targets: Any) -> Callable[[F], F]:
    """For sparse matrices that come from these functions, or from the methods and operators of these names."""
    return _registering(RECIPES, targets)


def follows_result(*targets: Any) -> Callable[[F], F]:
    """For solvers that run in Python. This takes a `search` and then their arguments, and may give NotImplemented.

    `search(like)` makes the call. Its result has the types of `like`, or is a foreign object for `...`.
    """
    return _registering(FOLLOWERS, targets)


def at_compile_time(function: F) -> F:
    """Run this in CPython while compiling. Its arguments must be known then; it returns tuples of constants."""
    COMPILE_TIME.add(function)
    return function


def generate(shape: Sequence[int], dtype: Any, element: Callable[..., Any]) -> Array:
    """A new array of `element(*indices)`, which fuses with its consumers.

    `element` may branch and loop. It may not write or raise, and its indices are neither checked nor wrapped.
    """
    result = np.empty(shape, dtype)
    for indices in np.ndindex(*shape):
        result[indices] = element(*indices)
    return result


def at(array: Array, *indices: int) -> Any:
    """One element, at indices that are known to be in range and not negative."""
    return array[indices]


def put(array: Array, value: Any, *indices: int) -> None:
    """Write one element, at indices that are known to be in range and not negative."""
    array[indices] = value


def strides(array: Array) -> tuple[int, ...]:
    """In elements."""
    return tuple(stride // array.itemsize for stride in array.strides)


def view(array: Array, shape: Sequence[int], steps: Sequence[int], offset: int = 0, writeable: bool = True) -> Array:
    """The same memory, from `offset` elements past the array's first, with strides `steps` in elements."""
    start = as_strided(array, (2,), (offset * array.itemsize,))[1:]
    return as_strided(start, shape, [step * array.itemsize for step in steps], writeable=writeable)


def is_dense(array: Array) -> bool:
    """Whether the array is known, while compiling, to be contiguous in C order. If false, it still may be."""
    return bool(array.flags.c_contiguous)


def prefers_fortran(array: Array) -> bool:
    """Whether a copy that keeps the array's layout is known, while compiling, to be in Fortran's order."""
    return bool(np.empty_like(array).flags.fnc)


def order_of_derivatives() -> int:
    """How many derivatives are being taken of the code that calls this."""
    return 0


def jitter(shape: Sequence[int]) -> Array | None:
    """None, unless a call is being rehearsed: then zeros, small numbers with no pattern, or NaNs."""
    return None


def reduce_axes(kind: str, array: Array, axes: tuple[int, ...], keepdims: bool = False) -> Array:
    """The "sum", "prod", "max", "min", "any" or "all" over distinct axes, counted from 0, in the array's own dtype.

    Ties in "max" and "min" share the derivative, and an empty one raises. A result of rank 0 is a scalar.
    """
    options = {"dtype": array.dtype} if kind in ("sum", "prod") else {}
    return getattr(np, kind)(array, axis=axes, keepdims=keepdims, **options)


def matrix_product(left: Array, right: Array) -> Array:
    """Of two matrices of one real dtype whose inner extents agree. Small ones unroll, and large ones go to BLAS."""
    return left @ right


def primitive(name: str, *operands: Any) -> Any:
    """A scalar operation of the IR, on floats of one type: "erf", "scale", "sum", "detach", "surrogate" and so on."""
    record = PRIMITIVES[name]
    if record.external and not record.fold:
        import scipy.special

        return getattr(scipy.special._ufuncs, record.external)(*operands)
    return record.fold(*operands) if record.fold else operands[0]


def call_python(
    function: Callable[..., Any], *arguments: Any, like: Any, pure: bool = True, repeats: bool = False
) -> Any:
    """Call back into Python, with no derivative: give the caller a rule. Arrays go as read-only.

    The result has the structure, dtypes and shapes of `like`, whose numbers are not used, or is any object if that is
    `...`. A rehearsal has the recorded result, unless the call is `pure` or `repeats`.
    """
    return function(*arguments)


def call_loop(ufunc: np.ufunc, *inputs: Array, like: tuple[Array, ...]) -> tuple[Array, ...]:
    """Run the C loop of a generalized ufunc in `np.fft` or `np.linalg`, with no derivative and no checks.

    Every array has the loop's own dtype, and one axis before its core. The results have the layouts of `like`, each of
    which fills a buffer. One of narrow ints cannot be read.
    """
    with np.errstate(all="ignore"):
        ufunc(*inputs, out=(results := tuple(map(np.empty_like, like))))
    return results


def recipe_of(matrix: Any) -> Any:
    """A function that multiplies by a sparse matrix, with the derivative of its entries, or else None."""
    return None


def constant_object(value: Any) -> Any:
    """The same foreign object, such as a sparse matrix, with no derivative."""
    return value


def parameter_count(function: Any) -> int:
    """Of the positional ones."""
    return int(function.__code__.co_argcount) - hasattr(function, "__self__")


def draw(source: Any, name: str) -> float:
    """The next float from a method of a NumPy generator, or of the global one if there is no source."""
    return float(getattr(np.random if source is None else source, name)())


def text_number(text: str) -> int:
    """A number that equal strings share, and that lasts only for this call."""
    return abs(hash(text))


def with_class(function: Callable[[Any, Any], Any], value: Any) -> Any:
    """`function(value, cls)`, where the class is a constant on each path, or None if it is not known."""
    return function(value, type(value))


def serial_number(instance: Any) -> int:
    """A number that stays with this object, and that few others have. A copy gets its own."""
    return id(instance)


def as_users(test: Callable[..., Any], *arguments: Any) -> Any:
    """A builtin's test of the user's own numbers. It is watched as their guards are, and the library's are not."""
    return test(*arguments)


def are_written_later(*arrays: Array) -> bool:
    """Whether the function may go on to write one of them, and so could tell if they share their memory."""
    return True


def tells_real_from_complex() -> bool:
    """Whether a result that NumPy makes real for some numbers has to be real for those, because the function asks."""
    return True


def is_in_loop() -> bool:
    """Whether the code that calls this is being compiled inside a loop."""
    return False


def check(condition: bool, exception: type[Exception], template: str, *details: int) -> None:
    """Raise unless it holds. Unlike a `raise` of an f-string, this leaves no callback in a loop."""
    if not condition:
        raise exception(template.format(*details))


def once(function: Callable[[Array], Any], array: Array) -> Any:
    """`function(array)`, or the same result as last time if the array has not changed. Nothing may write to it."""
    return function(array)


def is_known(value: Any) -> bool:
    """Whether the value is a constant while compiling."""
    return True


def known(value: Any) -> Any:
    """A value, such as an axis, that must be a constant while compiling. Arguments are specialized to make it so."""
    return value


def hidden(count: int) -> int:
    """The count, but not as a constant, so that the loops over it are compiled once and not unrolled."""
    return count


def known_length(container: Any) -> int:
    """The length of a foreign container that the call does not change, as a constant."""
    return len(container)


def refuse(message: str, fix: str) -> NoReturn:
    """An error at the user's line, as soon as compiling reaches this."""
    raise DifferentiationError("unsupported", message, None, fix)


def replaces(*targets: Any) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        REPLACEMENTS.update(dict.fromkeys(map(id, targets), function))
        return function

    return register
