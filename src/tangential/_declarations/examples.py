"""Stand-in values made from annotations, for checking a function that nobody has called."""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from tangential._protocols import StructTangent, is_struct, new_struct, zero_tangent_vector
from tangential._protocols.hints import alternatives, class_of, element_hint, item_hints, unwrap
from tangential._protocols.structs import declared_fields, is_closed

from .annotations import parameter_annotations, rank_of, spell
from .sites import definition_of

# Long enough that the compiler does not specialize on the extent.
_EXTENT = 16
_GUESS = object()  # its key among the bindings of type variables


def example_from_annotation(annotation: Any, guess: int = 0) -> Any:
    """A value of this type, with meaningless numbers. Raises LookupError if the annotation does not decide the type.

    An array whose annotation has no rank is a vector, and a TypeVar for its elements is float64. With a
    `guess`, arrays of no stated rank have that one, and what is left open is a float, a float array or a function.
    """
    return _example(annotation, {_GUESS: guess}, ())


def _first(value: Any, /, *others: Any, **keywords: Any) -> Any:
    return value


def _example(hint: Any, bound: Mapping[Any, Any], enclosing: tuple[Any, ...]) -> Any:
    hint = _substituted(hint, bound)
    if hint in enclosing:
        raise _undecided(hint)
    enclosing = (*enclosing, hint)
    if get_origin(hint) is Literal:
        return get_args(hint)[0]
    if (members := alternatives(hint)) is not None:
        if unwrap(members[0]) in enclosing and type(None) in get_args(hint):
            return None
        return _example(members[0], bound, enclosing)
    cls, guess = class_of(hint), bound[_GUESS]
    if cls is None and guess:
        return 1.0 if guess == 1 else np.ones(_EXTENT)
    if cls is None:
        raise _undecided(hint)
    if cls is Callable and guess:  # type: ignore[comparison-overlap]
        return _first
    if cls is type(None):
        return None
    if cls in (float, complex, int, bool, str) or issubclass(cls, np.generic):
        return _scalar_type(cls)(1)
    if issubclass(cls, np.ndarray):
        element = _substituted(element_hint(hint), bound)
        element = np.float64 if isinstance(element, TypeVar) else class_of(element)
        if element is None and not guess:
            raise _undecided(hint)
        return np.ones((_EXTENT,) * (rank_of(hint) or guess or 1), _scalar_type(element or float))
    if (items := item_hints(hint)) is not None and not issubclass(cls, Mapping):
        if issubclass(cls, tuple) and Ellipsis not in get_args(hint):
            return tuple(_example(item, bound, enclosing) for item in items)
        return (tuple if issubclass(cls, tuple) else list)(_example(items[0], bound, enclosing) for _ in range(2))
    if issubclass(cls, StructTangent):
        return zero_tangent_vector(_example(cls.__primal__, bound, enclosing))
    if is_struct(cls):
        arguments = (_substituted(argument, bound) for argument in get_args(hint))
        return _struct_example(
            cls, {_GUESS: guess, **dict(zip(getattr(cls, "__parameters__", ()), arguments))}, enclosing
        )
    raise _undecided(hint)


def _struct_example(cls: type, bound: Mapping[Any, Any], enclosing: tuple[Any, ...]) -> Any:
    hints = declared_fields(cls)
    if bound[_GUESS] and not is_closed(cls):
        hints = _assigned_fields(cls) | dict(hints)
    # Only running its `__init__` could tell what else a plain class stores.
    if not is_closed(cls) and not hints and (parameter_annotations(cls) or "__init__" in vars(cls)):
        raise _undecided(cls)
    fields = {}
    for name, hint in hints.items():
        try:
            fields[name] = _example(hint, bound, enclosing)
        except LookupError:
            field = getattr(cls, "__dataclass_fields__", {}).get(name)
            if field is None or field.default is dataclasses.MISSING:
                raise
            fields[name] = field.default
    return new_struct(cls, fields)


def _assigned_fields(cls: type) -> dict[str, Any]:
    """What `__init__` assigns, with the annotation of each parameter that it stores as it is."""
    definition, hints = definition_of(inspect.getattr_static(cls, "__init__")), parameter_annotations(cls)
    fields = {}
    for node in ast.walk(definition) if definition else ():
        if isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self":
                    fields[target.attr] = hints.get(getattr(node.value, "id", ""), Any)
    return fields


def _substituted(hint: Any, bound: Mapping[Any, Any]) -> Any:
    hint = unwrap(hint)
    if not isinstance(hint, TypeVar):
        return hint
    return unwrap(bound.get(hint) or next(iter(hint.__constraints__), None) or hint.__bound__ or hint)


def _scalar_type(cls: type) -> type:
    if cls in (np.generic, np.number, np.inexact, np.floating) or cls.__name__ == "FloatingPoint":
        return np.float64
    return {np.integer: np.int64, np.signedinteger: np.int64, np.complexfloating: np.complex128}.get(cls, cls)


def _undecided(hint: Any) -> LookupError:
    return LookupError(f"the annotation {spell(hint)} does not decide the type of a value")
