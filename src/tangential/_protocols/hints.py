"""The annotations that users write, and reading them back from a class."""

import inspect
import re
import sys
import types
import typing
from abc import ABC
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Final, TypeAlias, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from .lifetimes import per_class

T = TypeVar("T")

_NO_DERIVATIVE = "tangential.NoDerivative"

NoDerivative: TypeAlias = Annotated[T, _NO_DERIVATIVE]
Tensor = NDArray
Vector: TypeAlias = np.ndarray[tuple[int], np.dtype[np.float64]]
Matrix: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.float64]]


class FloatingPoint(ABC):  # noqa: B024 (members are registered, not derived)
    """The protocol of `float` and NumPy's floats."""


FloatingPoint.register(float)
FloatingPoint.register(np.floating)


def own_annotations(cls: type) -> dict[str, Any]:
    """The unevaluated annotations in the body of `cls`, less its class variables."""
    if sys.version_info >= (3, 14):
        import annotationlib

        written = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    else:
        written = inspect.get_annotations(cls)
    return {name: hint for name, hint in written.items() if not _is_class_variable(hint)}


@per_class
def class_annotations(cls: type) -> dict[str, Any]:
    """The evaluated annotations of the instance attributes of `cls`, base classes first."""
    owners = reversed(cls.__mro__)
    return {name: _evaluate(hint, owner) for owner in owners for name, hint in own_annotations(owner).items()}


def _is_class_variable(hint: Any) -> bool:
    return hint is ClassVar or get_origin(hint) is ClassVar or _is_spelled(hint, "ClassVar")


def _is_spelled(hint: Any, name: str) -> bool:
    text = getattr(hint, "__forward_arg__", hint)
    return isinstance(text, str) and re.match(rf"['\"]?(\w+\.)*{name}\b", text) is not None


def _evaluate(hint: Any, owner: type) -> Any:
    """One annotation at a time, so that a name known only to a function or a type checker spoils no other."""
    names: dict[str, Any] = {name: member for name, member in vars(owner).copy().items() if isinstance(member, type)}
    names |= {parameter.__name__: parameter for parameter in vars(owner).get("__type_params__", ())}
    names[owner.__name__] = owner
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    holder = type("Holder", (), {"__annotations__": {"hint": hint}})
    try:
        return typing.get_type_hints(holder, module, names, include_extras=True)["hint"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        if not isinstance(hint, str | typing.ForwardRef):
            return hint
        if _is_spelled(hint, "NoDerivative"):
            return Annotated[Any, _NO_DERIVATIVE]
        return typing.Callable if _is_spelled(hint, "Callable") else Any


def is_marked(hint: Any) -> bool:
    """Whether `hint` is `NoDerivative[...]`."""
    while True:
        if get_origin(hint) is Annotated and any(note is _NO_DERIVATIVE for note in hint.__metadata__):
            return True
        inner = _unwrap_once(hint)
        if inner is hint:
            return False
        hint = inner


def unwrap(hint: Any) -> Any:
    """`hint` without `Annotated`, `Final`, `NewType` and `type` aliases. What is left unresolved is `Any`."""
    while (inner := _unwrap_once(hint)) is not hint:
        hint = inner
    return hint


def _unwrap_once(hint: Any) -> Any:
    origin = get_origin(hint)
    if hint is None:
        return types.NoneType
    if hint is Tensor:
        return np.ndarray
    if hint is Final or isinstance(hint, str | typing.ForwardRef):
        return Any
    if origin is Annotated or origin is Final:
        return get_args(hint)[0]
    if isinstance(hint, typing.NewType):
        return hint.__supertype__
    if type(hint).__name__ == "TypeAliasType":
        return hint.__value__
    if origin is not None and type(origin).__name__ == "TypeAliasType":
        return origin.__value__[get_args(hint)]
    return hint


def class_of(hint: Any) -> type | None:
    """The class that an unwrapped annotation names, `list` for `list[float]`; None if it names no one class."""
    cls = get_origin(hint) or hint
    return cls if isinstance(cls, type) and cls not in (Any, object, types.UnionType, typing.Union) else None


def alternatives(hint: Any) -> tuple[Any, ...] | None:
    """The members of a union other than `None`, or None if `hint` is no union."""
    if get_origin(hint) not in (typing.Union, types.UnionType):
        return None
    return tuple(member for member in get_args(hint) if member is not types.NoneType)


def item_hints(hint: Any) -> tuple[Any, ...] | None:
    """The annotations of the items of a list, tuple or dict, or None if `hint` describes none of them."""
    cls = class_of(hint)
    if cls is None or hasattr(cls, "_fields"):
        return None
    abstract = cls.__module__ == "collections.abc" and (cls is Iterable or issubclass(cls, Collection))
    if not abstract and not issubclass(cls, list | tuple | dict):
        return None
    arguments = tuple(argument for argument in get_args(hint) if argument is not Ellipsis)
    return (arguments[1:] if issubclass(cls, Mapping) else arguments) or (Any,)


def element_hint(hint: Any) -> Any:
    """The scalar type in an array's annotation, `Any` where it gives none."""
    arguments = get_args(hint)
    return unwrap(get_args(arguments[1])[0]) if len(arguments) == 2 and get_args(arguments[1]) else Any


def describe(hint: Any) -> str:
    return hint.__qualname__.rpartition("<locals>.")[2] if isinstance(hint, type) else str(hint)
