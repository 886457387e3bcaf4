"""Registering rules, and choosing those that apply to a call."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import Parameter, Signature
from types import ModuleType
from typing import Any

from tangential._diagnostics import DifferentiationError, Location
from tangential._protocols.hints import class_of, unwrap

from .annotations import remember_scope
from .interfaces import Interface, interface_of, name_of
from .originals import Original, find_original, plain_function
from .requirements import Requirement, Where, read_requirements, unmet_requirement, variables_of_class
from .selection import ParameterSet, Wrt
from .signatures import SignatureCheck
from .sites import Site
from .storage import key_of, registry


@dataclass(frozen=True, eq=False)
class Rule:
    target: Any
    function: Callable[..., Any]
    kind: str | None
    """One of "differential", "pullback" and "transpose", or None if only running the rule can tell."""
    parameters: ParameterSet
    requirements: tuple[Requirement, ...]
    receiver: type
    """The class that `self` must have."""
    written: Interface
    location: Location
    expected: str
    """The signature that the rule should have, for messages."""

    @property
    def wrt(self) -> tuple[int, ...] | None:
        """Positions among the original's parameters, or None if the values of each call decide."""
        return self.parameters.fixed

    @property
    def signature(self) -> Signature:
        """The original's parameters."""
        return Signature(self.parameters.interface.parameters)

    @property
    def builtin(self) -> bool:
        return str(getattr(self.function, "__module__", "")).startswith("tangential.")

    def positions(self, examples: Sequence[object]) -> tuple[int, ...]:
        return self.parameters.positions(examples)

    def unmet(self, examples: Sequence[object]) -> str | None:
        """Why its `where` clause rules this call out, or None if it does not."""
        interfaces = [self.parameters.interface, *([] if self.kind == "transpose" else [self.written])]
        return unmet_requirement(self.requirements, interfaces, examples)


def register(check_type: type[SignatureCheck], decorated: Any, of: Any, wrt: Wrt, where: Where, site: Site) -> None:
    function, location = plain_function(decorated), site.location
    original = find_original(of, site)
    remember_scope(function, site.local_names)
    remember_scope(original.target, site.local_names)
    written = interface_of(function) if callable(function) else None
    if written is None:
        message = f"a rule is a function, and {decorated!r} is not"
        raise DifferentiationError("invalid-declaration", message, location, "put the decorator on a `def`")
    class_parameter = _omitted_class_parameter(original, written)
    if class_parameter and original.interface:
        original = replace(
            original, interface=replace(original.interface, parameters=original.interface.parameters[1:])
        )

    check = check_type(original, written, location)
    parameters = check.run(function, isinstance(decorated, staticmethod), wrt)
    requirements = read_requirements(where, [check.interface, written], _class_names(original, site), location)
    if class_parameter:
        function, parameters = _ignoring_class(function), _after(class_parameter, parameters)
        written = replace(written, parameters=(class_parameter, *written.parameters))
    receiver = _receiver(original, written, site)
    expected = str(check.expected())
    _add(Rule(original.target, function, check.kind, parameters, requirements, receiver, written, location, expected))


def _class_names(original: Original, site: Site) -> set[str] | None:
    if original.interface is None or not original.interface.is_method:
        return set()
    if original.owner is not None:
        return variables_of_class(original.owner)
    return site.names_in_class() if site.in_class_body else None


def _receiver(original: Original, written: Interface, site: Site) -> type:
    if original.owner is None or original.interface is None or not original.interface.is_method:
        return object
    annotated = None if site.in_class_body else class_of(unwrap(written.hint_at(0)))
    if annotated is not None and original.owner in annotated.__mro__[1:]:
        return annotated
    return original.owner if original.inherited else object


def _omitted_class_parameter(original: Original, written: Interface) -> Parameter | None:
    """The `cls` of a class method, if the rule does not take it."""
    if not original.takes_class or original.interface is None:
        return None
    first = original.interface.parameters[0]
    return None if first.name in (each.name for each in written.parameters[:1]) else first


def _ignoring_class(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def rule(cls: type, *arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    return rule


def _after(first: Parameter, parameters: ParameterSet) -> ParameterSet:
    interface = replace(parameters.interface, parameters=(first, *parameters.interface.parameters))
    certain, by_value = (tuple(p + (p >= 0) for p in group) for group in (parameters.certain, parameters.by_value))
    return ParameterSet(interface, certain, by_value)


def _add(rule: Rule) -> None:
    with registry.lock:
        kept = [old for old in registry.rules.get(key_of(rule.target), ()) if not _replaces(rule, old)]
        for old in kept:
            alike = (old.builtin, old.receiver) == (rule.builtin, rule.receiver)
            alike = alike and set(old.requirements) == set(rule.requirements)
            if alike and rule.kind is not None and _slot(old) == _slot(rule):
                raise _ambiguity(old, rule, rule.parameters.possible)
        registry.rules[key_of(rule.target)] = (*kept, rule)
        # The library's rules come with their originals, which nothing compiled so far can have called.
        registry.version += not rule.builtin


def _slot(rule: Rule) -> tuple[Any, ...]:
    return rule.kind, rule.parameters.certain, rule.parameters.by_value


def _replaces(new: Rule, old: Rule) -> bool:
    names = [(getattr(f, "__module__", None), getattr(f, "__qualname__", id(f))) for f in (new.function, old.function)]
    if names[0] != names[1]:
        return False
    # Stacked decorators share one function, and lambdas share one name, without being definitions again.
    if new.function is old.function or name_of(new.function) == "<lambda>":
        return _slot(new) == _slot(old) and new.requirements == old.requirements
    return True


def _ambiguity(first: Rule, second: Rule, positions: tuple[int, ...]) -> DifferentiationError:
    interface = second.parameters.interface
    return DifferentiationError(
        "ambiguous-rule",
        f"two {second.kind} rules for `{interface.name}` with respect to {interface.spell_positions(positions)} "
        f"apply to the same call\n  expected: only {first.written}, at {first.location}\n"
        f"  found:    also {second.written}",
        second.location,
        "remove one, give both the same name to replace the first, or separate them with `where`",
    )


def has_rules(target: object) -> bool:
    return key_of(target) in registry.rules


def applicable_rules(target: object, examples: Sequence[object]) -> list[Rule]:
    """The rules for a call with values like `examples`, those that cover more parameters first."""
    filed = registry.rules.get(key_of(target), ())
    rules = [rule for rule in filed if rule.receiver is object or isinstance(examples[0], rule.receiver)]
    rules = [rule for rule in rules if not rule.unmet(examples)]
    rules = [rule for rule in rules if not rule.builtin] or rules
    # A subclass's rule overrides its base's, as a method would.
    rules = [rule for rule in rules if not any(rule.receiver in other.receiver.__mro__[1:] for other in rules)]
    positions = {rule: rule.positions(examples) for rule in rules}
    for first, second in itertools.combinations(rules, 2):
        if first.kind is not None and (first.kind, positions[first]) == (second.kind, positions[second]):
            raise _ambiguity(first, second, positions[second])
    return sorted(rules, key=lambda rule: -len(positions[rule]))


def rules_in(module: ModuleType) -> list[Rule]:
    """The rules that a module's file has registered, in the order of their lines."""
    filename = getattr(module, "__file__", None)
    found = [rule for group in registry.rules.copy().values() for rule in group if rule.location.filename == filename]
    return sorted(found, key=lambda rule: rule.location.line)
