"""Finds the watchpoints of a program."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

from tangential._ir.nodes import Op, Operation, Program, Value
from tangential._watching.comparisons import comparison
from tangential._watching.feedback import find_feedback
from tangential._watching.hidden_guards import foreign_tests, hidden_poles, may_judge, roundings
from tangential._watching.influence import ROUNDINGS
from tangential._watching.survey import Survey, is_librarys, takes_floats
from tangential._watching.watchpoints import COMPARISONS, EXTREMES, NARROW, POLES, ROOTS, Kind, Watchpoint

_KINKS = ("absolute", "copysign", "hypot")


def find_watchpoints(program: Program) -> dict[Operation, Watchpoint]:
    operations = (operation for function in program.functions() for operation in function.body.walk())
    names = {each.name for each in operations if each.name is Op.DERIVATIVE or takes_floats(each) or may_judge(each)}
    candidates = {*COMPARISONS, *POLES, *EXTREMES, *_KINKS, *ROUNDINGS, Op.DIVIDE, Op.DEGENERATE, Op.CALLBACK}
    return _watchpoints(Survey(program)) if Op.DERIVATIVE in names and names & candidates else {}


def _watchpoints(survey: Survey) -> dict[Operation, Watchpoint]:
    found = {}
    for operation in filter(takes_floats, survey.graph.operations):
        if operation.name is Op.DEGENERATE:
            found[operation] = Watchpoint(Kind.REPEATED)
        elif operation.result in survey.heeded and _moves(survey, operation):
            order = max(survey.order[operand] for operand in operation.operands)
            if watchpoint := _classify(survey, operation, order):
                watchpoint.order, found[operation] = order, watchpoint
    choices = {o: point for o, point in found.items() if point.kind in (Kind.CHOICE, Kind.EXIT)}
    found = dict(roundings(survey)) | dict(foreign_tests(survey, choices)) | found
    # These come last, so that the other rows keep their weights in a version that does without them.
    found |= {each: Watchpoint(Kind.INFINITE) for each in hidden_poles(survey) if each not in found}
    for operation, watchpoint in (each for each in found.items() if each[0].results):
        sweeps = takewhile(partial(survey.sweeps, operation), survey.loops_around(operation))
        watchpoint.repeats, watchpoint.sweep = survey.repeats(operation), [None, *sweeps][-1]
    find_feedback(survey, choices)
    return found


def _moves(survey: Survey, operation: Operation) -> bool:
    """Rounded numbers have no derivative, but a loop may stop when they agree, and a guard may ask for a zero."""
    if not survey.moving.isdisjoint(operation.operands):
        return True
    rounded = [each for each in operation.operands if each.constant != 0]
    is_equality = operation.name in (Op.EQUAL, Op.NOT_EQUAL) and (len(rounded) == 1 or survey.ended_by(operation))
    return bool(is_equality) and survey.rounded.issuperset(rounded)


def _classify(survey: Survey, operation: Operation, order: int) -> Watchpoint | None:
    name, operands = operation.name, operation.operands
    if name in EXTREMES:
        return Watchpoint(Kind.CHOICE, survey.threshold(operands)) if order > 1 else _floor(survey, operands)
    if name in COMPARISONS:
        return comparison(survey, operation)
    if name is Op.ADD and _is_divisor(survey, operation.result):
        return None if is_librarys(operation) else _floor(survey, operands)
    if name is Op.DIVIDE:
        is_guarded = operands[1] in survey.moving and operation.result in survey.tested
        return Watchpoint(Kind.SINGULAR) if is_guarded else None
    if name == "copysign" and operands[1] in survey.moving:
        return Watchpoint(Kind.SINGULAR)
    if name in ROOTS:
        exponent = operands[1].constant if name is Op.POWER else 0.5 if name is Op.SQRT else 1 / 3
        # The length of a vector has no worse than a kink, and its convention is the mean of the two sides.
        smoothness = (exponent or 0) * (1 if order > 1 or operands[0] in survey.not_squares else 2)
        if smoothness >= order or (exponent is not None and exponent.is_integer()):
            return None
    return Watchpoint(Kind.SINGULAR) if name in POLES or (name in _KINKS and order > 1) else None


def _is_divisor(survey: Survey, value: Value, depth: int = 3) -> bool:
    """Or a factor of one."""
    return depth > 0 and any(
        user.operands[1] is value if user.name is Op.DIVIDE else _is_divisor(survey, user.result, depth - 1)
        for user in survey.operations_using(value)
        if user.name in (Op.DIVIDE, Op.MULTIPLY)
    )


def _floor(survey: Survey, operands: list[Value]) -> Watchpoint | None:
    threshold = survey.threshold(operands)
    is_floor = threshold is not None and (threshold.constant is None or 0 < abs(threshold.constant) <= NARROW)
    return Watchpoint(Kind.FLOOR, threshold) if is_floor else None
