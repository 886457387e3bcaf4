"""The shapeless `zero` and `one`, and whatever the algebra makes of them."""

from typing import Any, NoReturn

import numpy as np

from .algebra import SCALARS, Algebra
from .derive import tangent_type
from .fields import declared_roles, why_absent
from .hints import alternatives, class_of, describe, item_hints, unwrap
from .members import AnyFill
from .structs import declared_fields, is_closed, is_struct
from .tangents import StructTangent, Tangent


class Fill(Tangent, AnyFill):
    """A tangent whose every element is `value`, of whatever shape it meets. `__annotation__` is its type, if known."""

    __slots__ = ("__annotation__", "value")

    def __init__(self, value: Any, annotation: Any = Any) -> None:
        self.value = value
        self.__annotation__ = annotation

    # Not `__getattr__`, since a field wins over a protocol member of the same name.
    def __getattribute__(self, name: str) -> Any:
        if name != "value" and not name.startswith("__"):
            fields = _fields(self.__annotation__)
            if name in fields:
                return _part(self.value, fields[name])
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        cls = class_of(self.__annotation__)
        if cls is None or not issubclass(cls, StructTangent) or name.startswith("__"):
            raise AttributeError(f"{self!r} has no shape, and no `{name}`; `zero_tangent_vector(x)` has the shape of x")
        if is_closed(cls.__primal__) or name in declared_fields(cls.__primal__):
            raise AttributeError(f"{describe(cls)} has no field `{name}`: {why_absent(cls.__primal__, name)}")
        return Fill(self.value)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self
        items = item_hints(self.__annotation__) or (Any,)
        return _part(self.value, items[index] if len(items) > 1 else items[0])

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no length; `zero_tangent_vector(x)` has the shape of x")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if options.keys() == {"out"} and isinstance(options["out"][0], np.ndarray) and ufunc.signature is None:
            # `array += fill`, as a manifold's own `move` may write.
            inputs = tuple(x.value if isinstance(x, Fill) else x for x in inputs)
            return ufunc(*inputs, **options) if method == "__call__" else NotImplemented
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, SCALARS):
            return bool(np.all(self.value == other))
        return super().__eq__(other)

    def __float__(self) -> float:
        return float(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fill, (self.value, self.__annotation__)

    def __repr__(self) -> str:
        cls = class_of(self.__annotation__)
        name = describe(cls) if cls is not None and issubclass(cls, Algebra) else "TangentVector"
        if self.value == 0:
            return f"{name}.zero"
        return f"{name}.one" if self.value == 1 else f"({name}.zero + {self.value!r})"


def _fields(hint: Any) -> dict[str, Any]:
    cls = class_of(hint)
    if cls is None or not is_struct(cls):
        return {}
    if not issubclass(cls, StructTangent):
        return declared_fields(cls)
    roles = declared_roles(cls.__primal__)
    return {name: field for name, field in declared_fields(cls.__primal__).items() if roles[name]}


def _part(value: float, hint: Any) -> Any:
    """The part of a fill that belongs to a field or item with this annotation."""
    members = alternatives(unwrap(hint)) or (hint,)
    hint = unwrap(members[0]) if len(members) == 1 else Any
    cls = class_of(hint)
    if cls is not None and is_struct(cls) and not issubclass(cls, Algebra):
        hint = tangent_type(cls)
    return value if isinstance(hint, type) and issubclass(hint, float | int | np.number) else Fill(value, hint)
