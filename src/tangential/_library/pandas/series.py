"""A pandas `Series` that compiled code has computed. Unlike an array it has labels, and its statistics skip NaN."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from tangential._intrinsics import Array, refuse
from tangential._intrinsics.series import Column, in_pandas, labels_of, require_same_labels


def _plain(value: Any) -> Any:
    """pandas takes NumPy's scalars as Python's, which leave float32 alone."""
    return value.item() if isinstance(value, np.generic) else np.asarray(value) if np.ndim(value) else value


class Series(Column):
    """`labels` is a real one with the same index and, if this one `is_named`, the same name."""

    stands_for = pd.Series
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, numbers: Array, labels: Any, is_named: bool = True) -> None:
        self.numbers, self.labels, self.is_named = numbers, labels, is_named

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        labels = fields["labels"]
        return pd.Series(fields["numbers"], labels.index, name=labels.name if fields["is_named"] else None, copy=True)

    @staticmethod
    def of(series: Any) -> Any:
        return series if isinstance(series, Series) else Series(np.asarray(series), labels_of(series))

    def _with(self, numbers: Array) -> Any:
        return Series(numbers, self.labels, self.is_named)

    # Element by element.

    @staticmethod
    def each(function: Any, *operands: Any, **options: Any) -> Any:
        """The function of the operands' numbers, with the labels that they share."""
        given = [Series.of(operand) if isinstance(operand, pd.Series) else operand for operand in operands]
        first, *others = [operand for operand in given if isinstance(operand, Series)]
        is_named = first.is_named
        for other in others:
            is_named = is_named & other.is_named & require_same_labels(first.labels, other.labels)
        numbers = function(*[x.numbers if isinstance(x, Series) else x for x in given], **options)
        if isinstance(numbers, tuple):
            return tuple([Series(part, first.labels, is_named) for part in numbers])
        if numbers.shape != first.numbers.shape:
            raise ValueError("Length of values does not match length of index")
        return Series(numbers, first.labels, is_named)

    @staticmethod
    def operate(function: Any, *operands: Any) -> Any:
        if function is operator.matmul:
            return Series.of(operands[0]).dot(operands[1]) if isinstance(operands[0], pd.Series) else _dot(*operands)
        result = Series.each(function, *[x if isinstance(x, pd.Series) else _plain(x) for x in operands])
        divides_ints = function in (operator.floordiv, operator.mod) and result.dtype.kind in "iu"
        if divides_ints and np.any(np.asarray(operands[1]) == 0):
            raise ZeroDivisionError("pandas would give floats here: convert the Series with `astype(float)`")
        return result

    def update_by(self, function: Any, other: Any) -> Any:
        """An operator such as `+=`."""
        self.numbers = Series.operate(function, self, other).numbers
        return self

    def abs(self) -> Any:
        return self._with(np.abs(self.numbers))

    def round(self, decimals: int = 0) -> Any:
        return self._with(np.round(self.numbers, decimals))

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        if not (lower is None or upper is None or np.ndim(lower) or np.ndim(upper)) and lower > upper:
            lower, upper = upper, lower
        result = self if lower is None else self._with(Series.each(_at_least, self, lower).numbers)
        return result.copy() if upper is None else self._with(Series.each(_at_most, result, upper).numbers)

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype).kind in "iu" and not np.all(np.isfinite(self.numbers)):
            raise ValueError("Cannot convert non-finite values (NA or inf) to integer")
        return self._with(self.numbers.astype(dtype))

    def copy(self) -> Any:
        return self._with(self.numbers.copy())

    def isna(self) -> Any:
        return self._with(np.isnan(self.numbers))

    def fillna(self, value: Any) -> Any:
        return self._with(Series.each(_filled, self, value).numbers)

    # Statistics.

    def sum(self) -> Any:
        return np.nansum(self.numbers)

    def prod(self) -> Any:
        return np.nanprod(self.numbers)

    def mean(self) -> Any:
        return np.nanmean(self.numbers)

    def median(self) -> Any:
        return np.nanmedian(self.numbers)

    def var(self, *, ddof: int = 1) -> Any:
        return np.nanvar(self.numbers, ddof=ddof)

    def std(self, *, ddof: int = 1) -> Any:
        return np.nanstd(self.numbers, ddof=ddof)

    def max(self) -> Any:
        return np.nanmax(self.numbers)

    def min(self) -> Any:
        return np.nanmin(self.numbers)

    def argmax(self) -> Any:
        return np.nanargmax(self.numbers)

    def argmin(self) -> Any:
        return np.nanargmin(self.numbers)

    def any(self) -> Any:
        return np.any((self.numbers != 0) & ~np.isnan(self.numbers))

    def all(self) -> Any:
        return np.all(self.numbers)

    def cumsum(self) -> Any:
        return self._with(np.where(np.isnan(self.numbers), self.numbers, np.nancumsum(self.numbers)))

    def cumprod(self) -> Any:
        return self._with(np.where(np.isnan(self.numbers), self.numbers, np.nancumprod(self.numbers)))

    def dot(self, other: Any) -> Any:
        if isinstance(other, pd.Series):
            require_same_labels(self.labels, Series.of(other).labels)
        return _dot(self, other)

    # Parts.

    @property
    def values(self) -> Array:
        return self.numbers

    def to_numpy(self) -> Array:
        return self.numbers

    def tolist(self) -> Any:
        return self.numbers.tolist()

    @property
    def index(self) -> Any:
        return self.labels.index

    @property
    def shape(self) -> Any:
        return self.numbers.shape

    @property
    def size(self) -> Any:
        return self.numbers.size

    @property
    def ndim(self) -> int:
        return 1

    @property
    def dtype(self) -> Any:
        return self.numbers.dtype

    @property
    def iloc(self) -> Any:
        return _Indexer(self, "iloc")

    @property
    def loc(self) -> Any:
        return _Indexer(self, "loc")

    def __getitem__(self, key: Any) -> Any:
        return self._at(self._positions()[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(self._positions()[key], value)

    def _positions(self) -> Any:
        """pandas decides what a key selects, from these."""
        return in_pandas(self._with(np.arange(len(self.numbers))))

    def _at(self, positions: Any) -> Any:
        if isinstance(positions, pd.Series):
            return Series(self.numbers[np.asarray(positions)], positions)
        return self.numbers[positions]

    def _put(self, positions: Any, value: Any) -> None:
        if isinstance(value, pd.Series) or not np.can_cast(np.result_type(value), self.dtype, "same_kind"):
            refuse("this value cannot be assigned to part of a computed `Series`", "use an array, from `.to_numpy()`")
        self.numbers[np.asarray(positions) if isinstance(positions, pd.Series) else positions] = value

    def __contains__(self, label: Any) -> bool:
        return label in self.labels

    def __bool__(self) -> bool:
        raise ValueError("The truth value of a Series is ambiguous. Use a.any() or a.all().")


class _Indexer:
    def __init__(self, series: Series, name: str) -> None:
        self.series, self.name = series, name

    def _select(self, key: Any) -> Any:
        if self.name == "iloc" and isinstance(key, (int, np.integer)):
            return key
        return getattr(self.series._positions(), self.name)[key]

    def __getitem__(self, key: Any) -> Any:
        return self.series._at(self._select(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.series._put(self._select(key), value)


def _dot(left: Any, right: Any) -> Any:
    return np.asarray(left) @ np.asarray(right)


def _at_least(numbers: Array, bound: Any) -> Array:
    return np.where(np.isnan(bound), numbers, np.maximum(numbers, bound))


def _at_most(numbers: Array, bound: Any) -> Array:
    return np.where(np.isnan(bound), numbers, np.minimum(numbers, bound))


def _filled(numbers: Array, value: Any) -> Array:
    return np.where(np.isnan(numbers), value, numbers)
