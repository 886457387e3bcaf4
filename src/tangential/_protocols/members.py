"""Protocol members that give way to a user's field of the same name."""

import dataclasses
import sys
import traceback
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .hints import own_annotations

T = TypeVar("T")


class InstanceProperty(Generic[T]):
    """A read-only `property` that an instance attribute overrides."""

    def __init__(self, fget: Callable[[Any], T]) -> None:
        self.fget = fget
        self.__doc__ = fget.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return self if instance is None else self.fget(instance)  # type: ignore[return-value]


class ClassProperty:
    """An attribute computed from the class, as `fget(cls)`, that an instance attribute overrides."""

    def __init__(self, fget: Callable[[type], Any]) -> None:
        self.fget = fget

    def __get__(self, instance: Any, owner: type) -> Any:
        return self.fget(owner)


class ProtocolBase:
    """The base of every protocol."""

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # `@dataclass` would take an inherited member for the default of a field of that name. It reads this
        # marker instead, and then deletes it.
        for name in {*own_annotations(cls), *_coming_fields()} - {"TangentVector"}:
            owner = next((base for base in cls.__mro__ if name in vars(base)), cls)
            if owner is not cls and is_protocol(owner):
                setattr(cls, name, dataclasses.field())


def _coming_fields() -> list[str]:
    """From Python 3.14, `make_dataclass` annotates its class only after it has made it."""
    if sys.version_info < (3, 14):
        return []
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    maker = next((frame for frame in frames if frame.f_code is dataclasses.make_dataclass.__code__), None)
    return list(maker.f_locals.get("annotations", ())) if maker else []


def is_protocol(cls: type) -> bool:
    return cls.__module__.startswith(f"{__package__}.")


class AnyDifferentiable(ProtocolBase):
    """The base of `Differentiable`. This and those below let a walk test for a class that is itself built on walks."""

    __slots__ = ()


class AnyTangent:
    __slots__ = ()


class AnyStructTangent:
    __slots__ = ()


class AnyFill:
    __slots__ = ()
