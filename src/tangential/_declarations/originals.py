"""What `of=` refers to: the object that a call reaches, and its parameters."""

import ctypes
import functools
import inspect
import types
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any, get_origin

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._protocols import InstanceProperty
from tangential._protocols.structs import declared_fields

from .interfaces import Interface, interface_of, name_of
from .sites import Site

_C_FLOATS = {"d": float, "f": float, "g": float}
_C_TYPES = _C_FLOATS | dict.fromkeys("bBhHiIlLqQ", int) | {"?": bool}


@dataclass(frozen=True)
class Original:
    target: Any
    name: str
    interface: Interface | None
    """None if it does not tell its parameters."""
    owner: type | None = None
    """The class of a method, if it exists yet."""
    inherited: bool = False
    """Whether `of=` reached the method through a subclass, to which the rule is then limited."""
    takes_class: bool = False

    @property
    def is_foreign(self) -> bool:
        """A rule for library code may leave out optional parameters, which are many and change between releases."""
        package = str(getattr(self.target, "__module__", "")).partition(".")[0]
        return package in ("numpy", "scipy") or not (inspect.isfunction(self.target) or isinstance(self.target, type))


def plain_function(member: Any) -> Any:
    """The function inside a property, a static method or a class method."""
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, property | InstanceProperty):
        return member.fget
    return member.func if isinstance(member, functools.cached_property) else member


def find_original(of: Any, site: Site) -> Original:
    owner, attribute = site.written_owner(of) or (None, "")
    takes_class = isinstance(of, classmethod) or (inspect.ismethod(of) and isinstance(of.__self__, type))
    target = of.__func__ if takes_class else plain_function(get_origin(of) or of)
    _require_function(target, owner, attribute, site)
    if owner is None and inspect.isfunction(target) and not site.in_class_body:
        owner, attribute = _defining_class(target, site), target.__name__
    if attribute == "__init__" and owner is not None:
        return Original(owner, name_of(owner), interface_of(owner))
    if getattr(target, "__name__", None) == "__init__":
        message = "an initializer's rule is registered for its class\n  expected: of=TheClass\n  found:    of=__init__"
        fix = "define the rule after the class, with the parameters of `__init__` less `self`"
        raise DifferentiationError("invalid-original", message, site.location, fix)
    interface = _foreign_interface(target) or interface_of(target)
    if interface is not None and owner is not None and not takes_class:
        member = inspect.getattr_static(owner, attribute, None)
        is_method = inspect.isfunction(target) and not isinstance(member, staticmethod)
        interface = replace(interface, is_method=is_method or (interface.is_method and not inspect.isfunction(target)))
    inherited = owner is not None and attribute not in vars(owner) and interface is not None and interface.is_method
    return Original(target, name_of(target), interface, owner, inherited, takes_class)


def _require_function(target: Any, owner: type | None, attribute: str, site: Site) -> None:
    is_slot = isinstance(target, types.MemberDescriptorType) or type(target).__name__ == "_tuplegetter"
    if is_slot or (owner is not None and attribute in declared_fields(owner) and not callable(target)):
        found = f"{name_of(owner)}.{attribute}" if owner else name_of(target)
        problem = f"`{found}` is a stored field, and reading a field needs no rule"
        fix = "make it a property, and register the rule for that"
    elif not callable(target):
        found, problem = repr(target), f"the original is not callable: it is of type {type(target).__name__}"
        fix = "pass the function itself as `of`, not its name or its result"
    else:
        return
    message = f"{problem}\n  expected: of=<a function, method, class or property>\n  found:    of={found}"
    raise DifferentiationError("invalid-original", message, site.location, fix)


def _defining_class(function: Any, site: Site) -> type | None:
    first, *path = name_of(function).split(".")
    owner = (function.__globals__ | site.local_names).get(first)
    for name in path[:-1]:
        owner = inspect.getattr_static(owner, name, None)
    defines = path and isinstance(owner, type) and plain_function(vars(owner).get(path[-1])) is function
    return owner if defines else None


def _foreign_interface(target: Any) -> Interface | None:
    hints: list[Any]
    result: Any
    if isinstance(target, np.ufunc):
        hints, result = [Any] * target.nin, Any
    elif isinstance(target, ctypes._CFuncPtr) and target.argtypes is not None:  # type: ignore[attr-defined]
        hints = [_C_TYPES.get(getattr(each, "_type_", ""), Any) for each in target.argtypes]
        result = _C_FLOATS.get(getattr(target.restype, "_type_", ""), Any)
    else:
        return None
    names = ["x"] if len(hints) == 1 else [f"x{number + 1}" for number in range(len(hints))]
    parameters = (Parameter(name, Parameter.POSITIONAL_ONLY, annotation=hint) for name, hint in zip(names, hints))
    return Interface(name_of(target), tuple(parameters), result)
