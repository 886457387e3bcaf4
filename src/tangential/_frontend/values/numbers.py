"""The classes and dtypes of numbers, and turning a number into a `Scalar` and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.values.stand_ins import Array, Mixture, Scalar
from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, LARGEST_INT, SMALLEST_INT, Type, constant

BOOLEAN, INTEGER, DOUBLE, COMPLEX = map(np.dtype, (bool, np.int64, np.float64, np.complex128))
WEAK_DTYPES: dict[type, np.dtype] = {bool: BOOLEAN, int: INTEGER, float: DOUBLE, complex: COMPLEX}
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
ELEMENT_TYPES: dict[np.dtype, Type] = {
    BOOLEAN: BOOL,
    **{np.dtype(code): INT for code in "bhilqBHILQ"},
    **{np.dtype(code): FLOAT32 for code in "fF"},
    **{np.dtype(code): FLOAT64 for code in "dD"},
}
# Each class of number has a code, which is its position here. A kind is its dtype, and whether it is weak.
NUMBER_KINDS = (*((dtype, True) for dtype in WEAK_DTYPES.values()), *((dtype, False) for dtype in ELEMENT_TYPES))
NUMBER_CLASSES = (*WEAK_DTYPES, *(dtype.type for dtype in ELEMENT_TYPES))
_CODES = {kind: code for code, kind in enumerate(NUMBER_KINDS)}
NUMBERS = (int, float, complex, np.number, np.bool_)


def is_number(value: Any) -> bool:
    return type(value) is Scalar or (isinstance(value, NUMBERS) and not isinstance(value, np.timedelta64))


def is_mixed(value: Any) -> bool:
    return type(value) is Scalar and value.mixture is not None


def is_numeric(value: Any) -> bool:
    return type(value) is Array or is_number(value)


def _kind_of_number(number: Any) -> tuple[np.dtype, bool]:
    if type(number) is Scalar:
        return number.dtype, number.weak
    if type(number) in WEAK_DTYPES:
        return WEAK_DTYPES[type(number)], True
    weak = not isinstance(number, np.generic)
    dtype = next(d for cls, d in WEAK_DTYPES.items() if isinstance(number, cls)) if weak else number.dtype
    return dtype if dtype in ELEMENT_TYPES else COMPLEX if dtype.kind == "c" else DOUBLE, weak


def class_code(number: Any) -> int:
    return _CODES[_kind_of_number(number)]


def mixture_of(number: Any) -> Mixture:
    if is_mixed(number):
        found: Mixture = number.mixture
        return found
    return Mixture((class_code(number),), constant(class_code(number), INT))


def as_scalar(number: Any) -> Scalar:
    """Raises OverflowError for an int that does not fit."""
    if type(number) is Scalar:
        return number
    dtype, weak = _kind_of_number(number)
    type_ = ELEMENT_TYPES[dtype]
    if dtype.kind == "c":
        return Scalar(constant(number.real, type_), dtype, weak, constant(number.imag, type_))
    if not weak and dtype == np.uint64:
        number = number.view(np.int64)
    if type_ is INT and not SMALLEST_INT <= int(number) <= LARGEST_INT:
        raise OverflowError("Python int too large for compiled code, which has 64 bits")
    return Scalar(constant(number, type_), dtype, weak)


def settled(scalar: Scalar) -> Any:
    """The number itself, if it is known."""
    number = scalar.value.constant
    if number is None or scalar.mixture:
        return scalar
    if scalar.imaginary is not None:
        if scalar.imaginary.constant is None:
            return scalar
        number = complex(number, scalar.imaginary.constant)
    return number if scalar.weak else number_of_class(class_code(scalar), number)


def number_of_class(code: int, held: Any) -> Any:
    """From the number as compiled code holds it: in a wider dtype, or as the bits of a uint64."""
    dtype = NUMBER_KINDS[code][0]
    held = held if dtype.kind == "c" else held.real
    return NUMBER_CLASSES[code](held % 2**64 if dtype == np.uint64 else held)


def integer(value: Any) -> Any:
    return Scalar(value, INTEGER, True) if value.constant is None else value.constant


def boolean(value: Any) -> Any:
    return Scalar(value, BOOLEAN, True) if value.constant is None else value.constant
