"""Eigenvalues and eigenvectors of a general matrix."""

from typing import Any

import numpy as np

from tangential._declarations import ValueWithDifferential, derivative
from tangential._intrinsics import Array, implements
from tangential._library.numpy.lapack import LOOPS, factored
from tangential._library.numpy.matrices import as_square, diagonal
from tangential._library.numpy.products import product
from tangential._library.numpy.spectra import degenerate, inverse_gaps, is_given_as_real, marked, parted

EigResult = type(np.linalg.eig(np.eye(1)))
_MAY_BE_REAL = np.isrealobj(np.linalg.eigvals(np.eye(1)))


@implements(np.linalg.eig)
def eig(a: Array) -> Any:
    values, vectors = _eigenpairs(a := as_square(a))
    if _MAY_BE_REAL and is_given_as_real(values, a):
        return EigResult(values.real, vectors.real)
    return EigResult(values, vectors)


@implements(np.linalg.eigvals)
def eigvals(a: Array) -> Array:
    values = complex_eigenvalues(a := as_square(a))
    return values.real if _MAY_BE_REAL and is_given_as_real(values, a) else values


def complex_eigenvalues(a: Array) -> Array:
    return _eigenpairs(as_square(a))[0]


def _eigenpairs(a: Array) -> tuple[Array, Array]:
    dtype = np.result_type(a, 1j)
    return factored(LOOPS.eig, a, (np.empty(a.shape[:-1], dtype), np.empty(a.shape, dtype)), _eig_by_numpy)


def _eig_by_numpy(a: Array) -> tuple[Array, ...]:
    return tuple(part.astype(np.result_type(a, 1j)) for part in np.linalg.eig(a))


@derivative(of=_eigenpairs)
def _eigenpairs_rule(a: Array) -> ValueWithDifferential:
    values, vectors = _eigenpairs(parted(a))
    # LAPACK gives each vector unit length, and makes its largest entry real.
    rows = np.argmax(np.where(vectors.imag == 0, np.abs(vectors.real), 0), -2, keepdims=True)
    anchors = np.where(np.arange(a.shape[-1])[:, None] == rows, 1 / vectors.real, 0)
    inverse = np.linalg.inv(vectors)
    inverse = degenerate(
        np.where(np.abs(inverse) < np.finfo(values.dtype).eps ** -0.4, inverse, np.nan)
    )  # or defective

    def differential(da: Array) -> tuple[Array, Array]:
        turned = product(inverse, product(da, vectors))
        change = product(vectors, inverse_gaps(values) * turned)
        stretch = np.sum(vectors.real * change.real + vectors.imag * change.imag, -2, keepdims=True)
        return diagonal(turned), change - vectors * (stretch + 1j * np.sum(anchors * change.imag, -2, keepdims=True))

    shown = marked(values[..., None, :], lambda: np.swapaxes(inverse, -1, -2))[..., 0, :]
    return ValueWithDifferential((shown, marked(vectors, lambda: inverse_gaps(values))), differential)
