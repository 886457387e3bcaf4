"""Makes a matrix product where it is wanted, if all that is done with its own buffer is to copy that."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import ONE, ZERO, Op, Operation, Region, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis
from tangential._optimize.footprints import Nest, is_in_rows
from tangential._optimize.polynomials import NOTHING, UNIT, Polynomial
from tangential._optimize.rewriting import Layout, Pass, each_function, is_counted, private_buffers


def _start_of_copy(loop: Operation, load: Operation) -> Polynomial | None:
    """Where the first element goes, if the loop only stores what it loads, in order."""
    body = loop.regions[0]
    accesses = [each for each in body.operations if each.name not in PRIMITIVES]
    if not is_counted(loop) or len(body.parameters) > 1 or len(accesses) != 2 or accesses[0] is not load:
        return None
    store, nest = accesses[1], Nest([loop])
    if store.name is not Op.STORE or store.operands[2] is not load.result or body.contains(store.operands[0]):
        return None
    source, target = (nest.strides(nest.polynomial(each.operands[1])) for each in accesses)
    is_plain = store.attributes.field is None and source == ([UNIT], NOTHING)
    return target[1] if is_plain and target and target[0] == [UNIT] else None


def _fills(product: Operation, pointer: Value, loop: Operation) -> bool:
    """Whether the product is the first elements of the new buffer, one for each turn of the loop."""
    (target, offset, *rest), is_zeroed = product.operands, pointer.operation and pointer.operation.attributes.zeroed
    rows, columns, count = (Polynomial.of(each, {}) for each in (*product.operands[12:14], loop.operands[0]))
    is_alone = target is pointer and pointer not in rest and offset is ZERO
    return bool(is_alone and is_zeroed) and is_in_rows(product) and rows * columns == count


class _Placing(Pass):
    def __init__(self, body: Region, effects: Analysis) -> None:
        super().__init__()
        self.copies: dict[Operation, tuple[Operation, Polynomial]] = {}  # each loop's product, and where that goes
        buffers = private_buffers(body, or_multiplied=True).items()
        found = [(pointer, uses) for pointer, uses in buffers if [x.name for x in uses] == [Op.MATMUL, Op.LOAD]]
        layout = Layout(body)
        for pointer, (product, load) in found:
            region, holders = layout.region[product], layout.around(load, pointer.region)
            if region is not pointer.region or len(holders) != 1 or not _fills(product, pointer, holders[0]):
                continue
            if (start := _start_of_copy(loop := holders[0], load)) is None:
                continue
            passed = region.operations[region.operations.index(product) + 1 : region.operations.index(loop) + 1]
            summaries = (effects().summary(each) for each in passed if each.name not in PRIMITIVES)
            factors = set(effects().reads(product))
            if not any(each.writes & factors or (each.opaque and factors & effects().observable) for each in summaries):
                self.copies[loop] = product, start
        self.moved = {product for product, _ in self.copies.values()}

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation in self.moved:
            return ()
        if operation not in self.copies:
            return self.copy(operation)
        (product, start), builder = self.copies[operation], self.builder
        store = next(each for each in operation.regions[0].operations if each.name is Op.STORE)
        target, *rest = self.values([store.operands[0], *product.operands[4:]])
        place = target, start.emit(builder, self.mapping), rest[9], ONE
        builder.emit(Op.MATMUL, (*place, *rest), (), product.attributes._replace(overwrites=True))
        return [builder.scalar("maximum", *self.values([operation.operands[0], ZERO]))]


@each_function
def place_products(body: Region, effects: Analysis) -> Pass | None:
    if not any(operation.name is Op.MATMUL for operation in body.skeleton()):
        return None
    placing = _Placing(body, effects)
    return placing if placing.copies else None
