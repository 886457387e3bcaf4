"""What Python's data model does with a foreign object: each use is a callback."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, ItemsView, ValuesView
from typing import Any

import numpy as np

from tangential._frontend.admission.describing import Describer, opaque_like
from tangential._frontend.boundary import callbacks, worlds
from tangential._frontend.data_model import objects, operators
from tangential._frontend.foreign import columns, foreign, recipes, records, rereading, texts
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.running.handlers import MethodCall, Reported, none_unless, reported
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Native
from tangential._frontend.values.holes import Hole
from tangential._frontend.values.numbers import boolean
from tangential._frontend.values.queries import is_known, type_name, type_of
from tangential._frontend.values.stand_ins import Opaque
from tangential._ir.nodes import FLOAT64
from tangential._library.python import prelude


def method_of(trace: Trace, receiver: Any, name: str) -> Native:
    return Native(_call_attribute, receiver, name)


def _call_attribute(trace: Trace, receiver: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    method = objects.get_attribute(trace, receiver, name)
    if isinstance(method, Native) and method.label is _call_attribute:  # a class method of a foreign class
        return foreign.call(trace, MethodCall(name), (receiver, *arguments), keywords)
    return trace.interpreter.call(method, arguments, keywords)


def _call_method(trace: Trace, receiver: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if worlds.is_table(receiver) and name == "to_numpy" and not arguments and not keywords:
        return columns.numbers_of(trace, receiver)
    if name == "itertuples" and worlds.is_table(receiver):
        options = [*arguments, *keywords.values()]
        if len(options) <= 2 and keywords.keys() <= {"index", "name"} and all(map(is_known, options)):
            return columns.rows_of(trace, receiver, *arguments, **keywords)
    if columns.is_pandas(receiver) and columns.changes_in_place(name, keywords):
        foreign.note_change(trace, receiver)
    return foreign.call(trace, MethodCall(name), (receiver, *arguments), keywords)


def attribute(trace: Trace, owner: Opaque, name: str, missing: Callable[[], Any]) -> Any:
    if owner.example is None:
        is_method = owner.cls is not None and (
            issubclass(owner.cls, Reported) or callable(getattr(owner.cls, name, None))
        )
        if is_method:
            return Native(_call_method, owner, name)
        world = worlds.of_module(getattr(owner.cls, "__module__", ""))
        return callbacks.call_back(
            trace, getattr, (owner, name), description=f"`.{name}`", like=opaque_like(), world=world
        )
    if not hasattr(owner.example, name):
        if hasattr(owner.example, "__dict__") or hasattr(owner.cls, "__getattr__"):
            _require_absent(trace, hasattr, owner, name)
        return missing()
    found = getattr(owner.example, name)
    if isinstance(found, types.MethodType | types.BuiltinFunctionType | types.MethodWrapperType):
        return Native(_call_method, owner, name)
    if worlds.is_table(owner):
        return trace.inputs.part_of(owner, f".{name}", lambda: found)
    if name == "T" and is_sparse(owner.cls):
        return _call_method(trace, owner, "transpose")
    like = Describer(trace, is_result=True).pattern(found, trace.site("attribute"))
    like = opaque_like() if like is None else like
    foreign.seal(like)
    pure = foreign.is_unchanging(owner)
    options: Any = {"description": f"`.{name}`", "repeats": is_sparse(owner.cls) or None}
    options |= {"only_reads": rereading.is_tabular(owner), "is_guess": not pure and not is_sparse(owner.cls)}
    if name == "shape" and is_sparse(owner.cls):  # a choice by it is no test of the entries
        owner = recipes.constant(trace, owner)
    return callbacks.call_back(trace, getattr, (owner, name), like=like, pure=pure, **options)


def _require_absent(trace: Trace, test: Any, owner: Opaque, name: str) -> None:
    """The example lacks this attribute or column, which another object of its class may have."""
    if owner.is_given:
        variable = trace.inputs.handles[int(owner.handle.constant)]
        trace.inputs.guard_once(f"{trace.inputs.name_of(test)}({variable}, {name!r})")
    elif not trace.in_library and not name.startswith("__"):
        options: Any = {"description": f"`.{name}`", "only_reads": rereading.is_tabular(owner), "is_guess": True}
        callbacks.call_back(trace, none_unless, (test, owner, name), like=None, **options)


def subscript(trace: Trace, owner: Opaque, index: Any) -> Any:
    if worlds.is_table(owner) and isinstance(index, str):
        if hasattr(owner.cls, "__contains__") and index not in owner.example:
            _require_absent(trace, operator.contains, owner, index)
        found = evaluate_now(trace, operator.getitem, (owner.example, index))
        return trace.inputs.part_of(owner, f"[{index!r}]", lambda: found)
    return foreign.call(trace, operator.getitem, (owner, index), {})


def mutate(trace: Trace, function: Any, owner: Opaque, *arguments: Any) -> None:
    foreign.note_change(trace, owner)
    if owner.handle in trace.buffers.held and not is_sparse(owner.cls):
        message = f"this writes to an array through the `{type_name(owner)}` that holds it"
        trace.refuse(message, "write to the array before that is made", "write-through")
    message = f"cannot differentiate what is written to this `{type_name(owner)}`, which is kept in Python"
    fix = "write to an array instead, or pass the value through tg.without_derivative"
    world = worlds.of_module(foreign.subject_module(function, (owner,)) or "")
    options: Any = {"description": "this assignment", "diagnostic": trace.error("opaque-call", message, fix)}
    callbacks.call_back(trace, function, (owner, *arguments), writes=True, world=world, keeps=True, **options)


def _is_elementwise(value: Any) -> bool:
    return isinstance(value, Opaque) and hasattr(value.cls, "__array__") and not issubclass(value.cls, str)


def operate(trace: Trace, name: str, *operands: Any) -> Any:
    """An operator with a foreign operand."""
    function = getattr(operator, f"__{name}__")
    if name in ("eq", "ne") and all(map(texts.is_text, operands)) and any(map(texts.is_chosen, operands)):
        numbers = (texts.number_of(trace, operand) for operand in operands)
        return boolean(trace.builder.scalar("equal" if name == "eq" else "not_equal", *numbers))
    if str in map(type_of, operands):
        is_usual = name in ("add", "mod", "mul", "lt", "le", "gt", "ge", "eq", "ne")  # unlike a path's `/`
        if name != "contains" and (not is_usual or any(map(_is_elementwise, operands))):
            return foreign.call(trace, function, operands, {})
        return foreign.convert(trace, str if name in ("add", "mod", "mul") else bool, *operands, by=function)
    opaque = [operand for operand in operands if isinstance(operand, Opaque)]
    if all(value.cls is not None and not issubclass(value.cls, np.ndarray) for value in opaque):
        return foreign.call(trace, function, operands, {})
    plain = [foreign.assumed_float(trace, x, "in arithmetic") if isinstance(x, Opaque) else x for x in operands]
    return (operators.unary if len(plain) == 1 else operators.binary)(trace, name, *plain)


def iterable(trace: Trace, value: Opaque) -> Any:
    if (listed := records.texts_of(trace, value)) is not None:
        return listed
    if value.cls is None or issubclass(value.cls, np.ndarray):
        foreign.refuse_opaque(trace, value, "in a loop")
    if issubclass(value.cls, ValuesView | ItemsView):  # a turn of the loop may change a later value
        return iterable(trace, foreign.call(trace, iter, (value,), {}))
    if hasattr(value.cls, "__next__"):
        return trace.interpreter.call(prelude.until_stopped, (value,))
    items = foreign.call(trace, list, (value,), {})
    if not isinstance(items, Opaque):
        return items
    return foreign.typed(trace, items, Describer(trace, is_result=True).pattern([], trace.site("items")))


def unpacked(trace: Trace, value: Opaque, count: int | None) -> Any:
    if value.cls is not None or count is None:
        may_be_endless = hasattr(value.cls, "__next__") or value.cls is None
        return iterable(trace, value) if may_be_endless else foreign.call(trace, tuple, (value,), {})
    return callbacks.call_back(trace, tuple, (value,), description="the foreign code", like=(opaque_like(),) * count)


def enter_context(trace: Trace, manager: Opaque) -> Any:
    like = Opaque(Hole(FLOAT64), reported(module := getattr(manager.cls, "__module__", "")))
    world = worlds.of_module(module)  # so that a global that it patches is noticed
    return callbacks.call_back(trace, MethodCall("__enter__"), (manager,), description="`with`", like=like, world=world)


def exit_context(trace: Trace, manager: Opaque) -> None:
    callbacks.call_back(trace, MethodCall("__exit__"), (manager, None, None, None), description="`with`")
