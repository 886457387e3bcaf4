"""Which elements each iteration of a loop touches, and whether different iterations can touch the same ones."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tangential._ir.aliases import AliasClass, Aliases
from tangential._ir.nodes import FALSE, ONE, POINTER, ZERO, Op, Operation, Region, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.polynomials import NOTHING, UNIT, Polynomial
from tangential._optimize.rewriting import ACCESSES, is_counted

_MOST_PAIRS = 1024


class Footprint(NamedTuple):
    """Iteration i stays within stride * i + low ... stride * i + high. Equal footprints are the same elements."""

    stride: Polynomial
    low: Polynomial
    high: Polynomial
    inner: frozenset[tuple[Polynomial, Polynomial]]  # the stride and the limit of each inner loop that matters

    def stays_apart_from(self, other: Footprint) -> bool:
        """Whether the two overlap only within one iteration."""
        step = self.stride.magnitude() if self.stride == other.stride else None
        orders = (self, other), (other, self)
        return step is not None and all((step + one.low - two.high - UNIT).is_never_negative() for one, two in orders)


class Nest:
    """The loops around an access, outermost first. `renamed` identifies the counters of loops that are being fused."""

    def __init__(self, loops: Sequence[Operation], renamed: Mapping[Value, Value] | None = None) -> None:
        self.loops = loops
        self.renamed = dict(renamed or {})
        self.counters = [loop.regions[0].parameters[0] for loop in loops]
        self._positive = {counter.limit for counter in self.counters}
        self.limits = [self.polynomial(loop.operands[0]) for loop in loops]

    def polynomial(self, value: Value) -> Polynomial:
        found = Polynomial.of(value, self.renamed)
        # A loop's body runs only if its limit is positive, so a clamp of that limit at zero does nothing there.
        clamps = {
            atom: atom.operation.operands[0]
            for atom in found.atoms()
            if atom.operation is not None and atom.operation.name is Op.MAXIMUM
            if atom.operation.operands[1] is ZERO and atom.operation.operands[0] in self._positive
        }
        self.renamed.update(clamps)
        return Polynomial.of(value, self.renamed) if clamps else found

    def strides(self, index: Polynomial, level: int = 0) -> tuple[list[Polynomial], Polynomial] | None:
        """The index as a multiple of each counter from that level inwards, and a rest. None of them varies there."""
        strides = []
        for counter in self.counters[level:]:
            stride, index = index.split(counter)
            strides.append(stride)
        if all(self.is_invariant(part, level) for part in (*strides, index)):
            return strides, index
        return None

    def is_invariant(self, polynomial: Polynomial, level: int) -> bool:
        return not any(map(self.loops[level].regions[0].contains, polynomial.atoms()))

    def is_spanned_by(self, footprint: Footprint) -> bool:
        """Whether every inner loop moves the index, so that an empty one leaves the footprint empty."""
        return len(footprint.inner) == len(self.loops) - 1

    def footprint(self, index: Polynomial, level: int = 0) -> Footprint | None:
        if (found := self.strides(index, level)) is None:
            return None
        (outer, *strides), low = found
        high, inner = low, []
        for stride, limit in zip(strides, self.limits[level + 1 :], strict=True):
            if stride == NOTHING:
                continue
            if not self.is_invariant(limit, level) or (stride, limit) in inner:
                return None
            inner.append((stride, limit))
            reach = stride * (limit - UNIT)
            if stride.is_never_negative():
                high += reach
            elif (-stride).is_never_negative():
                low += reach
            else:
                # Nothing can be proved about a value without bounds, but equal footprints still compare equal.
                low, high = low - _UNBOUNDED, high + _UNBOUNDED
        return Footprint(outer, low, high, frozenset(inner))

    def footprint_of_product(self, product: Operation) -> Footprint | None:
        """Of its target."""
        start, rows, columns = (self.polynomial(product.operands[at]) for at in (1, 12, 13))
        first, size = self.footprint(start), rows * columns
        if first is None or not is_in_rows(product) or not self.is_invariant(size, 0):
            return None
        return Footprint(first.stride, first.low, first.high + size - UNIT, first.inner)


def is_in_rows(product: Operation) -> bool:
    """Whether its target is one run of elements, in C order."""
    (down, across), (rows, columns) = product.operands[2:4], product.operands[12:14]
    return (columns is ONE or across is ONE) and (rows is ONE or down is columns) and min(rows.low, columns.low) >= 0


_UNBOUNDED = Polynomial({(Value(ZERO.type, None),): 1})


class Access(NamedTuple):
    name: str
    pointer: Value
    field: object
    footprint: Footprint | None
    exclusive: bool  # its loop promises that no other iteration touches these elements


Accesses = dict[AliasClass, set[Access]]


def accesses_of(
    loop: Operation,
    aliases: Aliases,
    renamed: Mapping[Value, Value],
    with_checks: bool = False,
    for_threads: bool = False,
) -> Accesses | None:
    """What the loop does to buffers from outside it, or None if it does more than load, store and accumulate.

    It may be allowed to check too. Threads may also multiply matrices, and are not started for a loop that
    `fails_every_time`.
    """
    found: Accesses = defaultdict(set)
    body = loop.regions[0]
    if any(parameter.type is POINTER for parameter in body.parameters):
        # One iteration may read a buffer that the last one made, whose writes are not counted here.
        return None

    def is_own(pointer: Value) -> bool:
        return pointer.made_by(Op.ALLOCATE) and body.contains(pointer)

    pending = [(body, Nest([loop], renamed), loop.attributes.independent)]
    for region, nest, certain in pending:
        for operation in region.operations:
            name = operation.name
            if name in PRIMITIVES or name is Op.ALLOCATE or (name is Op.CHECK and with_checks):
                continue
            if name is Op.MATMUL and for_threads:
                if not is_own(target := operation.operands[0]):
                    footprint = None if body.contains(target) else nest.footprint_of_product(operation)
                    found[aliases.of(target)].add(Access(Op.MATMUL, target, None, footprint, False))
                for factor in itertools.filterfalse(is_own, operation.operands[4:12:4]):
                    found[aliases.of(factor)].add(Access(Op.LOAD, factor, None, None, False))
            elif name is Op.LOOP:
                inner = Nest([*nest.loops, operation], renamed)
                pending.append((operation.regions[0], inner, certain and is_counted(operation)))
            elif name is Op.IF:
                arms = operation.regions[for_threads and fails_every_time(operation, body) :]
                pending += [(arm, nest, False) for arm in arms]
            elif name not in (*ACCESSES, Op.CLEAR):
                return None
            elif not is_own(pointer := operation.operands[0]):
                if name is Op.CLEAR:
                    return None
                footprint = None if body.contains(pointer) else nest.footprint(nest.polynomial(operation.operands[1]))
                exclusive = certain and name is Op.STORE and footprint is not None and nest.is_spanned_by(footprint)
                found[aliases.of(pointer)].add(Access(name, pointer, operation.attributes.field, footprint, exclusive))
    return found


def fails_every_time(branch: Operation, body: Region) -> bool:
    """Whether its first arm only words an error and raises it, on a condition that the loop does not change."""
    arm = branch.regions[0].operations
    if body.contains(branch.operands[0]) or not arm or arm[-1].name is not Op.CHECK or arm[-1].operands[0] is not FALSE:
        return False
    return all(not each.regions and all(x.type is not POINTER for x in (*each.operands, *each.results)) for each in arm)


def iterations_stay_apart(these: Accesses, those: Accesses, accumulations_too: bool = False) -> bool:
    """Whether no iteration of one loop depends on a different iteration of the other, which may be the same loop."""
    for buffers in these.keys() & those.keys():
        pairs = [
            (first, second)
            for first in these[buffers]
            if first.name is not Op.LOAD or any(each.name is not Op.LOAD for each in those[buffers])
            for second in those[buffers]
            if first.field == second.field and not first.name == second.name == Op.LOAD
            if accumulations_too or not first.name == second.name == Op.ACCUMULATE
        ]
        if len(pairs) > _MOST_PAIRS or not all(_stay_apart(*pair) for pair in pairs):
            return False
    return True


def are_distinct(first: Value, second: Value) -> bool:
    return _is_newer(first, second) or _is_newer(second, first)


def _is_newer(pointer: Value, other: Value) -> bool:
    """Whether the pointer, of two that are in scope together, is a buffer that was made after the other existed."""
    if pointer is other or not pointer.made_by(Op.ALLOCATE) or pointer.region is None or other.region is None:
        return False
    earlier = other.region.depth < pointer.region.depth or (other.region is pointer.region and other.operation is None)
    return earlier or other.made_by(Op.ALLOCATE)


def _stay_apart(first: Access, second: Access) -> bool:
    if first.footprint and second.footprint and are_distinct(first.pointer, second.pointer):
        return True
    if first.pointer is not second.pointer or first.footprint is None or second.footprint is None:
        return False
    if (first.exclusive or second.exclusive) and first.footprint == second.footprint:
        return True
    return first.footprint.stays_apart_from(second.footprint)
