"""The kernels of `scipy.sparse` that combine entries. The rest of that package is Python."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy

from tangential._general.leaves.following import constant, doubt_zeros, follows, mapped, plainly, writes
from tangential._general.leaves.sparse import KERNELS, LISTS, totals


class Entries(NamedTuple):
    """A key is `row * width + column`."""

    keys: Any
    numbers: Any


@plainly
def _keys(width: int, pointers: Any, indices: Any, block: tuple[int, int]) -> Any:
    """Of a matrix that is compressed by rows of blocks, and is `width` blocks wide."""
    height, span = len(pointers) - 1, int(width) * block[1]
    keys = np.repeat(np.arange(height) * (block[0] * span), np.diff(pointers))
    keys += indices[: len(keys)] if block[1] == 1 else indices[: len(keys)].astype(np.int64) * block[1]
    inside = np.add.outer(np.arange(block[0]) * span, np.arange(block[1])).ravel()
    return keys if len(inside) == 1 else np.add.outer(keys, inside).ravel()


def _entries(width: int, matrix: Any, block: Any = (1, 1)) -> Entries:
    pointers, indices, numbers = matrix
    keys = _keys(width, pointers, indices, block)
    return Entries(keys, numbers.reshape(-1)[: len(keys)])


@plainly
def _on_diagonals(height: int, width: int, length: int, offsets: Any) -> tuple[Any, Any]:
    """The key of each stored number, and whether that lies in the matrix."""
    columns = np.arange(length)
    rows = columns - offsets[:, None].astype(np.int64)
    return (rows * width + columns).ravel(), ((rows >= 0) & (rows < height) & (columns < width)).ravel()


def _diagonals(height: int, width: int, length: int, offsets: Any, numbers: Any) -> Entries:
    keys, is_inside = _on_diagonals(height, width, length, offsets)
    return Entries(keys[is_inside], numbers.reshape(-1)[is_inside])


@plainly
def _positions(keys: Any, among: Any) -> Any:
    """The first place of each key among the others, or their number if it has none."""
    if not len(among):
        return np.zeros(len(keys), np.intp)
    order = None if np.all(among[1:] > among[:-1]) else np.argsort(among, kind="stable")
    places = np.searchsorted(among, keys, sorter=order).clip(max=len(among) - 1)
    places = places if order is None else order[places]
    return np.where(among[places] == keys, places, len(among))


def _looked_up(wanted: Any, entries: Entries) -> Any:
    """The sum of the numbers with each of the wanted keys."""
    return totals(_positions(entries.keys, wanted), entries.numbers, len(wanted))[_positions(wanted, wanted)]


def _stored(target: Entries, entries: Entries) -> tuple[Any, Any]:
    """For a result that holds the sums of the numbers, but for those that are zero."""
    places = _positions(entries.keys, target.keys)
    doubt_zeros(entries.numbers[places == len(target.keys)])
    return target.numbers, totals(places, entries.numbers, len(target.keys))


@writes(f"{KERNELS}: csr_eliminate_zeros")
def eliminate_zeros(after: Any, height: int, width: int, pointers: Any, indices: Any, numbers: Any) -> Any:
    is_kept = constant(numbers := numbers[: pointers[-1]]) != 0
    doubt_zeros(numbers[~is_kept])
    return after[-1][: after[2][-1]], numbers[is_kept]


@writes(f"{KERNELS}: csr_tobsr")
def rows_to_blocks(after: Any, height: int, width: int, down: int, across: int, *matrices: Any) -> Any:
    return _stored(_entries(width // across, after[-3:], (down, across)), _entries(width, matrices[:3]))


@writes(f"{KERNELS}: dia_tocsr")
def diagonals_to_rows(after: Any, height: int, width: int, count: int, length: int, *rest: Any) -> Any:
    return _stored(_entries(width, after[:-4:-1]), _diagonals(height, width, length, *rest[:2]))


@plainly
def _joined(left: Any, right: Any, is_product: bool) -> Any:
    keys = np.sort(np.concatenate([left, right]), kind="stable")
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys[(_positions(keys, left) < len(left)) & (_positions(keys, right) < len(right))] if is_product else keys


def _elementwise(name: str, operation: Any) -> None:
    @writes(f"{KERNELS}: csr_{name}_csr csc_{name}_csc bsr_{name}_bsr")
    def combine(after: Any, height: int, width: int, *rest: Any) -> Any:
        span, block = max(height, width), rest[:-9] or (1, 1)  # either may count the indices
        left, right = _entries(span, rest[-9:-6], block), _entries(span, rest[-6:-3], block)
        keys = _joined(left.keys, right.keys, name == "elmul")
        pair = (totals(_positions(each.keys, keys), each.numbers, len(keys)) for each in (left, right))
        return _stored(_entries(span, after[-3:], block), Entries(keys, operation(*pair)))


for _pair in {"plus": np.add, "minus": np.subtract, "elmul": np.multiply, "eldiv": np.divide}.items():
    _elementwise(*_pair)
_elementwise("maximum", np.maximum)
_elementwise("minimum", np.minimum)


class _Product:
    """Of two matrices, at the wanted keys. `depth` is the width of the first."""

    def __init__(self, shape: tuple[int, int, int], wanted: Any, left: Entries, right: Entries) -> None:
        height, depth, width = shape
        self.places = [
            np.divmod(keys, span) for keys, span in ((left.keys, depth), (right.keys, width), (wanted, width))
        ]
        self.shapes = (height, depth), (depth, width), (height, width)
        self.left, self.right = self._matrix(0, left.numbers.copy()), self._matrix(1, right.numbers.copy())
        whole = self._matrix(0, np.ones(len(left.keys))) @ self._matrix(1, np.ones(len(right.keys)))
        self.drops_zeros = whole.nnz > len(wanted)

    def _matrix(self, which: int, numbers: Any) -> Any:
        return scipy.sparse.csr_array((numbers, self.places[which]), self.shapes[which])

    def _sampled(self, which: int, matrix: Any) -> Any:
        matrix.sort_indices()
        return np.ravel(matrix[self.places[which]]) if len(self.places[which][0]) else np.zeros(0)

    def maps(self) -> Any:
        """Forwards and backwards, for each factor."""
        matrix, sampled, left, right = self._matrix, self._sampled, self.left, self.right
        return (
            (lambda t: sampled(2, matrix(0, t) @ right), lambda t: sampled(0, matrix(2, t) @ right.conj().T)),
            (lambda t: sampled(2, left @ matrix(1, t)), lambda t: sampled(1, left.conj().T.tocsr() @ matrix(2, t))),
        )


@plainly
def _product_maps(*given: Any) -> Any:
    return (product := _Product(*given)).maps(), product.drops_zeros


def _multiplied(shape: tuple[int, int, int], wanted: Any, left: Entries, right: Entries) -> Any:
    (by_left, by_right), drops_zeros = _product_maps(shape, wanted, left, right)
    like = np.zeros(len(wanted), np.result_type(left.numbers, right.numbers))
    if drops_zeros:
        doubt_zeros(np.concatenate([left.numbers, right.numbers]))
    return mapped(by_left[0], by_left[1], left.numbers, like) + mapped(by_right[0], by_right[1], right.numbers, like)


@writes(f"{KERNELS}: csr_matmat csc_matmat")
def product(after: Any, height: int, width: int, *matrices: Any) -> Any:
    span, depth = max(height, width), len(matrices[3]) - 1
    target, left, right = _entries(span, after[-3:]), _entries(depth, matrices[:3]), _entries(span, matrices[3:6])
    return target.numbers, _multiplied((span, depth, span), target.keys, left, right)


@writes(f"{KERNELS}: bsr_matmat")
def product_of_blocks(
    after: Any, _: int, height: int, width: int, down: int, across: int, inner: int, *rest: Any
) -> Any:
    target, depth = _entries(width, after[-3:], (down, across)), len(rest[3]) - 1
    left, right = _entries(depth, rest[:3], (down, inner)), _entries(width, rest[3:6], (inner, across))
    return target.numbers, _multiplied((height * down, depth * inner, width * across), target.keys, left, right)


@follows(f"{KERNELS}: dia_matmat")
def product_of_diagonals(result: Any, height: int, depth: int, *rest: Any) -> Any:
    (offsets, numbers), width = result, rest[4]
    keys, is_inside = _on_diagonals(height, width, numbers.size // max(len(offsets), 1), offsets)
    left, right = _diagonals(height, depth, *rest[1:4]), _diagonals(depth, width, *rest[6:9])
    inside = _multiplied((height, depth, width), keys[is_inside], left, right)
    return 0.0, totals(np.flatnonzero(is_inside), inside, numbers.size)


@writes(f"{KERNELS}: csr_todense")
def rows_to_dense(after: Any, height: int, width: int, pointers: Any, indices: Any, numbers: Any, out: Any) -> Any:
    return after[-1], out + totals(*_entries(width, (pointers, indices, numbers)), out.size).reshape(out.shape)


@writes(f"{KERNELS}: coo_todense")
def entries_to_dense(after: Any, height: int, width: int, size: int, *rest: Any) -> Any:
    rows, columns, numbers, out, is_fortran = rest
    places = np.ravel_multi_index((rows, columns), (height, width), order="F" if is_fortran else "C")
    return after[-2], out + totals(places, numbers, out.size)


@writes(f"{KERNELS}: coo_todense_nd")
def tensor_to_dense(after: Any, strides: Any, size: int, rank: int, coordinates: Any, numbers: Any, *rest: Any) -> Any:
    return after[-2], rest[0] + totals(strides @ coordinates.reshape(rank, size), numbers, rest[0].size)


@writes(f"{KERNELS}: csr_diagonal bsr_diagonal")
def diagonal(after: Any, offset: int, height: int, width: int, *rest: Any) -> Any:
    rows, block = np.arange(len(rest[-1])) + max(-offset, 0), rest[:-4] or (1, 1)
    return after[-1], _looked_up(rows * (int(width) * block[1] + 1) + offset, _entries(width, rest[-4:-1], block))


@writes(f"{KERNELS}: csr_sample_values")
def sample(after: Any, height: int, width: int, *rest: Any) -> Any:
    rows, columns = (np.ravel(each).astype(np.intp) for each in rest[4:6])
    return after[-1], _looked_up(rows % height * width + columns % width, _entries(width, rest[:3]))


@writes(f"{LISTS}: lil_flatten_to_array")
def flattened_rows(after: Any, rows: Any, out: Any) -> Any:
    return after[-1], np.array([item for row in rows for item in row])
