"""Guards that are no comparison of floats: roundings, tests by foreign code, and poles that are inverted again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tangential._autodiff.dependence import Node, inverted, reach
from tangential._ir.nodes import BOOL, INT, Op, Operation, Value
from tangential._watching.influence import ROUNDINGS, is_discrete
from tangential._watching.survey import Survey, is_librarys, may_magnify, takes_floats
from tangential._watching.watchpoints import COMPARISONS, Kind, Watchpoint

_BOUNDED = ("exp", "exp2", "expm1", "atan", "atan2", "tanh", "erf", "erfc")  # at one infinity or both


def roundings(survey: Survey) -> Iterator[tuple[Operation, Watchpoint]]:
    """A position in an array is no guard."""
    found = list(filter(takes_floats, filter(_rounds, survey.graph.operations)))
    has_floor = any(each.name != "ceil" and each.operands[0] in survey.moving for each in found)
    for rounding in found:
        value = rounding.operands[0]
        if value not in survey.moving or rounding.result not in survey.heeded or not survey.is_users(rounding):
            continue
        if rounding.name == "ceil":
            yield rounding, Watchpoint(Kind.CEILING, has_floor=has_floor)
        for step in () if rounding.result in survey.indices else survey.last_steps(value):
            factor = next((each for each in step.operands if each not in survey.moving), None)
            if factor and may_magnify(step, factor):
                yield step, Watchpoint(Kind.MAGNIFIER, factor)


def _rounds(operation: Operation) -> bool:
    return operation.name in ROUNDINGS or (operation.name is Op.CONVERT and operation.result.type is INT)


def foreign_tests(survey: Survey, choices: dict[Operation, Watchpoint]) -> Iterator[tuple[Operation, Watchpoint]]:
    graph = survey.graph
    calls = {call: _moving_among(survey, call.operands) for call in filter(may_judge, graph.operations)}
    made = {call: graph.made_by(call) for call, moving in calls.items() if moving}
    answers = {node for nodes in made.values() for node in nodes}
    if not answers:
        return
    verdicts = reach(filter(is_discrete, answers), survey.users, lambda _, user: is_discrete(user))
    tests = [o for o in graph.operations if _is_verdict(survey, o, answers, verdicts)]
    yield from ((test, Watchpoint(Kind.VERDICT)) for test in tests)
    foreign = verdicts | reach(answers, inverted(graph.smooth))
    asked = reach((x for test in (*tests, *choices) for x in test.results), survey.inputs, lambda _, x: x in foreign)
    for call, nodes in made.items():
        if call.attributes.recorded and not asked.isdisjoint(nodes):
            yield call, Watchpoint(Kind.UNREPEATABLE, tested=calls[call])


def may_judge(operation: Operation) -> bool:
    return operation.runs_python and not (operation.attributes.by_chance or operation.attributes.raises)


def _moving_among(survey: Survey, values: Sequence[Value]) -> list[Value]:
    return [value for value in values if not survey.moving.isdisjoint(survey.graph.contents([value]))]


def _is_verdict(survey: Survey, operation: Operation, answers: set[Node], verdicts: set[Node]) -> bool:
    """Whether it makes a bool that is heeded, from what foreign code has answered."""
    if not any(each.type is BOOL and each in verdicts and each in survey.heeded for each in operation.results):
        return False
    if operation.name is Op.LOAD:
        return survey.graph.place(operation.operands[0], None, False) in answers and survey.is_users(operation)
    if operation.name in (*COMPARISONS, Op.CONVERT) and operation.operands[0].type is INT:
        is_position = operation.result in survey.indices and operation.name is not Op.EQUAL  # as keys are matched
        return not is_position and survey.is_users(operation)
    return operation.runs_python and survey.is_users(operation)


def hidden_poles(survey: Survey) -> list[Operation]:
    """The user's own, and reciprocals. An infinite slope times the zero that follows it would count as zero."""
    steps = [o for o in filter(takes_floats, survey.graph.operations) if o.result in survey.heeded]
    inverted_by = {o: x for o in steps if (x := _inverted_by(o)) in survey.moving}
    poles = [o for o, x in inverted_by.items() if x and not _is_positive(survey, x)]
    poles = [each for each in poles if not is_librarys(each) or each.operands[0].constant == 1]
    bounded = (x for o in steps if poles and o.name in _BOUNDED for x in o.operands)
    hidden = reach([*inverted_by.values(), *bounded], survey.graph.smooth) if poles else ()
    return [each for each in poles if each.result in hidden]


def _inverted_by(operation: Operation) -> Value | None:
    if operation.name is Op.POWER and (operation.operands[1].constant or 0) < 0:
        return operation.operands[0]
    return operation.operands[1] if operation.name is Op.DIVIDE else None


def _is_positive(survey: Survey, value: Value) -> bool:
    if (operation := value.operation) is None or operation.name not in (Op.ADD, Op.SUM):
        return False
    offset, term = sorted(operation.operands, key=lambda each: each.constant is None)
    is_exponential = term.operation is not None and term.operation.name == "exp"
    return (offset.constant or 0) > 0 and (is_exponential or term not in survey.signed)
