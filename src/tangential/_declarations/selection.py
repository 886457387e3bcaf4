"""What `wrt` selects."""

import difflib
import enum
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Final, NamedTuple, TypeAlias

from tangential._diagnostics import DifferentiationError, Location

from .annotations import is_differentiable, spell, value_is_differentiable
from .interfaces import VARIADIC, Interface


class All(enum.Enum):
    """The type of `ALL`, which stands for every parameter that can be differentiated."""

    ALL = "ALL"

    def __repr__(self) -> str:
        return "tangential.ALL"


ALL: Final = All.ALL

Wrt: TypeAlias = str | int | Sequence[str | int] | All | None


class Selection(NamedTuple):
    positions: tuple[int, ...] | None
    """None for `ALL`. A keyword-only parameter that follows `*args` is counted from the end, so it is negative."""
    bare: bool


def named_positions(interface: Interface, wrt: Any, location: Location | None) -> tuple[int, ...]:
    """The positions of the names and numbers in `wrt`, in the order given."""
    items = wrt if isinstance(wrt, tuple | list | range) else (wrt,)
    if not items:
        raise DifferentiationError(
            "nothing-to-differentiate", "`wrt` is empty", location, "name at least one parameter, or leave `wrt` out"
        )
    positions: list[int] = []
    for item in items:
        position = _position(interface, item, location)
        if position in positions:
            message = f"`wrt` repeats {interface.spell_positions((position,))}"
            raise DifferentiationError("repeated-parameter", message, location, "name each parameter once")
        positions.append(position)
    return tuple(positions)


def _position(interface: Interface, item: object, location: Location | None) -> int:
    names = [each.name for each in interface.parameters if each.kind not in VARIADIC]
    if isinstance(item, str):
        position = interface.position_of(item)
        if position is None:
            choices = difflib.get_close_matches(item, names, n=1) or names
            fix = f"write {' or '.join(f'`{name}`' for name in choices) or 'a position'} instead"
            message = f"`wrt` names `{item}`, which is not a parameter of {interface}"
            raise DifferentiationError("unknown-parameter", message, location, fix)
        if position == interface.variadic_position:
            message = f"`wrt` names `*{item}`, which stands for any number of arguments"
            raise DifferentiationError("invalid-wrt", message, location, "give their positions, or tg.ALL")
        return position
    if isinstance(item, bool) or not isinstance(item, numbers.Integral):
        message = f"`wrt` takes parameters' names and positions, and {item!r} is neither"
        raise DifferentiationError("invalid-wrt", message, location, "write a string, an int, or a tuple of them")
    if int(item) < 0 or interface.at(int(item)) is None:
        message = f"position {item} in `wrt` is out of range for {interface}"
        fix = "count from 0" + (", which is `self`" if interface.is_method else "") + ", or use the parameter's name"
        raise DifferentiationError("position-out-of-range", message, location, fix)
    return int(item)


@dataclass(frozen=True)
class ParameterSet:
    """The parameters that a declaration or a rule covers."""

    interface: Interface
    certain: tuple[int, ...]
    by_value: tuple[int, ...] = ()
    """These belong when their value is differentiable."""

    @property
    def fixed(self) -> tuple[int, ...] | None:
        return None if self.by_value else self.certain

    @property
    def possible(self) -> tuple[int, ...]:
        return tuple(sorted(self.certain + self.by_value, key=_signature_order))

    def positions(self, examples: Sequence[object]) -> tuple[int, ...]:
        if not self.by_value:
            return self.certain
        certain = {position % len(examples) for position in self.certain if position < len(examples)}
        return tuple(
            position
            for position, example in enumerate(examples)
            if position in certain or (self._may_hold(position, len(examples)) and value_is_differentiable(example))
        )

    def permits(self, position: int, count: int) -> bool:
        """Whether the position can belong, in a call with `count` values."""
        return position in self.certain or position - count in self.certain or self._may_hold(position, count)

    def _may_hold(self, position: int, count: int) -> bool:
        variadic = self.interface.variadic_position
        in_variadic = variadic is not None and variadic in self.by_value and position >= variadic
        return in_variadic or position in self.by_value or position - count in self.by_value


def _signature_order(position: int) -> tuple[bool, int]:
    return position < 0, position


def declared_set(interface: Interface, wrt: Wrt, location: Location, skip: int = 0) -> ParameterSet:
    """The checked meaning of a decorator's `wrt`. The first `skip` parameters have no value to differentiate."""
    if wrt is None or wrt is ALL:
        return _inferred_set(interface, location, skip)
    positions = named_positions(interface, wrt, location)
    ordered = tuple(sorted(positions, key=_signature_order))
    if positions != ordered:
        message = f"`wrt` lists its parameters in another order than {interface}"
        fix = f"list them in the signature's order: {interface.spell_positions(ordered)}"
        raise DifferentiationError("parameter-order", message, location, fix)
    for position in positions:
        hint, name = interface.hint_at(position), interface.spell_positions((position,))
        if 0 <= position < skip:
            message = f"{name} is not differentiable: `{interface.name}` makes its value and does not take one"
            raise DifferentiationError("non-differentiable-parameter", message, location, "leave it out of `wrt`")
        if is_differentiable(hint) is False:
            message = f"parameter {name} of `{interface.name}` is annotated {spell(hint)}, which is not differentiable"
            fix = "leave it out of `wrt`, or give it a differentiable type such as float"
            raise DifferentiationError("non-differentiable-parameter", message, location, fix)
    return ParameterSet(interface, positions)


def _inferred_set(interface: Interface, location: Location, skip: int) -> ParameterSet:
    certain: list[int] = []
    by_value: list[int] = []
    for parameter in interface.parameters[skip:]:
        position, answer = interface.position_of(parameter.name), is_differentiable(parameter.annotation)
        if position is None or parameter.kind is Parameter.VAR_KEYWORD or answer is False:
            continue
        (certain if answer and parameter.kind not in VARIADIC else by_value).append(position)
    if not certain and not by_value:
        message = f"cannot infer `wrt`: no parameter of {interface} is differentiable"
        fix = "give a parameter a differentiable type such as float, or remove the decorator"
        raise DifferentiationError("nothing-to-differentiate", message, location, fix)
    return ParameterSet(interface, tuple(certain), tuple(by_value))


def require_differentiable_result(interface: Interface, location: Location) -> None:
    if is_differentiable(interface.result) is False:
        message = (
            f"the result of `{interface.name}` is annotated {spell(interface.result)}, which is not differentiable"
        )
        fix = "return a differentiable type such as float, or remove the decorator"
        raise DifferentiationError("non-differentiable-result", message, location, fix)
