"""The tangents of structs and containers."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from .algebra import ElementaryFunctions, PointwiseMultiplicative, VectorProtocol
from .derive import derived_tangent_type
from .differentiable import Differentiable
from .fields import declared_roles, tangent_fields, why_absent
from .graph import items_of
from .hints import describe
from .leafwise import container_tangent
from .members import AnyStructTangent, AnyTangent
from .structs import is_closed, is_struct


class Tangent(Differentiable, VectorProtocol, PointwiseMultiplicative, ElementaryFunctions, AnyTangent):
    """The base of the tangents that are derived: each has all four protocols, and is its own tangent type."""

    __slots__ = ()

    # These replace the concatenation and repetition that a list has in place.
    def __iadd__(self, other: Any) -> Self:
        return self + other

    def __imul__(self, other: Any) -> Self:
        return self * other


class ListTangent(Tangent, list[Any]):  # type: ignore[misc]
    """The tangent of a list."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        found = list.__getitem__(self, index)
        return ListTangent(found) if isinstance(index, slice) else found

    def copy(self) -> "ListTangent":
        return ListTangent(self)


class TupleTangent(Tangent, tuple[Any, ...]):  # type: ignore[misc]
    """The tangent of a tuple."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return TupleTangent(found) if isinstance(index, slice) else found


class DictTangent(Tangent, dict[Any, Any]):
    """The tangent of a dict."""

    __slots__ = ()

    def copy(self) -> "DictTangent":
        return DictTangent(self)


def as_tangent(x: Any) -> Any:
    """`x` with plain lists, tuples and dicts made into tangents, and ints into floats."""
    if isinstance(x, list | tuple | dict) and not is_struct(type(x)):
        return container_tangent(x, {key: as_tangent(item) for key, item in items_of(x).items()})
    return float(x) if isinstance(x, int | np.integer) else x


def field_order(cls: "type[StructTangent]", given: tuple[str, ...]) -> tuple[str, ...]:
    """The keywords given to build a tangent, in declaration order. Raises TypeError if they are not its fields."""
    primal = cls.__primal__
    allowed = tangent_fields(primal, given)
    for name in given:
        if name not in allowed:
            raise TypeError(f"{describe(cls)} has no field `{name}`: {why_absent(primal, name)}")
    declared = [name for name, role in declared_roles(primal).items() if role]
    missing = [name for name in declared if name not in allowed]
    if missing and is_closed(primal):
        raise TypeError(f"{describe(cls)} needs a value for {', '.join(f'`{name}`' for name in missing)}")
    return tuple(dict.fromkeys([name for name in declared if name in allowed] + list(given)))


class StructTangent(Tangent, AnyStructTangent):
    """The base of every derived `TangentVector`. Its whole state is `__dict__`: the fields, in declaration order."""

    __primal__: ClassVar[type]

    def __init__(self, /, **fields: Any) -> None:
        for name in field_order(type(self), tuple(fields)):
            setattr(self, name, as_tangent(fields[name]))

    def __getattr__(self, name: str) -> Any:
        cls = type(self)
        raise AttributeError(f"{describe(cls)} has no field `{name}`: {why_absent(cls.__primal__, name)}")

    # By way of the primal class, since cloudpickle would copy the tangent class of a class from a script.
    def __reduce__(self) -> tuple[Any, ...]:
        return _empty_tangent, (self.__primal__,), vars(self)

    def __repr__(self) -> str:
        return f"{describe(type(self))}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _empty_tangent(primal: type) -> Any:
    return object.__new__(derived_tangent_type(primal))


class NamedTupleTangent(StructTangent):
    """Indexed and unpacked like its named tuple, with None for each field that is left out."""

    def __iter__(self) -> Iterator[Any]:
        return map(vars(self).get, declared_roles(self.__primal__))

    def __len__(self) -> int:
        return len(declared_roles(self.__primal__))

    def __getitem__(self, index: Any) -> Any:
        return TupleTangent(self)[index]
