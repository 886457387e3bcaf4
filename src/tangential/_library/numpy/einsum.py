"""`np.einsum`, planned while compiling as a series of products of two operands."""

import itertools
import math
import string
from typing import Any

import numpy as np

from tangential._intrinsics import Array, at_compile_time, implements, known, strides, view
from tangential._library.numpy.products import delivered, is_short, product, total_over

Labels = tuple[int, ...]


@implements(np.einsum)
def einsum(*operands: Any, out: Array = None, dtype: Any = None, optimize: Any = False) -> Array:
    """`optimize` only orders the products, and they are always put in a good order here."""
    if isinstance(operands[0], str):
        subscripts, given = known(operands[0]), operands[1:]
    else:
        subscripts = _spelled(known(operands[1::2]), known(operands[-1]) if len(operands) % 2 else None)
        given = operands[:-1:2]
    arrays = tuple(np.asarray(array) for array in given)
    problem, inputs, count, rank = _parsed(subscripts, tuple(array.ndim for array in arrays))
    if problem:
        raise ValueError(problem)
    dtype = np.result_type(*arrays) if dtype is None else np.dtype(dtype)
    if not all(np.can_cast(array.dtype, dtype) for array in arrays):
        raise TypeError("einsum: an operand could not be cast according to the rule 'safe'")

    # Each operand gets an axis for every label, the result's first, so that broadcasting matches them up.
    terms = tuple(_aligned(np.asarray(array, dtype), labels, count) for array, labels in zip(arrays, inputs))
    alone, steps = _plan(inputs, rank)
    terms = tuple(_summed(term, axes) for term, axes in zip(terms, alone))
    for first, second, shared, rows, summed, columns in steps:
        others = tuple(term for position, term in enumerate(terms) if position not in (first, second))
        terms = (*others, _contracted(terms[first], terms[second], shared, rows, summed, columns))
    result = terms[0][(slice(None),) * rank + (0,) * (count - rank)]
    return result if out is None else delivered(result, out)


def _aligned(array: Array, labels: Labels, count: int) -> Array:
    shape, steps = [1] * count, [0] * count
    for axis, (label, extent, step) in enumerate(zip(labels, array.shape, strides(array))):
        if label in labels[:axis] and shape[label] != extent:
            raise ValueError("dimensions in a single operand for collapsing an index don't match")
        shape[label] = extent
        steps[label] += step
    if len(set(labels)) < len(labels):
        return view(array, tuple(shape), tuple(steps))
    ordered = np.transpose(array, tuple(labels.index(label) for label in sorted(labels)))
    return ordered[(*[slice(None) if label in labels else None for label in range(count)], ...)]


def _summed(term: Array, axes: Labels) -> Array:
    return total_over(term, axes, True) if axes else term


def _contracted(a: Array, b: Array, shared: Labels, rows: Labels, summed: Labels, columns: Labels) -> Array:
    if not (rows and columns) or all(is_short(a.shape[axis]) for axis in summed):
        return _summed(np.asarray(a * b), summed)
    shape = np.broadcast_shapes(a.shape, b.shape)
    unused = tuple(axis for axis in range(a.ndim) if axis not in shared + rows + summed + columns)
    flat = product(_matrices(a, shape, shared, rows, summed), _matrices(b, shape, shared, summed, columns))
    order = shared + rows + columns + summed + unused
    result = np.reshape(flat, tuple(1 if axis in summed else shape[axis] for axis in order))
    return np.transpose(result, tuple(order.index(axis) for axis in range(a.ndim)))


def _matrices(term: Array, shape: tuple[int, ...], stack: Labels, rows: Labels, columns: Labels) -> Array:
    used = stack + rows + columns
    term = np.broadcast_to(term, tuple(extent if axis in used else 1 for axis, extent in enumerate(shape)))
    term = np.transpose(term, used + tuple(axis for axis in range(term.ndim) if axis not in used))
    matrix = math.prod([shape[axis] for axis in rows]), math.prod([shape[axis] for axis in columns])
    return np.reshape(term, tuple(shape[axis] for axis in stack) + matrix)


@at_compile_time
def _spelled(inputs: Any, output: Any) -> str:
    def spell(labels: Any) -> str:
        letters = string.ascii_uppercase + string.ascii_lowercase
        return "".join("..." if label is ... else letters[label] for label in labels)

    return ",".join(map(spell, inputs)) + ("" if output is None else "->" + spell(output))


@at_compile_time
def _parsed(subscripts: str, ranks: tuple[int, ...]) -> tuple[str, tuple[Labels, ...], int, int]:
    """What NumPy objects to, each operand's labels as numbers, how many there are, and how many the result has."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    words = left.split(",")
    try:
        np.einsum(subscripts, *[np.ones((1,) * rank) for rank in ranks])
    except ValueError as error:
        return str(error), (), 0, 0

    def expanded(word: str, rank: int) -> list[Any]:
        before, _, after = word.partition("...")
        return [*before, *range(len(before) + len(after) - rank, 0), *after]

    inputs = [expanded(word, rank) for word, rank in zip(words, ranks)]
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    broadcast = {label for labels in inputs for label in labels if isinstance(label, int)}
    output = expanded(right, len(right.replace(".", "")) + len(broadcast))
    order = list(dict.fromkeys(itertools.chain(output, *inputs)))
    return "", tuple(tuple(map(order.index, labels)) for labels in inputs), len(order), len(output)


@at_compile_time
def _plan(inputs: tuple[Labels, ...], rank: int) -> tuple[tuple[Labels, ...], tuple[Any, ...]]:
    """The axes that each operand sums alone, and then the pairs to contract, those with the fewest labels first."""
    terms = [set(labels) for labels in inputs]

    def needed_without(*positions: int) -> set[int]:
        return set(range(rank)).union(*(term for position, term in enumerate(terms) if position not in positions))

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        labels = terms[pair[0]] | terms[pair[1]]
        return len(labels & needed_without(*pair)), len(labels)

    alone = tuple(tuple(sorted(term - needed_without(position))) for position, term in enumerate(terms))
    terms = [term - set(axes) for term, axes in zip(terms, alone)]
    steps = []
    while len(terms) > 1:
        first, second = min(itertools.combinations(range(len(terms)), 2), key=cost)
        a, b, needed = terms[first], terms[second], needed_without(first, second)
        groups = a & b & needed, a - b, (a & b) - needed, b - a
        steps.append((first, second, *(tuple(sorted(group)) for group in groups)))
        terms = [term for position, term in enumerate(terms) if position not in (first, second)] + [(a | b) & needed]
    return alone, tuple(steps)
