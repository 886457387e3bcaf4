"""Checking the signature of a rule against that of its original."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter
from typing import Any, NoReturn, get_args

from tangential._diagnostics import DifferentiationError, Location
from tangential._protocols.hints import alternatives, class_of, unwrap

from .annotations import spell
from .compatibility import is_tangent_of, same_type, tangent_hint
from .interfaces import POSITIONAL, VARIADIC, Interface
from .originals import Original
from .pairs import PAIRS
from .returns import LinearMap, annotated_map, visible_returns
from .selection import ParameterSet, Wrt, declared_set, require_differentiable_result


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class SignatureCheck(ABC):
    """Compares one rule with its original. `interface` is the original's, completed from the rule as checks pass."""

    def __init__(self, original: Original, rule: Interface, location: Location) -> None:
        self.original = original
        self.rule = rule
        self.location = location
        self.interface = original.interface or replace(rule, name=original.name, result=Any)
        self.kind: str | None = None
        self.wrt: tuple[int, ...] | None = None

    @abstractmethod
    def expected(self) -> Interface:
        """The signature that the rule should have."""

    @abstractmethod
    def run(self, function: Any, is_static: bool, wrt: Wrt) -> ParameterSet:
        """Raise the first error, or return the parameters that the rule covers."""

    def fail(self, code: str, problem: str, fix: str, found: Interface | None = None) -> NoReturn:
        message = f"{problem}\n  expected: {self.expected()}\n  found:    {found or self.rule}"
        raise DifferentiationError(code, message, self.location, fix)

    def tangents(self) -> list[Any]:
        positions = range(len(self.interface.parameters)) if self.wrt is None else self.wrt
        return [tangent_hint(self.interface.hint_at(position)) for position in positions]

    def joint_tangent(self) -> Any:
        tangents = self.tangents()
        return tangents[0] if len(tangents) == 1 else tuple[tuple(tangents)]  # type: ignore[misc]

    def is_joint_tangent(self, found: Any) -> bool:
        """Whether `found` can hold the tangents of the `wrt` parameters: a bare one, or a tuple of several."""
        primals = tuple(self.interface.hint_at(position) for position in self.wrt or ())
        joint = primals[0] if len(primals) == 1 else tuple[primals]  # type: ignore[valid-type]
        return self.wrt is None or is_tangent_of(joint, found)

    def check_receiver(self, expected: tuple[Parameter, ...], is_static: bool) -> None:
        wants_self = self.interface.is_method and expected[0].name == self.interface.parameters[0].name
        surplus = len(self.rule.parameters) - len(expected)
        if wants_self and (is_static or (surplus == -1 and not self.rule.is_method and not self.original.is_foreign)):
            if is_static or [each.name for each in self.rule.parameters[:1]] in ([], [p.name for p in expected[1:2]]):
                problem = f"`{self.original.name}` is an instance method, but its rule is static"
                self.fail("static-mismatch", problem, "take `self` as the rule's first parameter")
        elif self.rule.is_method and not self.interface.is_method and surplus == 1:
            problem = f"`{self.original.name}` is static, but its rule is an instance method"
            self.fail("static-mismatch", problem, "remove `self` from the rule, and make it a @staticmethod")

    def check_parameters(self, expected: tuple[Parameter, ...], found: tuple[Parameter, ...], fix: str) -> None:
        if len(expected) != len(found):
            problem = f"the rule for `{self.original.name}` takes {_count(len(self.rule.parameters), 'parameter')}"
            self.fail("rule-parameters", f"{problem}, and should take {len(self.expected().parameters)}", fix)
        names, found_names = ([each.name for each in group] for group in (expected, found))
        positional_only = any(each.kind is Parameter.POSITIONAL_ONLY for each in expected)
        if names != found_names and sorted(names) == sorted(found_names) and not positional_only:
            self.fail("rule-parameters", f"the rule has the parameters of `{self.original.name}` in another order", fix)
        for wanted, given in zip(expected, found, strict=True):
            by_keyword = Parameter.KEYWORD_ONLY in (wanted.kind, given.kind)
            variadic = wanted.kind in VARIADIC or given.kind in VARIADIC
            if ((variadic or given.kind is Parameter.KEYWORD_ONLY) and wanted.kind != given.kind) or (
                by_keyword and wanted.name != given.name
            ):
                self.fail("rule-parameters", f"the rule's `{given.name}` is not passed as `{wanted.name}` is", fix)
            if not same_type(wanted.annotation, given.annotation):
                problem = f"the rule's parameter `{given.name}` is {spell(given.annotation)}"
                self.fail("rule-parameters", f"{problem}, but the original's is {spell(wanted.annotation)}", fix)


