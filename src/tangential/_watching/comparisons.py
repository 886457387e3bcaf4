"""The watchpoint of a comparison of floats: what it measures, and against what."""

from __future__ import annotations

import math
from functools import partial

from tangential._ir.nodes import Op, Operation, Value, constant
from tangential._watching.survey import Survey, may_be_large, may_magnify, tests_finiteness
from tangential._watching.watchpoints import NARROW, Kind, Watchpoint

_LOGARITHMS = {"log": math.e, "log2": 2.0, "log10": 10.0}


def comparison(survey: Survey, operation: Operation) -> Watchpoint | None:
    if tests_finiteness(operation):
        return None
    left, right = operation.operands
    if not survey.is_users(operation):
        return None
    threshold, loop = survey.threshold(operation.operands), survey.ended_by(operation)
    point = Watchpoint(Kind.EXIT if loop else Kind.CHOICE, threshold, loop=loop)
    for operand, other in (left, right), (right, left):
        if threshold in (None, operand) and (origin := _origin_of(survey, operand)):
            point.threshold, point.origin = operand, origin
        elif operand in survey.moving and (unit := _unit_of(survey, operand, other)):
            point.threshold, point.unit, point.is_magnitude = other, unit, operand not in survey.signed
    if threshold is not None and point.origin is None:
        measured = right if threshold is left else left
        point.is_magnitude = measured not in survey.signed
        base = _LOGARITHMS.get(measured.operation.name) if measured.operation else None
        is_far = base is not None and abs(threshold.constant or 0) >= -math.log(NARROW, base)
        point.base = base if loop or is_far else None
        is_large = is_far or may_be_large(threshold)
        point.has_pole = is_large and any(map(partial(_is_pole, survey), survey.last_steps(measured)))
    return point


def _origin_of(survey: Survey, bound: Value) -> Value | None:
    """What it lies just beside. An offset that is not known counts as a share, or if it is taken in both directions."""
    if (operation := bound.operation) is None or operation.name not in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY):
        return None
    origin, offset = sorted(operation.operands, key=lambda each: each not in survey.moving)
    if origin not in survey.moving or (operation.name is Op.SUBTRACT and origin is not operation.operands[0]):
        return None
    if offset.constant is not None:
        return origin if 0 < abs(offset.constant - (operation.name is Op.MULTIPLY)) <= NARROW else None
    if operation.name is Op.MULTIPLY:
        step = offset.operation if offset not in survey.moving else None
        is_share = step and step.name in (Op.ADD, Op.SUBTRACT) and any(each.constant == 1 for each in step.operands)
        return origin if is_share else None
    names = {each.name for each in survey.operations_using(offset) if origin in each.operands}
    is_band = offset not in survey.moving and {Op.ADD, Op.SUBTRACT} <= names
    return origin if is_band else None


def _unit_of(survey: Survey, value: Value, other: Value) -> Value | None:
    """The tolerance that it has been divided by, or whose inverse it has been multiplied by."""
    if (operation := value.operation) is None or operation.name not in (Op.MULTIPLY, Op.DIVIDE):
        return None
    divisor = operation.operands[1]
    if operation.name is Op.DIVIDE and divisor.constant is None and divisor not in survey.moving:
        return divisor if abs(other.constant or 0) == 1 else None
    factor = next((each for each in operation.operands if each.constant), None)
    if factor is None or not may_magnify(operation, factor):
        return None
    return constant(abs(factor.constant) ** (1 if operation.name is Op.DIVIDE else -1), value.type)


def _is_pole(survey: Survey, operation: Operation) -> bool:
    if operation.name is Op.SELECT:
        return any(each.constant == math.inf for each in operation.operands)
    return operation.name is Op.DIVIDE and operation.operands[1] in survey.moving
