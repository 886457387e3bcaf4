"""Finds the choices that influence what they compare the next time, as those of a search or a controller do."""

from __future__ import annotations

from collections import defaultdict

from tangential._autodiff.dependence import Node, reach
from tangential._ir.nodes import Op, Operation, Value
from tangential._watching.influence import is_discrete, on_cycles
from tangential._watching.survey import Survey
from tangential._watching.watchpoints import EXTREMES, Watchpoint, place_of


def find_feedback(survey: Survey, choices: dict[Operation, Watchpoint]) -> None:
    if not choices:
        return
    # The copies of an unrolled loop are one choice.
    inputs: dict[Node, list[Node]] = defaultdict(list, survey.inputs)
    for operation in choices:
        choice = place_of(operation)
        inputs[choice] = inputs[choice] + inputs[operation.result]
        inputs[operation.result] = [choice]
    cyclic, pacing = on_cycles(inputs), _pacing(survey, choices)
    for operation, point in choices.items():
        point.feeds_back = place_of(operation) in cyclic and operation.name not in EXTREMES
        point.accepts = point.feeds_back and _works_within(survey, operation, point)
        point.paces = point.feeds_back and operation.result in pacing and operation.name is not Op.EQUAL


def _works_within(survey: Survey, comparison: Operation, point: Watchpoint) -> bool:
    """Whether it chooses a newly computed float when the value is below the threshold."""
    if point.threshold is None or comparison.name not in (Op.LESS, Op.LESS_EQUAL):
        return False
    arm = int(comparison.operands[0] is point.threshold)
    for user in survey.users.get(comparison.result, ()):
        choice = user.operation if isinstance(user, Value) and user.type.is_float else None
        if choice and choice.name is Op.IF and any(o.name is not Op.CHECK for o in choice.regions[arm].operations):
            return True
        if choice and choice.name is Op.SELECT:
            chosen, other = choice.operands[1 + arm], choice.operands[2 - arm]
            if chosen.operation is not None and other in chosen.operation.operands:
                return True
    return False


def _pacing(survey: Survey, choices: dict[Operation, Watchpoint]) -> set[Node]:
    """The bools that say whether a clock advances: a moving float that a loop carries, and stops by."""
    clocks = [
        operand
        for operation, point in choices.items()
        if point.loop and not point.is_magnitude
        for operand in operation.operands
        if operand in survey.moving and operand in point.loop.regions[0].parameters
    ]
    copies = reach(clocks, survey.graph.smooth, lambda node, _: _only_chooses(node))
    gates = [x for node in copies if _only_chooses(node) for x in survey.graph.abrupt.get(node, ())]
    found = reach(gates, survey.inputs, lambda _, source: is_discrete(source))
    return found - {o.result for o, point in choices.items() if any(clock in o.operands for clock in clocks)}


def _only_chooses(node: Node) -> bool:
    return isinstance(node, Value) and (node.operation is None or node.operation.name in (Op.IF, Op.SELECT))
