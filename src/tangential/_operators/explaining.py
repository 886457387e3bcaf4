"""`explain`: what a derivative stores, where it calls back into Python, and its code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tangential._autodiff import Stored
from tangential._declarations.requests import HasEffects, Request, Tier
from tangential._declarations.selection import Wrt
from tangential._diagnostics import DifferentiationError, users_location
from tangential._frontend.entry import Traced
from tangential._frontend.running.guards import MISS
from tangential._ir.nodes import POINTER, Op, Operation, Program, Value, is_counted
from tangential._ir.scalars import PRIMITIVES
from tangential._operators.checking import analyse, subject_of
from tangential._operators.listing import listing
from tangential._operators.operators import Operator
from tangential._operators.tiers import Fallback, general_tier, try_call
from tangential._runtime.compiling import combined
from tangential._runtime.specializations import Call

if TYPE_CHECKING:
    from tangential._general.setting_up import SetUp


def explain(f: Callable[..., Any], /, *args: Any, wrt: Wrt = None) -> str:
    """Describes the gradient of `f`, its pullback if the result is not a number, or an operator. It has no effects."""
    asked, function = subject_of(f, "value_with_gradient", wrt)
    try:
        if asked.tier != Tier.GENERAL:
            return _compiled(f, asked, function, args)
        reason, set_up = ["TANGENTIAL_TIER asks for it"], None
    except DifferentiationError as error:
        if asked.tier == Tier.COMPILED or not (fallback := Fallback(asked)).can_serve(error, function):
            raise
        reason, set_up = str(error).splitlines(), fallback.set_up_of(error, Call(function, args, {}))
    ran = (set_up and _divided(set_up, Call(function, args, {}))) or _survey(asked, function, args)
    return _page(asked, function, {"Runs in the general tier, because": reason, "What runs where": ran})


def _survey(asked: Request, function: Any, args: tuple[Any, ...]) -> list[str]:
    counts, end = general_tier().survey(asked, function, args)
    ran = [f"{count:,} x {what}: {where}" for (where, what), count in sorted(counts.items()) if count]
    return ran + [f"and what follows the foreign call at {end}"] * (end is not None)


def _divided(set_up: SetUp, call: Call) -> list[str]:
    """Nothing, unless the rest of the function is seen to compile."""
    head, points = set_up.head(call)
    try:
        variables = try_call(*head, type)[0]
    except (HasEffects, TypeError):  # what cannot be copied
        return []
    if set_up.attempt(call.function, points, variables, writes_back=False) is MISS:
        return []
    return [f"the set-up, as far as line {set_up.division.last_line}: in CPython", "the rest: compiled"]


def _compiled(f: Any, asked: Request, function: Any, args: tuple[Any, ...]) -> str:
    traced, report, _ = analyse(asked, function, args, {}, finish=True)
    if function is f and any(error.code == "non-scalar-result" for error in report.errors):
        asked = asked._replace(kind="value_with_pullback")
        traced, report, _ = analyse(asked, function, args, {}, finish=True)
    if report.errors:
        raise combined(report.errors).with_traceback(None)
    sections = {
        "Stores for the reverse pass": list(_storage(traced, report.stored)) or ["nothing that grows with a loop"],
        "Calls back into Python": list(dict.fromkeys(_callbacks(traced.program))) or ["never"],
        "Warnings": [line for warning in report.warnings for line in str(warning).splitlines()],
        "Code": listing(traced.program),
    }
    return _page(asked, function, sections)


def _page(asked: Request, function: Any, sections: dict[str, list[str]]) -> str:
    paragraphs = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([Operator(asked, function).__name__, *paragraphs])


def _callbacks(program: Program) -> Iterator[str]:
    for function in program.functions():
        for operation in function.body.walk():
            if operation.runs_python and not operation.attributes.raises:
                yield f"{users_location(operation.location) or 'on entry'}: {operation.attributes.description}"


def _storage(traced: Traced, stored: list[Stored]) -> Iterator[str]:
    groups = defaultdict(list)
    for each in stored:
        where = str(users_location(each.location) or "a loop")
        groups[where, bool(each.loops), _trips(traced, each.loops)].append(each)
    total, is_whole = 0, True
    for (where, in_loop, trips), values in groups.items():
        size, has_arrays = sum(each.type.size for each in values), any(each.type is POINTER for each in values)
        kinds = ", ".join("array" if each.type is POINTER else each.type.name for each in values)
        line = f"{where}: {size} bytes per {'iteration' if in_loop else 'call'} ({kinds})"
        yield line if trips is None else f"{line}, {trips:,} times"
        total += size * (trips or 0)
        is_whole = is_whole and trips is not None and not has_arrays
    if groups:
        rest = "" if is_whole else ", not counting whole arrays, or loops and calls whose number depends on the data"
        yield f"The tape takes {total:,} bytes for these arguments{rest}."


def _trips(traced: Traced, loops: list[Operation]) -> int | None:
    """How often the body of a nest runs, if the arguments' sizes decide that."""
    total, given = 1, {}
    for parameter, (_, number) in traced.trace.inputs.integers.items():
        if parameter.region is not None and parameter in parameter.region.parameters:
            given[parameter.region.parameters.index(parameter)] = number

    def evaluate(value: Value) -> Any:
        if value.constant is not None:
            return value.constant
        if value.operation is None and value.region is not None and value.region.kind is Op.FUNCTION:
            return given[value.region.parameters.index(value)]
        if value.operation is None or value.operation.name not in PRIMITIVES:
            raise LookupError
        operands = [evaluate(operand) for operand in value.operation.operands]
        if value.operation.name is Op.SELECT:
            return operands[1] if operands[0] else operands[2]
        return (PRIMITIVES[value.operation.name].fold or int)(*operands)

    try:
        for loop in loops:
            total *= max(int(evaluate(loop.operands[0])), 0)
    except LookupError:
        return None
    return total if loops and all(map(is_counted, loops)) else None
