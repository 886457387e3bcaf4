"""The parameters and result of a function, as the checks see them and as messages print them."""

import inspect
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from typing import Any

from .annotations import parameter_annotations, result_annotation, spell

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Interface:
    name: str
    parameters: tuple[Parameter, ...]
    """Their annotations are evaluated, and `Any` where there is none."""
    result: Any = Any
    is_method: bool = False
    aliases: Mapping[str, int] = field(default_factory=dict)
    """Other names that `wrt` may use."""

    @property
    def variadic_position(self) -> int | None:
        """Where `*args` starts. Its items take the positions from there on."""
        return next((i for i, each in enumerate(self.parameters) if each.kind is Parameter.VAR_POSITIONAL), None)

    def at(self, position: int) -> Parameter | None:
        """The parameter that takes the value at a position. A negative one is a keyword that follows `*args`."""
        named = [each for each in self.parameters if each.kind is not Parameter.VAR_KEYWORD]
        if self.variadic_position is not None:
            position = min(position, self.variadic_position)
        return named[position] if position < len(named) else None

    def position_of(self, name: str) -> int | None:
        named = [each.name for each in self.parameters if each.kind is not Parameter.VAR_KEYWORD]
        if name not in named:
            return 0 if name == "self" and self.is_method else self.aliases.get(name)
        position, variadic = named.index(name), self.variadic_position
        return position - len(named) if variadic is not None and position > variadic else position

    def hint_at(self, position: int) -> Any:
        parameter = self.at(position)
        return parameter.annotation if parameter else Any

    def spell_positions(self, positions: tuple[int, ...]) -> str:
        names = []
        for position in positions:
            parameter = self.at(position)
            names.append(
                f"`{parameter.name}`" if parameter and parameter.kind not in VARIADIC else f"argument {position}"
            )
        return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)

    def __str__(self) -> str:
        parts: list[str] = []
        for each in self.parameters:
            if each.kind is Parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
                parts.append("*")
            stars = "*" * (VARIADIC.index(each.kind) + 1) if each.kind in VARIADIC else ""
            parts.append(stars + each.name + ("" if each.annotation is Any else f": {spell(each.annotation)}"))
        return f"{self.name}({', '.join(parts)})" + ("" if self.result is Any else f" -> {spell(self.result)}")


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None) or type(function).__name__
    return str(name).rpartition("<locals>.")[2]


def interface_of(function: Any, signature: Signature | None = None) -> Interface | None:
    """None for a function that does not tell its parameters."""
    try:
        signature = inspect.signature(function) if signature is None else signature
    except (TypeError, ValueError):
        return None
    hints = parameter_annotations(function)
    parameters = tuple(each.replace(annotation=hints.get(name, Any)) for name, each in signature.parameters.items())
    is_method = next(iter(signature.parameters), None) == "self"
    return Interface(name_of(function), parameters, result_annotation(function), is_method)


def place_of_default(function: Any, name: str) -> int | str | None:
    """Its index in `__defaults__`, or its key in `__kwdefaults__`. Either may be assigned after a declaration."""
    if not isinstance(function, types.FunctionType):
        return None
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    if name in positional:
        index = positional.index(name) - len(positional)
        return index if -index <= len(function.__defaults__ or ()) else None
    return name if name in (function.__kwdefaults__ or ()) else None
