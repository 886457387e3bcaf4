"""`where` clauses: reading them, and testing them against the values of a call."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from tangential._diagnostics import DifferentiationError, Location
from tangential._protocols import Tensor, conforms, is_struct, stored_fields
from tangential._protocols.hints import alternatives, class_of, element_hint, item_hints, unwrap
from tangential._protocols.structs import declared_fields

from .annotations import parameter_annotations, spell, type_variables
from .interfaces import Interface

Where: TypeAlias = Mapping[Any, type | tuple[type, ...]] | None
Binding: TypeAlias = tuple[Any, Any]
"""A type variable, and a type that it stands for."""


class Requirement(NamedTuple):
    variable: Any
    """A TypeVar, `Self`, or a name, since a decorator cannot see the variables of `def f[S]`."""
    protocol: type

    def is_about(self, variable: Any) -> bool:
        return variable is self.variable or spell(variable) == self.variable

    def __str__(self) -> str:
        return f"{spell(self.variable)}: {spell(self.protocol)}"


def read_requirements(
    where: Where, interfaces: Sequence[Interface], class_names: set[str] | None, location: Location
) -> tuple[Requirement, ...]:
    """`class_names` are the type variables that `self` brings, or None if they are unknown."""
    usage = "write where={S: tg.FloatingPoint}, with a TypeVar and a protocol or a tuple of protocols"
    if where is not None and not isinstance(where, Mapping):
        raise DifferentiationError("invalid-requirement", f"`where` is {where!r}, not a dict", location, usage)
    hints = [hint for each in interfaces for hint in (*(p.annotation for p in each.parameters), each.result)]
    used: list[Any] = [*type_variables(hints), *([Self] if interfaces[0].is_method else [])]
    requirements = []
    for variable, wanted in (where or {}).items():
        protocols = wanted if isinstance(wanted, tuple | list) else (wanted,)
        if not protocols or not all(isinstance(protocol, type) for protocol in protocols):
            message = f"`where` requires {wanted!r} of {spell(variable)}, and that is not a protocol"
            raise DifferentiationError("invalid-requirement", message, location, usage)
        requirements += [Requirement(variable, protocol) for protocol in protocols]
        through_self = isinstance(variable, TypeVar | str) and (class_names is None or spell(variable) in class_names)
        if not through_self and not any(map(requirements[-1].is_about, used)):
            message = f"`where` constrains {spell(variable)}, which is not a type variable that {interfaces[0]} uses"
            fix = "annotate a parameter with it, or remove it from `where`"
            raise DifferentiationError("unused-requirement", message, location, fix)
    return tuple(requirements)


def variables_of_class(cls: type) -> set[str]:
    inherited = [variable for base in cls.__mro__ for variable in getattr(base, "__parameters__", ())]
    return set(map(spell, [*inherited, *type_variables(list(_field_hints(cls).values()))]))


def unmet_requirement(
    requirements: Sequence[Requirement], interfaces: Sequence[Interface], examples: Sequence[object]
) -> str | None:
    """Why the first requirement that these values do not meet is unmet, or None if they meet all."""
    if not requirements:
        return None
    bindings = [binding for interface in interfaces for binding in _call_bindings(interface, examples)]
    for requirement in requirements:
        types = [found for variable, found in bindings if requirement.is_about(variable)]
        # A Python int beside a float is weak: it takes the float's type.
        if any(isinstance(found, type) and issubclass(found, float | np.floating) for found in types):
            types = [found for found in types if found is not int]
        for found in types:
            if not conforms(found, requirement.protocol):
                name, protocol = spell(requirement.variable), spell(requirement.protocol)
                return f"`{requirement}`, but {name} is {spell(found)} here, which is not {protocol}"
    return None


def _call_bindings(interface: Interface, examples: Sequence[object]) -> Iterator[Binding]:
    for position, example in enumerate(examples):
        yield from _bindings(interface.hint_at(position), example)
    if interface.is_method and examples:
        yield Self, type(examples[0])
        yield from _class_bindings(examples[0])


def _bindings(hint: Any, value: Any) -> Iterator[Binding]:
    hint = unwrap(hint)
    if next(type_variables(hint), None) is None:
        return
    cls = class_of(hint)
    if isinstance(hint, TypeVar):
        yield hint, _type_of(value)
    elif (members := alternatives(hint)) is not None:
        fitting = [member for member in members if isinstance(value, class_of(unwrap(member)) or ())]
        for member in [] if value is None else (fitting or members)[:1]:
            yield from _bindings(member, value)
    elif cls is not None and issubclass(cls, np.ndarray):
        if isinstance(element_hint(hint), TypeVar):
            yield element_hint(hint), value.dtype.type if isinstance(value, np.ndarray) else type(value)
    elif (items := item_hints(hint)) is not None:
        if isinstance(value, list | tuple | dict | np.ndarray):
            for index, item in enumerate(value.values() if isinstance(value, dict) else value):
                yield from _bindings(items[min(index, len(items) - 1)], item)
    elif cls is not None:
        arguments = dict(zip(getattr(cls, "__parameters__", ()), get_args(hint)))
        for variable, found in _class_bindings(value):
            yield from _type_bindings(arguments.get(variable), found)


def _type_bindings(hint: Any, found: Any) -> Iterator[Binding]:
    if isinstance(hint, TypeVar):
        yield hint, found
    elif get_origin(hint) is get_origin(found):
        for part, found_part in zip(get_args(hint), get_args(found)):
            yield from _type_bindings(part, found_part)


def _class_bindings(instance: Any) -> list[Binding]:
    """What the type variables of an instance's class and of its bases stand for, judged by its fields."""
    cls: type = type(instance)
    if not is_struct(cls):
        return []
    hints = _field_hints(cls)
    bindings = [pair for name, value in stored_fields(instance).items() for pair in _bindings(hints.get(name), value)]
    # `class Child(Base[T])` gives the base's variable another name, and `class Child(Base[int])` gives it a type.
    aliases = [alias for owner in cls.__mro__ for alias in vars(owner).get("__orig_bases__", ())]
    links = [
        pair for alias in aliases for pair in zip(getattr(get_origin(alias), "__parameters__", ()), get_args(alias))
    ]
    for base_variable, argument in reversed(links):
        inherited = [found for variable, found in bindings if variable is base_variable]
        bindings += [pair for found in inherited for pair in _type_bindings(argument, found)]
    for base_variable, argument in links:
        if isinstance(argument, TypeVar):
            bindings += [(base_variable, found) for variable, found in bindings if variable is argument]
        elif argument is not Any and not any(variable is base_variable for variable, _ in bindings):
            bindings.append((base_variable, argument))
    return bindings


def _field_hints(cls: type) -> dict[str, Any]:
    # A plain class usually annotates only the parameters of `__init__` that it stores.
    return parameter_annotations(cls) | declared_fields(cls)


def _type_of(value: Any) -> Any:
    generic: Any = Tensor if isinstance(value, np.ndarray) else type(value)
    if isinstance(value, np.ndarray):
        return generic[value.dtype.type]
    if generic is tuple:
        return generic[tuple(map(_type_of, value))]
    if generic is list and value:
        return generic[_type_of(value[0])]
    if generic is dict and value:
        return generic[Any, _type_of(next(iter(value.values())))]
    return generic
