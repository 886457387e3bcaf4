"""The kernels of `scipy.sparse` that move numbers or multiply vectors. Their derivatives run in SciPy's kernels too."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.marking import note_zeros
from tangential._general.running import foreign
from tangential._general.running.calls import callee, unknown
from tangential._general.running.reach import Reach
from tangential._general.running.table import leaf, passes
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import is_inexact, plain, port_for
from tangential._general.state.tape import Port

KERNELS, LISTS = "scipy.sparse._sparsetools", "scipy.sparse._csparsetools"


@leaf(f"{KERNELS}: coo_tocsr csr_tocsc csr_sort_indices csr_row_index csr_row_slice csr_column_index2 csr_hstack")
@leaf(f"{KERNELS}: get_csr_submatrix bsr_tocsr bsr_transpose bsr_sort_indices")
def move(run: Run, function: Any, /, *arguments: Any) -> Any:
    """The kernel runs first on nodes. What it writes numbers to is its last argument, or else its last result."""
    shadows, reach, last = run.shadows, Reach(run.shadows, arguments), arguments[-1]
    if not reach.is_active or reach.loss or len({each.dtype for each in reach.arrays if is_inexact(each)}) > 1:
        return unknown(run, function, *arguments)
    is_in_place = function.__name__.endswith("sort_indices")
    for array in arguments[-3:]:
        run.journal.note(array) if isinstance(array, np.ndarray) else None

    def twin(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or not is_inexact(value):
            return value.copy() if is_in_place and isinstance(value, np.ndarray) else value
        nodes = shadows.of(value) if value is not last or is_in_place else None
        if nodes is None:
            return np.zeros(value.shape, np.result_type(value, float))
        return nodes.copy() if value is last else np.ascontiguousarray(nodes)

    twins = list(map(twin, arguments))
    moved, result = function(*twins), function(*arguments)
    shadows.mark(*((last, twins[-1]) if result is None else (result[-1], moved[-1])))
    return result


@leaf(f"{KERNELS}: *_ne_* *_lt_* *_gt_* *_le_* *_ge_*")
def compare(run: Run, function: Any, /, *arguments: Any) -> Any:
    foreign.note_writes(run, Reach(run.shadows, arguments[-3:]))
    return function(*arguments)


class Frozen:
    """A copy of a matrix, with the nodes of its stored numbers. Products with one that has not changed share it."""

    def __init__(self, name: str, shape: tuple[int, int], arrays: tuple[np.ndarray, ...], nodes: Any) -> None:
        self.kind, self.nodes = (name, shape), None if nodes is None else nodes.copy()
        self.arrays = numbers, *_ = tuple(plain(each).copy() for each in arrays)
        self.port = None if nodes is None else port_for(nodes)
        self.matrix = self.with_numbers(numbers)
        self.adjoint = self.matrix.conj(copy=False).T

    def with_numbers(self, numbers: np.ndarray) -> Any:
        (name, shape), (like, *indices) = self.kind, self.arrays
        arrays = (numbers.reshape(like.shape), *([tuple(indices)] if name == "coo" else indices))
        return getattr(scipy.sparse, f"{name}_array")(arrays, shape)

    @functools.cached_property
    def _places(self) -> tuple[Any, Any, Any]:
        """The row and the column of each entry, and its position among the stored numbers."""
        if self.kind[0] in ("csr", "csc", "coo"):
            return *self.matrix.tocoo(copy=False).coords, slice(None)  # type: ignore[return-value]
        entries = self.with_numbers(np.arange(1, self.arrays[0].size + 1)).tocoo()
        return *entries.coords, entries.data - 1  # type: ignore[return-value]

    def outer(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`left @ right.T`, at the stored numbers alone."""
        rows, columns, places = self._places
        found = np.zeros(self.arrays[0].size, np.result_type(left, right))
        for first, second in zip(left.T, right.T, strict=True):
            found[places] += first.take(rows) * second.take(columns)
        return found

    def is_still(self, name: str, shape: tuple[int, int], arrays: tuple[np.ndarray, ...], nodes: Any) -> bool:
        pairs: Any = zip((*self.arrays, self.nodes), (*arrays, nodes), strict=True)
        return self.kind == (name, shape) and all(np.array_equal(*pair) for pair in pairs)


