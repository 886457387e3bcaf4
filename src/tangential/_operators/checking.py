"""`check`: the errors and warnings of a derivative, found without running the function."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tangential._autodiff import Report
from tangential._declarations import ALL, Declaration, Rule, example_from_annotation, parameter_annotations
from tangential._declarations.requests import Request, Tier
from tangential._declarations.selection import Wrt
from tangential._diagnostics import DifferentiationError, DifferentiationWarning
from tangential._frontend.entry import Traced
from tangential._frontend.syntax.binding import location_of
from tangential._ir.nodes import Op
from tangential._operators.operators import Operator, request
from tangential._runtime import pipeline
from tangential._runtime.compiling import attempt
from tangential._runtime.specializations import Call, Versions, exclusively

Findings = list[DifferentiationError | DifferentiationWarning]
_MOST_GUESSES = 64
_EXTENT = 16


def check(f: Callable[..., Any], /, *example_args: Any, wrt: Wrt = None) -> Findings:
    """The errors and warnings of differentiating `f` in reverse mode, or of an operator, without running it.

    With no examples it goes by annotations, and tries floats, arrays and ints for what they leave open.
    """
    return check_request(*subject_of(f, "pullback", wrt), example_args)


def check_declaration(declaration: Declaration) -> Findings:
    function, positions = declaration.function, declaration.wrt
    if function.__name__ == "__init__" and (owner := _class_of_method(function)):
        function, positions = owner, positions and tuple(position - 1 for position in positions)
    return check_request(request("pullback", _as_wrt(positions)), function, ())


def check_rule(rule: Rule) -> Findings:
    """In the rule's own mode, since one whose linear map runs in Python serves no other."""
    kind = "differential" if rule.kind == "differential" else "pullback"
    return check_request(request(kind, _as_wrt(rule.wrt)), rule.target, (), rule)


def _as_wrt(positions: tuple[int, ...] | None) -> Wrt:
    return positions if positions and min(positions) >= 0 else ALL


def subject_of(f: Any, kind: str, wrt: Wrt) -> tuple[Request, Any]:
    """An operator stands for itself, unless `wrt` asks for its derivative."""
    if isinstance(f, Operator) and wrt is None and f._request.kind != "compiled":
        return f._request, f._function
    if not callable(f):
        raise TypeError(f"expected a function, and was given a {type(f).__name__}")
    return request(kind, wrt), f


class Analysis(NamedTuple):
    traced: Traced
    report: Report
    misfits: int  # places that are sure to raise because of a type


def analyse(asked: Request, function: Any, arguments: Any, keywords: Any, finish: bool) -> Analysis:
    """All of compiling but the native code."""

    def transform(traced: Traced) -> tuple[Report, int]:
        checks = [each for each in traced.program.entry.body.walk() if each.name is Op.CHECK]
        raised = [each.attributes.failure.exception("") for each in checks if not each.attributes.failure.template]
        misfits = sum(isinstance(error, TypeError | IndexError | AttributeError) for error in raised)
        return pipeline.transform(traced, pipeline.Options(is_explained=True), finish), misfits

    with exclusively():
        return Analysis(*attempt(Versions(asked, False), Call(function, arguments, keywords), transform))


def check_request(asked: Request, function: Any, examples: tuple[Any, ...], rule: Rule | None = None) -> Findings:
    outcomes: list[tuple[float, Findings]] = []
    asked = asked._replace(tier=Tier.COMPILED)
    for arguments, keywords in [(examples, {})] if examples else _guesses(asked, function, rule):
        try:
            traced, report, misfits = analyse(asked, function, arguments, keywords, finish=False)
        except DifferentiationError as error:
            return [error.with_traceback(None)]
        returns = traced.escaping or traced.program.entry.body.outputs
        if returns or report.errors:
            outcomes.append((misfits if returns else math.inf, [*report.errors, *report.warnings]))
        if returns and not misfits:
            break
    if outcomes:
        return [finding.with_traceback(None) for finding in min(outcomes, key=lambda outcome: outcome[0])[1]]
    message = "this function could not be checked: "
    message += (
        "it raises on every path for these examples"
        if examples
        else "its annotations give no arguments that it accepts"
    )
    fix = "annotate its parameters, or give tg.check arguments that the function accepts"
    location = rule.location if rule else location_of(inspect.unwrap(getattr(function, "__func__", function)))
    return [DifferentiationWarning("unchecked", message, location, fix)]


def _guesses(asked: Request, function: Any, rule: Rule | None) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Calls that fit the annotations, the plainest first."""
    try:
        parameters = list((rule.signature if rule else inspect.signature(function)).parameters.values())
    except (TypeError, ValueError):
        count = len(getattr(function, "argtypes", None) or range(getattr(function, "nin", 1)))
        parameters = [inspect.Parameter(f"x{at}", inspect.Parameter.POSITIONAL_ONLY) for at in range(count)]
    parameters = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
    hints = parameter_annotations(getattr(function, "func", function))
    if rule and rule.kind != "transpose":
        written = zip(parameters, rule.written.parameters, strict=False)
        hints |= {each.name: own.annotation for each, own in written if own.annotation is not Any}
    if parameters and parameters[0].name in ("self", "cls") and (owner := _class_of_method(function)):
        hints.setdefault("self", owner)
        parameters[0] = parameters[0].replace(default=owner) if parameters[0].name == "cls" else parameters[0]
    choices = [_choices(each, hints.get(each.name, Any)) for each in parameters]
    orders = itertools.islice(itertools.product(*(range(len(each)) for each in choices)), 4096)
    for order in sorted(orders, key=lambda order: (len(set(order)) > 1, sum(order)))[:_MOST_GUESSES]:
        values = {each: options[at] for each, options, at in zip(parameters, choices, order, strict=True)}
        arguments = tuple(value for each, value in values.items() if each.kind is not each.KEYWORD_ONLY)
        keywords = {each.name: value for each, value in values.items() if each.kind is each.KEYWORD_ONLY}
        yield (arguments[:1] * (asked.kind == "hessian_vector_product") + arguments), keywords


def _choices(parameter: inspect.Parameter, hint: Any) -> list[Any]:
    if parameter.default is not parameter.empty and (hint is Any or parameter.default is not None):
        return [parameter.default]
    if hint is Any:
        return [1.0, np.ones(_EXTENT), _EXTENT, np.ones((_EXTENT, _EXTENT))]
    try:
        plain, other = (example_from_annotation(hint, guess) for guess in (1, 2))
    except LookupError:
        return [] if parameter.default is parameter.empty else [parameter.default]
    return [plain] if isinstance(plain, int | str) or hint is float else [plain, other]


def _class_of_method(function: Any) -> type | None:
    function = inspect.unwrap(function)
    first, *path = getattr(function, "__qualname__", "").split(".")
    owner = getattr(function, "__globals__", {}).get(first)
    for name in path[:-1]:
        owner = getattr(owner, name, None)
    return owner if path and isinstance(owner, type) else None