class DerivativeCheck(SignatureCheck):
    def expected(self) -> Interface:
        result = tangent_hint(self.interface.result)
        pair: Any = PAIRS[self.kind or "pullback"]
        if self.kind == "differential":
            linear_map: Any = Callable[self.tangents(), result]
        else:
            linear_map = Callable[[result], self.joint_tangent()]
        return replace(self.interface, name=self.rule.name, result=pair[self.interface.result, linear_map])

    def run(self, function: Any, is_static: bool, wrt: Wrt) -> ParameterSet:
        returns = visible_returns(function)
        annotated = unwrap(self.rule.result)
        annotated_kind = next((kind for kind, pair in PAIRS.items() if class_of(annotated) is pair), None)
        kinds = {each.kind for each in returns if each.kind}
        self.kind = annotated_kind or (kinds.pop() if len(kinds) == 1 else None)

        self._foresee_wrt(wrt)
        self.check_receiver(self.interface.parameters, is_static)
        if self.original.is_foreign:
            self._leave_out_optional_parameters()
        fix = "give the rule the original's parameters, in order and with the same types"
        self.check_parameters(self.interface.parameters, self.rule.parameters, fix)
        value, linear_map = get_args(annotated) if annotated_kind and get_args(annotated) else (Any, Any)
        self._complete_from_rule(value)
        parameters = declared_set(self.interface, wrt, self.location)
        self.wrt = parameters.possible
        require_differentiable_result(self.interface, self.location)

        neither = f"the rule for `{self.original.name}` returns neither ValueWithDifferential nor ValueWithPullback"
        fix = "return tg.ValueWithDifferential(value, differential) or tg.ValueWithPullback(value, pullback)"
        if not annotated_kind and class_of(annotated) is not None and not alternatives(annotated):
            self.fail("rule-result", neither, fix)
        for each in returns:
            if each.kind is None and not annotated_kind:
                self.fail("rule-result", f"{neither}: it returns `{each.text}`", fix)
            if each.kind and annotated_kind and each.kind != annotated_kind:
                problem = f"the rule is annotated {spell(PAIRS[annotated_kind])}, but returns {spell(PAIRS[each.kind])}"
                self.fail("rule-result", problem, "make the annotation and the `return` agree")
        if not same_type(self.interface.result, value):
            problem = f"the rule's value is {spell(value)}, but `{self.original.name}` returns"
            self.fail("rule-value", f"{problem} {spell(self.interface.result)}", "return the original's value first")
        for kind, found in [
            (self.kind, annotated_map(linear_map)),
            *((each.kind, each.linear_map) for each in returns),
        ]:
            if kind and found:
                self._check_linear_map(kind, found, parameters)
        return parameters

    def _foresee_wrt(self, wrt: Wrt) -> None:
        """So that an error about the parameters already prints the right linear map."""
        try:
            self.wrt = declared_set(self.interface, wrt, self.location).possible
        except DifferentiationError:
            self.wrt = None

    def _leave_out_optional_parameters(self) -> None:
        full, given = self.interface.parameters, self.rule.parameters
        if any(each.kind is Parameter.VAR_POSITIONAL and each.name == "args" for each in full):
            self.interface = replace(self.interface, parameters=given)  # `*args` here hides the real parameters
            return
        required = sum(each.default is Parameter.empty and each.kind not in VARIADIC for each in full)
        names = {each.name for each in given[required:]}
        kept = [each for position, each in enumerate(full) if position < required or each.name in names]
        if required <= len(given) <= len(full):
            kept = kept if len(kept) == len(given) else list(full[: len(given)])
            # What follows a gap can no longer be passed by position.
            moved = (each.replace(kind=Parameter.KEYWORD_ONLY) if each.kind in POSITIONAL else each for each in kept)
            parameters = tuple(each if each is same else other for each, same, other in zip(kept, full, moved))
            self.interface = replace(self.interface, parameters=parameters)

    def _complete_from_rule(self, value: Any) -> None:
        parameters, aliases = [], {}
        pairs = list(zip(self.interface.parameters, self.rule.parameters, strict=True))
        renames = all(wanted.kind is Parameter.POSITIONAL_ONLY for wanted, _ in pairs)
        for position, (wanted, given) in enumerate(pairs):
            aliases[wanted.name if renames else given.name] = position
            parameter = wanted.replace(name=given.name) if renames else wanted
            if self.original.is_foreign and all(each.default is not Parameter.empty for each in (given, wanted)):
                parameter = parameter.replace(default=given.default)
            parameters.append(parameter.replace(annotation=given.annotation) if wanted.annotation is Any else parameter)
        result = value if self.interface.result is Any else self.interface.result
        self.interface = replace(self.interface, parameters=tuple(parameters), result=result, aliases=aliases)

    def _check_linear_map(self, kind: str, found: LinearMap, parameters: ParameterSet) -> None:
        self.kind, wrt = kind, self.interface.spell_positions(parameters.possible)
        pair: Any = PAIRS[kind]
        shown = replace(self.rule, result=pair[self.interface.result, found.hint])
        if kind == "differential":
            fix = f"take one tangent for each parameter in `wrt` ({wrt}), and return the result's tangent"
            fewest, most = max(len(parameters.certain), 1), len(parameters.possible)
            primals = [self.interface.hint_at(position) for position in parameters.fixed or ()]
            result_fits = is_tangent_of(self.interface.result, found.result)
        else:
            fix = f"take the result's tangent, and return the tangent of {wrt}: a tuple if there are several"
            fewest, most, primals = 1, 1, [self.interface.result]
            result_fits = parameters.fixed is None or self.is_joint_tangent(found.result)
        unbounded = kind == "differential" and self.interface.variadic_position in parameters.by_value
        if found.parameters is not None and not unbounded:
            required = len(found.parameters) - found.optional
            if len(found.parameters) < fewest or required > most:
                problem = f"the {kind} takes {_count(required, 'tangent')}, and should take {most}"
                self.fail("rule-linear-map", problem, fix, shown)
            for primal, given in zip(primals, found.parameters):
                if not is_tangent_of(primal, given):
                    problem = f"the {kind} takes {spell(given)}, which is not the tangent of {spell(primal)}"
                    self.fail("rule-linear-map", problem, fix, shown)
        if not result_fits:
            subject = "the result" if kind == "differential" else wrt
            problem = f"the {kind} returns {spell(found.result)}, which is not the tangent of {subject}"
            self.fail("rule-linear-map", problem, fix, shown)


