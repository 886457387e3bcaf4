"""What `@differentiable` records, and what it then permits."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from inspect import Signature
from types import ModuleType
from typing import Any

from tangential._diagnostics import DifferentiationError, Location

from .annotations import remember_scope
from .interfaces import Interface, interface_of
from .originals import plain_function
from .requirements import Requirement, Where, read_requirements, unmet_requirement
from .selection import ALL, ParameterSet, Selection, Wrt, declared_set, named_positions, require_differentiable_result
from .sites import Site
from .storage import key_of, registry


@dataclass(frozen=True, eq=False)
class Declaration:
    function: Any
    parameters: ParameterSet
    requirements: tuple[Requirement, ...]
    location: Location

    @property
    def wrt(self) -> tuple[int, ...] | None:
        return self.parameters.fixed


def declare(decorated: Any, wrt: Wrt, where: Where, site: Site) -> None:
    function, location = plain_function(decorated), site.location
    interface = None
    if callable(function) and not isinstance(function, type):
        remember_scope(function, site.local_names)
        interface = interface_of(function)
    if interface is None:
        message = f"@differentiable goes on a function, a method or a property, and {decorated!r} is none of them"
        fix = "put it on `__init__` or `__call__` for a class, and give `wrt` and `where` by keyword"
        raise DifferentiationError("invalid-declaration", message, location, fix)
    is_initializer = getattr(function, "__name__", None) == "__init__"
    takes_class = isinstance(decorated, classmethod) or [each.name for each in interface.parameters[:1]] == ["cls"]
    parameters = declared_set(interface, wrt, location, skip=int(is_initializer or takes_class))
    if not is_initializer:
        require_differentiable_result(interface, location)
    class_names = (site.names_in_class() if site.in_class_body else None) if interface.is_method else set()
    declaration = Declaration(
        function, parameters, read_requirements(where, [interface], class_names, location), location
    )
    with registry.lock:
        registry.declarations[key_of(function)] = (declaration, *_declarations_of(function))
        registry.version += 1


def _declarations_of(function: Any) -> tuple[Declaration, ...]:
    return registry.declarations.get(key_of(function.__func__ if inspect.ismethod(function) else function), ())


def _initializer_or_itself(function: Any) -> tuple[Any, int]:
    """The function that holds the declarations, and how many of its parameters a call does not supply."""
    return (inspect.getattr_static(function, "__init__"), 1) if isinstance(function, type) else (function, 0)


def declared_sets(function: Any) -> list[tuple[int, ...] | None]:
    """The positions of each declaration, or None where the values decide. Those of a class do not count `self`."""
    function, hidden = _initializer_or_itself(function)
    return [each.wrt and tuple(position - hidden for position in each.wrt) for each in _declarations_of(function)]


def widest_declared(function: Any, positions: Sequence[int], count: int) -> list[int] | None:
    """The most of these positions that one declaration permits, in a call with `count` values. None if it has none."""
    function, hidden = _initializer_or_itself(function)
    permitted = (
        [position for position in positions if each.parameters.permits(position + hidden, count + hidden)]
        for each in _declarations_of(function)
    )
    return max(permitted, key=len, default=None)


def declarations_in(module: ModuleType) -> list[Declaration]:
    """The declarations that a module's file has made, in the order of their lines."""
    filename = getattr(module, "__file__", None)
    found = [
        each for group in registry.declarations.copy().values() for each in group if each.location.filename == filename
    ]
    return sorted(found, key=lambda declaration: declaration.location.line)


def check_declared(
    function: Any, examples: Sequence[object], positions: Sequence[int], location: Location | None
) -> None:
    """Refuse to differentiate a declared function with respect to `positions`, unless a declaration permits that."""
    function, hidden = _initializer_or_itself(function)
    declarations = _declarations_of(function)
    if not declarations or not positions:
        return
    examples = [None] * hidden + list(examples)
    wanted = tuple(position + hidden if position >= 0 else position for position in positions)
    interface = declarations[0].parameters.interface
    covering = [each for each in declarations if all(each.parameters.permits(p, len(examples)) for p in wanted)]
    if not covering:
        declared = ", or to ".join(interface.spell_positions(each.parameters.possible) for each in declarations)
        raise DifferentiationError(
            "undeclared-parameter",
            f"cannot differentiate `{interface.name}` with respect to {interface.spell_positions(wanted)}: "
            f"it is declared differentiable only with respect to {declared}",
            location or declarations[0].location,
            "add a @tg.differentiable(wrt=...) for that set, or pass the others through tg.without_derivative",
        )
    reasons = [unmet_requirement(each.requirements, [interface], examples) for each in covering]
    if all(reasons):
        message = f"cannot differentiate `{interface.name}`: its `where` requires {reasons[0]}"
        fix = f"pass values that meet the requirement, or change the declaration at {covering[0].location}"
        raise DifferentiationError("unmet-requirement", message, location or covering[0].location, fix)


def resolve_wrt(function: Any, signature: Signature, wrt: Wrt, bound: int, location: Location | None) -> Selection:
    """The meaning of an operator's `wrt`. For a bound method, `signature` includes `self` and `bound` is 1."""
    if wrt is ALL:
        return Selection(None, bare=False)
    interface = interface_of(function, signature)
    assert interface is not None
    interface = replace(interface, name=interface.name if function else "f", is_method=interface.is_method or bound > 0)
    if wrt is None:
        return Selection((_default_position(function, interface, bound, location),), bare=True)
    return Selection(named_positions(interface, wrt, location), bare=not isinstance(wrt, tuple | list | range))


def _default_position(function: Any, interface: Interface, bound: int, location: Location | None) -> int:
    function, hidden = _initializer_or_itself(function)
    permitted = [position - hidden for each in _declarations_of(function) for position in each.parameters.possible]
    if permitted:
        return min(permitted, key=lambda position: (position < bound, position < 0, position))
    if interface.at(bound) is None and not bound:
        message = f"{interface} has no parameter to differentiate with respect to"
        raise DifferentiationError("nothing-to-differentiate", message, location, "make the variable a parameter")
    return bound if interface.at(bound) else 0
