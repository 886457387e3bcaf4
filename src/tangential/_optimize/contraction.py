"""Shrinks a buffer of which each iteration of a loop has its own part, to one part that is made in the loop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._ir.nodes import ZERO, Op, Operation, Region, Value
from tangential._optimize.effects import Analysis
from tangential._optimize.footprints import Nest
from tangential._optimize.polynomials import UNIT, Polynomial
from tangential._optimize.rewriting import Layout, Pass, each_function, private_buffers


class _Contraction(Pass):
    def __init__(self, body: Region) -> None:
        super().__init__()
        self.indices: dict[Operation, Polynomial] = {}
        self.moved: set[Operation] = set()
        self.arrivals: dict[Region, list[tuple[Operation, Polynomial]]] = defaultdict(list)
        self.layout = Layout(body)
        self.suspends = any(operation.name is Op.SUSPEND for operation in body.operations)
        for pointer, uses in private_buffers(body).items():
            assert pointer.operation is not None
            if uses and not pointer.operation.attributes.references and len(uses) <= 64:
                self._consider(pointer.operation, uses)

    def _consider(self, allocation: Operation, uses: list[Operation]) -> None:
        region = allocation.result.region
        chains = [self.layout.around(use, region)[::-1] for use in uses]
        if any(not chain or chain[0] is not chains[0][0] or use.name is Op.CLEAR for use, chain in zip(uses, chains)):
            return
        if self.suspends and region and region.parent is None:
            between = region.operations[region.operations.index(allocation) : region.operations.index(chains[0][0])]
            if any(operation.name is Op.SUSPEND for operation in between):
                return
        nests = [Nest([holder for holder in chain if holder.name is Op.LOOP]) for chain in chains]
        indices = [nest.polynomial(use.operands[1]) for nest, use in zip(nests, uses, strict=True)]
        target = None
        for level, loop in enumerate(chains[0]):
            if loop.name is not Op.LOOP or any(chain[level : level + 1] != [loop] for chain in chains):
                break
            if (row := _row(nests, indices, level)) is None:
                break
            size, indices = row
            target = loop.regions[0], size
        if target:
            self.moved.add(allocation)
            self.arrivals[target[0]].append((allocation, target[1]))
            self.indices.update(zip(uses, indices, strict=True))

    def inline(self, region: Region) -> list[Value]:
        builder = self.builder
        for allocation, size in self.arrivals.get(region, ()):
            count = builder.scalar("maximum", size.emit(builder, self.mapping), ZERO)
            attributes = allocation.attributes
            self.mapping[allocation.result] = builder.allocate(count, attributes.element, attributes.zeroed)
        return super().inline(region)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation in self.moved:
            return operation.results
        if operation in self.indices:
            # The old body is thrown away, so it can hold a new value, which stands for itself.
            operation.operands[1] = self.indices[operation].emit(self.builder, self.mapping)
        return self.copy(operation)


def _row(nests: list[Nest], indices: list[Polynomial], level: int) -> tuple[Polynomial, list[Polynomial]] | None:
    """The size of one iteration's part, and the indices within it."""
    found = [nest.footprint(index, level) for nest, index in zip(nests, indices, strict=True)]
    footprints = [footprint for footprint in dict.fromkeys(found) if footprint is not None]
    if None in found or any(footprint.stride != footprints[0].stride for footprint in footprints):
        return None
    step = footprints[0].stride.magnitude()
    lows = [this.low for this in footprints if all((that.low - this.low).is_never_negative() for that in footprints)]
    highs = [
        this.high for this in footprints if all((this.high - that.high).is_never_negative() for that in footprints)
    ]
    if step is None or not lows or not highs:
        return None
    size = highs[0] - lows[0] + UNIT
    if not (step - size).is_never_negative():
        return None
    return size, [index.split(nests[0].counters[level])[1] - lows[0] for index in indices]


@each_function
def contract_buffers(body: Region, _: Analysis) -> Pass | None:
    contraction = _Contraction(body)
    return contraction if contraction.moved else None
