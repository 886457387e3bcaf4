"""What the rules for eigenvalues, singular values and roots share, above all where those repeat.

A vector that LAPACK picks arbitrarily, as from a repeated eigenvalue, has no derivative. It gets NaN. If the
result uses that vector, its derivative is found as a limit, from rehearsals in which the values are parted.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._findings import INVERSE_NOISE
from tangential._intrinsics import Array, at, generate, jitter, primitive, tells_real_from_complex
from tangential._library.numpy.matrices import detached, identity
from tangential._library.numpy.products import conjugated, product

_CLEARLY = 1e6  # times its error, for a value not to be noise
_CLOSEST = 1e-10  # of two values, as a share of them, whose vectors' derivatives still cancel to six digits


def _rounding(values: Array) -> Array:
    """The error that LAPACK allows itself in each."""
    return np.finfo(values.dtype).eps * np.max(np.abs(values), -1, keepdims=True, initial=0) * np.ones(values.shape)


def errors_of(a: Array, values: Array, vectors: Array) -> Array:
    """Of a Hermitian matrix's values. Beside one huge entry, such as a penalty, the rest may be far more exact."""
    errors = _rounding(values)
    if not np.any(np.diff(values) <= 16 * errors[..., 1:]):
        return errors
    sizes = np.sum(np.abs(vectors) * product(np.abs(a), np.abs(vectors)), -2)
    misses = np.abs(np.sum(conjugated(vectors) * product(a, vectors), -2) - values)
    found = misses + np.finfo(values.dtype).eps * sizes
    return np.where(np.abs(values) > _CLEARLY * found, np.minimum(found, errors), errors)


def inverse_gaps(values: Array, errors: Array = None) -> Array:
    """1 / (values[j] - values[i]) off the diagonal, and NaN where the errors could account for the gap."""
    gaps, errors = values[..., None, :] - values[..., None], _rounding(values) if errors is None else errors
    noise = 8 * (errors[..., None, :] + errors[..., None]) + _CLOSEST * np.abs(values[..., None])
    inverses = 1 / np.where(np.abs(gaps) > noise, gaps, np.nan)
    return degenerate(np.where(identity(values.shape[-1], np.dtype(bool)), 0, inverses))


def degenerate(coefficients: Array) -> Array:
    """The coefficients. A call in which one is not finite, or is the inverse of mere noise, is examined."""

    def element(*index: int) -> Any:
        entry = at(coefficients, *index)
        real = primitive("degenerate", entry.real)
        return complex(real, entry.imag) if coefficients.dtype.kind == "c" else real

    return generate(coefficients.shape, coefficients.dtype, element)


def parted(a: Array) -> Array:
    """The matrices. A rehearsal may move their diagonals, so that no value is repeated."""
    m, n = a.shape[-2:]
    if (amounts := jitter((m, 1))) is None:
        return a
    rows = np.max(np.abs(detached(a)), -1, keepdims=True, initial=0)
    size = np.max(rows, -2, keepdims=True, initial=0)
    size = np.where(rows > np.finfo(a.dtype).eps ** 0.5 * size, rows, size)  # a stiff row must not swamp the others
    return a + (np.where(size > 0, size, 1) * np.nan_to_num(amounts) * np.eye(m, n)).astype(a.dtype)


def marked(vectors: Array, coefficients: Callable[[], Array]) -> Array:
    """The columns. To learn whether any that has no derivative is used, a rehearsal may make those NaN."""
    if (amounts := jitter((1,))) is None:
        return vectors
    sizes = np.abs(coefficients())
    are_regular = np.isfinite(sizes) & ((sizes < INVERSE_NOISE[0]) | (sizes > INVERSE_NOISE[1]))
    is_arbitrary = ~are_regular.all(-2, keepdims=True) & np.isnan(amounts)
    marks = np.zeros_like(vectors)
    marks[..., : is_arbitrary.shape[-1]] = np.where(is_arbitrary, np.nan, 0)
    return vectors + marks


def is_given_as_real(values: Array, source: Array) -> Any:
    """NumPy drops imaginary parts that are all zero. They are kept if the function cannot tell."""
    return not np.iscomplexobj(source) and tells_real_from_complex() and not np.any(detached(values).imag)