class TransposeCheck(SignatureCheck):
    def _others(self) -> tuple[Parameter, ...]:
        others = (each for position, each in enumerate(self.interface.parameters) if position not in (self.wrt or ()))
        return tuple(each.replace(kind=Parameter.POSITIONAL_OR_KEYWORD) for each in others)

    def expected(self) -> Interface:
        name = self.rule.parameters[-1].name if self.rule.parameters else "t"
        name = "tangent" if name in (each.name for each in self._others()) else name
        tangent = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=tangent_hint(self.interface.result))
        return Interface(self.rule.name, (*self._others(), tangent), self.joint_tangent())

    def run(self, function: Any, is_static: bool, wrt: Wrt) -> ParameterSet:
        self.kind = "transpose"
        self._find_parameters(wrt)
        parameters = declared_set(self.interface, wrt, self.location)
        require_differentiable_result(self.interface, self.location)
        # The rule's length tells how many parameters are linear, which settles most that annotations leave open.
        linear = len(self.interface.parameters) - len(self.rule.parameters) + 1
        names = {each.name for each in self.rule.parameters[:-1]}
        absent = tuple(p for p in parameters.possible if self.interface.parameters[p].name not in names)
        for choice in (parameters.possible, parameters.certain, absent):
            if choice and len(choice) == linear and set(parameters.certain) <= set(choice):
                parameters = ParameterSet(self.interface, choice)
                break
        self.wrt = parameters.possible
        if parameters.fixed is None and len(parameters.certain) < linear < len(parameters.possible):
            return parameters

        self.check_receiver(self.expected().parameters, is_static)
        fix = "take the parameters outside `wrt` in order, then the result's tangent"
        if not self.rule.parameters:
            self.fail("rule-parameters", f"the rule for `{self.original.name}` takes no tangent", fix)
        self.check_parameters(self._others(), self.rule.parameters[:-1], fix)
        if not is_tangent_of(self.interface.result, self.rule.parameters[-1].annotation):
            problem = f"the transpose takes {spell(self.rule.parameters[-1].annotation)} last"
            self.fail("rule-parameters", f"{problem}, which is not the tangent of {spell(self.interface.result)}", fix)
        if not self.is_joint_tangent(self.rule.result):
            subject = self.interface.spell_positions(self.wrt)
            problem = f"the transpose returns {spell(self.rule.result)}, which is not the tangent of {subject}"
            self.fail("rule-linear-map", problem, f"return the tangent of {subject}: a tuple if there are several")
        return parameters

    def _find_parameters(self, wrt: Wrt) -> None:
        """Take the number of parameters from the rule, where a library function leaves it open."""
        count = len(self.rule.parameters) - 1 + (len(wrt) if isinstance(wrt, tuple | list) else 1)
        full = self.interface.parameters
        if self.original.interface is None or any(each.kind in VARIADIC for each in full[:count]):
            full = tuple(
                Parameter(f"x{number + 1}", Parameter.POSITIONAL_ONLY, annotation=Any) for number in range(count)
            )
        elif self.original.is_foreign:
            full = full[: max(count, sum(each.default is Parameter.empty and each.kind in POSITIONAL for each in full))]
        self.interface = replace(self.interface, parameters=full)
