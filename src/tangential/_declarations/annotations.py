"""Reading a function's annotations, and what they say about differentiability."""

import ast
import inspect
import re
import sys
import typing
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from tangential._protocols import Differentiable, FieldRole, annotation_role, has_tangent, is_struct, key_paths
from tangential._protocols.hints import alternatives, class_annotations, class_of, element_hint, item_hints, unwrap
from tangential._protocols.lifetimes import Leases
from tangential._protocols.structs import declared_fields, is_closed

_local_names: Leases[tuple[Any, dict[str, Any]]] = Leases(lambda pair: pair[0])  # by the identity of a function


def remember_scope(function: Any, local_names: dict[str, Any]) -> None:
    """Keep the local names that a function's string annotations use, which are gone when its definer returns."""
    function = _annotated_function(function)
    if inspect.isfunction(function):
        words = set(re.findall(r"\w+", " ".join(map(str, _written(function).values()))))
        if used := {word: local_names[word] for word in words & local_names.keys()}:
            _local_names.setdefault(id(function), (function, {}))[1].update(used)


def parameter_annotations(function: Any) -> dict[str, Any]:
    """Each annotated parameter's annotation, evaluated. A part that cannot be evaluated is `Any`."""
    return {name: hint for name, hint in _evaluated(function).items() if name != "return"}


def result_annotation(function: Any) -> Any:
    """The evaluated annotation of what a call returns, `Any` if there is none."""
    return function if isinstance(function, type) else _evaluated(function).get("return", Any)


def scope_of(function: Any) -> dict[str, Any]:
    """The names that can be seen from a function's definition."""
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            names.pop(name, None)
    names |= _local_names.get(id(function), (function, {}))[1]
    return names | {variable.__name__: variable for variable in getattr(function, "__type_params__", ())}


def _annotated_function(function: Any) -> Any:
    if isinstance(function, type):
        function = inspect.getattr_static(function, "__init__")
    elif not inspect.isroutine(function) and inspect.getattr_static(function, "__wrapped__", None) is None:
        function = inspect.getattr_static(type(function), "__call__", None)
    return inspect.unwrap(function.__func__ if inspect.ismethod(function) else function)


def _written(function: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
    return function.__annotations__


def _evaluated(function: Any) -> dict[str, Any]:
    if isinstance(function, type) and issubclass(function, tuple):
        return class_annotations(function)
    function = _annotated_function(function)
    if not inspect.isfunction(function) or not _written(function):
        return {}
    names = scope_of(function)
    return {name: evaluate(hint, names) for name, hint in _written(function).items()}


def evaluate(hint: Any, names: dict[str, Any]) -> Any:
    """An annotation given as an object, as text or as syntax."""
    try:
        hint = getattr(hint, "__forward_arg__", hint)
        if isinstance(hint, str):
            hint = ast.parse(hint.strip(), mode="eval").body
        if isinstance(hint, ast.expr):
            hint = _evaluate_syntax(hint, names)
        holder = type("Holder", (), {"__annotations__": {"hint": hint}})
        return typing.get_type_hints(holder, {}, names, include_extras=True)["hint"]
    except Exception:  # an annotation may be any expression
        return Any if isinstance(hint, str) else hint


def _evaluate_syntax(node: ast.expr, names: dict[str, Any]) -> Any:
    """Part by part, so that `Callable[[Later], float]` keeps its shape while `Later` is undefined."""
    try:
        match node:
            case ast.Subscript(value=generic, slice=arguments):
                return _evaluate_syntax(generic, names)[_evaluate_syntax(arguments, names)]
            case ast.Tuple(elts=items):
                return tuple(_evaluate_syntax(item, names) for item in items)
            case ast.List(elts=items):
                return [_evaluate_syntax(item, names) for item in items]
        return eval(compile(ast.Expression(node), "<annotation>", "eval"), {}, names)
    except Exception:  # an annotation may be any expression
        return Any


def counts_as_float(annotation: Any) -> bool:
    """Whether a Python int given for this annotation, or inside a container with it, is meant as a float."""
    return annotation_role(annotation) is FieldRole.FLOAT


def is_differentiable(hint: Any, enclosing: tuple[Any, ...] = ()) -> bool | None:
    """Whether values with this annotation have a tangent, or None if only the value can tell."""
    if annotation_role(hint) is None:
        return False
    hint = unwrap(hint)
    if hint in enclosing:
        return None
    enclosing = (*enclosing, hint)
    if isinstance(hint, TypeVar):
        # A subclass of the bound may add the fields that it lacks.
        return _agreed(hint.__constraints__, enclosing) if hint.__constraints__ else None
    if (members := alternatives(hint)) is not None:
        return True if counts_as_float(hint) and np.ndarray not in members else _agreed(members, enclosing)
    cls = class_of(hint)
    if cls is None:
        return None
    if issubclass(cls, float | complex | np.inexact | Differentiable):
        return True
    if issubclass(cls, np.ndarray):
        return is_differentiable(element_hint(hint), enclosing)
    parts = item_hints(hint)
    if parts is None and is_struct(cls) and is_closed(cls):
        parts = tuple(declared_fields(cls).values())
    if parts is None:
        return None
    answers = {is_differentiable(part, enclosing) for part in parts}
    return True if True in answers else None if None in answers else False


def _agreed(hints: tuple[Any, ...], enclosing: tuple[Any, ...]) -> bool | None:
    answers = {is_differentiable(hint, enclosing) for hint in hints}
    return answers.pop() if len(answers) == 1 else None


def value_is_differentiable(value: object) -> bool:
    """An object that holds no float is only a namespace for its methods, unless it says otherwise."""
    if is_struct(type(value)) and not isinstance(value, Differentiable):
        return bool(key_paths(value))
    return has_tangent(value)


def type_variables(hint: Any) -> Iterator[TypeVar]:
    if isinstance(hint, TypeVar):
        yield hint
    for part in hint if isinstance(hint, list) else get_args(hint):
        yield from type_variables(part)


def rank_of(hint: Any) -> int | None:
    """The rank that an array's annotation gives, if any."""
    extents = get_args(unwrap(get_args(hint)[0])) if get_args(hint) else ()
    return len(extents) if extents and Ellipsis not in extents else None


def spell(hint: Any) -> str:
    """An annotation as a user would write it."""
    if isinstance(hint, str):
        return hint
    if isinstance(hint, list):
        return f"[{', '.join(map(spell, hint))}]"
    if hint is Ellipsis:
        return "..."
    if hint is None or hint is type(None):
        return "None"
    if alternatives(hint) is not None:
        return " | ".join(map(spell, get_args(hint)))
    origin, arguments = typing.get_origin(hint), get_args(hint)
    if origin is typing.Annotated:
        return spell(arguments[0]) if annotation_role(hint) else f"NoDerivative[{spell(arguments[0])}]"
    if origin is np.ndarray or origin is NDArray:
        hint = unwrap(hint)
        if element_hint(hint) is np.float64 and rank_of(hint) in (1, 2):
            return "Vector" if rank_of(hint) == 1 else "Matrix"
        return f"Tensor[{spell(element_hint(hint))}]"
    if origin is not None and arguments:
        return f"{spell(origin)}[{', '.join(map(spell, arguments))}]"
    name = getattr(hint, "__qualname__", None) or getattr(hint, "__name__", None) or repr(hint)
    return name.rpartition("<locals>.")[2]