def _matrix_in(name: str, given: tuple[Any, ...]) -> tuple[tuple[int, int], tuple[np.ndarray, ...]]:
    """The shape and the arrays of the matrix among a kernel's arguments, which end with a source and a target."""
    format_, _, operation = name.partition("_")
    x, y = given[-2:]
    if format_ == "coo":
        count = given[1] if operation != "matvec" else 1
        return (y.size // count, x.size // count), (given[-3], *given[-5:-3])
    if format_ == "dia":
        return given[:2], (given[5].reshape(given[2:4]), given[4])
    pointers, indices, numbers = given[-5:-2]
    block = given[-7:-5] if format_ == "bsr" else ()
    numbers = numbers.reshape(-1, *block)[: pointers[-1]]
    shape = (given[0] * block[0], given[1] * block[1]) if block else given[:2]
    return shape, (numbers, indices[: pointers[-1]], pointers)


@leaf(f"{KERNELS}: cs?_matvec cs?_matvecs bsr_matvec bsr_matvecs dia_matvec dia_matvecs coo_matvec coo_matmat_dense")
def multiply(run: Run, function: Any, /, *given: Any) -> Any:
    """`y += matrix @ x`."""
    shadows, reach, (x, y) = run.shadows, Reach(run.shadows, given), given[-2:]
    if not reach.is_active or reach.loss or not (x.size and y.size):
        return unknown(run, function, *given)
    with suspended():
        shape, arrays = _matrix_in(name := function.__name__, given)
        state = name[:3], shape, arrays, shadows.of(arrays[0])
        key = Frozen, shape, arrays[0].size
        if not (matrix := run.memos.get(key)) or not matrix.is_still(*state):
            matrix = run.memos[key] = Frozen(*state)
    columns: Any = plain(x).reshape(shape[1], -1).copy() if matrix.port else None
    ports = [matrix.port, shadows.port(x), shadows.port(y)]

    def push(*tangents: np.ndarray) -> Any:
        maps = lambda t: matrix.with_numbers(t) @ columns, lambda t: matrix.matrix @ t.reshape(shape[1], -1), np.asarray
        return sum(each(t).reshape(target_shape) for each, t in zip(_of(ports, maps), tangents, strict=True))

    def by_numbers(tangent: np.ndarray) -> np.ndarray:
        return matrix.outer(tangent, np.conjugate(columns))

    def pull(tangent: np.ndarray) -> list[np.ndarray]:
        maps, tangent = (by_numbers, matrix.adjoint.__matmul__, np.asarray), tangent.reshape(shape[0], -1)
        return [each(tangent).reshape(port.shape) for each, port in zip(_of(ports, maps), filter(None, ports))]

    target_shape = y.shape
    run.journal.note(y)
    function(*given)
    shadows.derive(y, list(filter(None, ports)), push, pull)


def _of(ports: list[Port | None], maps: Any) -> list[Any]:
    return [each for each, port in zip(maps, ports, strict=True) if port]


def totals(places: np.ndarray, terms: np.ndarray, size: int) -> Any:
    """In a formula: the sum of the terms at each place. A place of `size` is nowhere."""
    found = np.bincount(places, terms.real, size + 1)[:size]
    return found + 1j * np.bincount(places, terms.imag, size + 1)[:size] if np.iscomplexobj(terms) else found


@leaf(totals)
def _totals(run: Run, _: Any, places: np.ndarray, terms: np.ndarray, size: int, /) -> Any:
    port, found = run.shadows.port(terms), np.array(totals(places, terms, size))
    if port is None:
        return found
    return run.shadows.derive(found, [port], lambda t: totals(places, t, size), lambda t: [np.append(t, 0)[places]])


@leaf(f"{KERNELS}: csr_sum_duplicates")
def sum_duplicates(run: Run, function: Any, height: int, width: int, pointers: Any, indices: Any, numbers: Any) -> Any:
    """The matrix is sorted, so the entries of one place are together."""
    if (port := run.shadows.port(numbers[: (count := pointers[-1])])) is None:
        return unknown(run, function, height, width, pointers, indices, numbers)
    is_first = np.ones(count + 1, bool)
    np.not_equal(indices[1:count], indices[: count - 1], out=is_first[1:-1])
    is_first[pointers] = True
    bounds = np.flatnonzero(is_first)
    for array in (pointers, indices, numbers):
        run.journal.note(array)
    function(height, width, pointers, indices, numbers)
    maps = lambda t: np.add.reduceat(t, bounds[:-1]), lambda t: [np.repeat(t, np.diff(bounds))]
    run.shadows.derive(numbers[: pointers[-1]], [port], *maps)


# A list of lists keeps the numbers themselves, which are known by their identities.
leaf(f"{LISTS}: lil_get1 lil_get_lengths")(passes)


@leaf(f"{LISTS}: lil_get_row_ranges lil_fancy_get")
def copy_rows(run: Run, function: Any, /, *arguments: Any) -> Any:
    foreign.note_writes(run, Reach(run.shadows, arguments[4:6]))
    return function(*arguments)


@leaf(f"{LISTS}: lil_insert")
def insert_in_row(run: Run, function: Any, height: int, width: int, rows: Any, data: Any, row: int, *rest: Any) -> Any:
    """A zero is not kept."""
    note_zeros(run, rest[-1])
    for lists in (rows, data) if -height <= row < height else ():
        run.journal.note(lists[row])
    return function(height, width, rows, data, row, *rest)


@leaf(f"{LISTS}: lil_fancy_set")
def insert_in_rows(
    run: Run, _: Any, height: int, width: int, rows: Any, data: Any, i: Any, j: Any, values: Any
) -> None:
    insert = scipy.sparse._csparsetools.lil_insert
    for row, column, value in zip(i.ravel().tolist(), j.ravel().tolist(), callee(callee(values.ravel)().tolist)()):
        insert_in_row(run, insert, height, width, rows, data, row, column, value)
