"""Lets a matrix product fill a new buffer, rather than add to zeros that had to be written first."""

from __future__ import annotations

from tangential._ir.builder import Builder
from tangential._ir.nodes import BOOL, INT, ONE, ZERO, Op, Operation, Program, Region, Value, uses_of


def _has_dense_target(product: Operation) -> bool:
    (_, offset, down, across), (rows, columns, _) = product.operands[:4], product.operands[12:]
    orders = ((rows, columns, down, across), (columns, rows, across, down))
    dense = ((length is ONE or step is ONE) and (count is ONE or gap is length) for count, length, gap, step in orders)
    is_dense = any(dense)
    return is_dense and offset is ZERO and rows.low >= 0


def _take_over_zeroing(builder: Builder, product: Operation, allocation: Operation) -> None:
    def clear() -> list[Value]:
        builder.emit(Op.CLEAR, allocation.results)
        return []

    builder.location = product.location
    # The sizes are often equal only because an earlier check has passed.
    size = builder.emit(Op.WRAPPING_MULTIPLY, product.operands[12:14], (INT,)).result
    builder.branch(builder.emit(Op.NOT_EQUAL, (size, allocation.operands[0]), (BOOL,)).result, clear)
    allocation.attributes = allocation.attributes._replace(zeroed=False)
    product.attributes = product.attributes._replace(overwrites=True)


def _rewrite(region: Region) -> None:
    untouched: dict[Value, Operation] = {}
    operations, region.operations = region.operations, []
    for operation in operations:
        allocation = untouched.get(operation.operands[0]) if operation.name is Op.MATMUL else None
        if allocation is not None and _has_dense_target(operation):
            _take_over_zeroing(Builder(region), operation, allocation)
        region.operations.append(operation)
        for value in uses_of(operation) if untouched else ():
            untouched.pop(value, None)
        if operation.name is Op.ALLOCATE and operation.attributes.zeroed:
            untouched[operation.result] = operation


def overwrite_with_products(program: Program) -> bool:
    regions = [function.body for function in program.functions()]
    regions += [inner for body in regions for operation in body.skeleton() for inner in operation.regions]
    chosen = [region for region in regions if any(operation.name is Op.MATMUL for operation in region.operations)]
    for region in chosen:
        _rewrite(region)
    return bool(chosen)
