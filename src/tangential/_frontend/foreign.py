"""Code that the compiler does not read. It runs in Python, and has no derivative.

The type of its result comes from an annotation or, for libraries that are safe to try, from a trial on examples.
Otherwise the result is opaque.
"""

from __future__ import annotations

import ast
import functools
import inspect
import operator
import re
import sys
import types
from collections.abc import Callable, ItemsView, ValuesView
from dataclasses import dataclass
from typing import Any

import numpy as np

from tangential._declarations import has_rules
from tangential._declarations.sites import look_up
from tangential._diagnostics import DifferentiationError
from tangential._frontend import (
    arrays,
    callbacks,
    calls,
    containers,
    conversion,
    dicts,
    examples,
    exchange,
    failures,
    heap,
    iteration,
    labelled,
    objects,
    operators,
    patterns,
    prelude,
    result_types,
    scalars,
    trials,
    worlds,
)
from tangential._frontend.natives import is_scientific, is_standard, module_of, native
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    NOTHING,
    SEALED,
    Array,
    Compound,
    Native,
    Opaque,
    is_known,
    is_numeric,
    is_small,
    leaves_of,
    parts_of,
    type_name,
    type_of,
    with_parts,
)
from tangential._ir.nodes import FLOAT64, INT, constant
from tangential._protocols import Algebra

# These compute from their arguments alone.
_PURE = frozenset(
    {"math", "cmath", "statistics", "_statistics", "bisect", "_bisect", "re", "string", "textwrap", "posixpath"}
    | {"operator", "_operator"}
)
# These can be tried without harm, on copies.
_TRIED = frozenset(
    {
        "builtins",
        "collections",
        "_collections",
        "random",
        "_random",
        "time",
        "datetime",
        "fractions",
        "decimal",
        "pandas",
    }
)
# These take values in, and never give them back.
_REPORTING = frozenset(["logging", "warnings", "_warnings", "tqdm", "matplotlib", "IPython", "pprint", "_io"])
# These change files or settings, or wait.
_NEVER_TRIED = re.compile(
    r"^(save|set_|seterr|setbufsize|seed|tofile|dump|sleep|open|input|download|exit|quit|breakpoint|exec|eval$)"
    r"|^to_(?!numpy|list|dict|frame|datetime|numeric|timedelta)|write|memmap|netcdf|FortranFile"
)
_TEXT_FIX = "keep the number itself, or pass tg.without_derivative(x) if a zero derivative is meant"


@dataclass(frozen=True)
class MethodCall:
    name: str

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(receiver, self.name)(*arguments, **keywords)


def name_of(function: Any) -> str:
    if isinstance(function, MethodCall):
        return f".{function.name}"
    if isinstance(function, Opaque):
        function = function.example
    name = getattr(function, "__name__", None) or type(function).__name__
    module = str(getattr(function, "__module__", None) or module_of(function))
    if isinstance(function, np.ufunc) and getattr(np, name, None) is not function:
        module = "scipy.special" if hasattr(sys.modules.get("scipy.special"), name) else ""
    public = ".".join(part for part in module.split(".") if not part.startswith("_"))
    return f"{public}.{name}" if is_scientific(module) else name


def opaque_like(example: Any = NOTHING) -> Opaque:
    return Opaque(patterns.Hole(FLOAT64)) if example is NOTHING else examples.opaque_like(example)


# At compile time.


def evaluate_now(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Any = None) -> Any:
    """What it raises is raised when the compiled code gets here."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords or {})
    except DifferentiationError:
        raise
    except Exception as error:
        raised = error
    failures.rethrow(trace, raised)


def fold(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Any) -> Any:
    return adopt(trace, evaluate_now(trace, function, arguments, keywords), is_new=True)


def adopt(trace: Trace, value: Any, is_new: bool = False) -> Any:
    """The stand-in for a value that is the same on every call. If it `is_new`, every call gets its own."""
    if isinstance(value, tuple):
        return with_parts(value, [adopt(trace, item, is_new) for item in tuple.__iter__(value)])
    if is_new and type(value) is list:
        return containers.new_list(trace, [adopt(trace, item, True) for item in value])
    if is_new and type(value) is dict:
        return dicts.new_dict(trace, {key: adopt(trace, item, True) for key, item in value.items()})
    if is_new and examples.is_plain_array(value):
        shape = tuple(constant(extent, INT) for extent in value.shape)
        if not is_small(shape):
            return arrays.copy_of(trace, trace.inputs.constant(value))
        parts = [part for number in value.flat for part in scalars.lift(trace, number).parts]
        return arrays.from_values(trace, shape, value.dtype, parts)
    if is_new and isinstance(value, Algebra) and not isinstance(value, list | dict):
        fields = {name: adopt(trace, part, True) for name, part in exchange.fields_of(value).items()}
        return heap.new(trace, type(value), fields, trace.site(type(value)))
    return trace.inputs.trusted(value)


def _is_data(value: Any) -> bool:
    if isinstance(value, tuple) or type(value) is list:
        return all(map(_is_data, value))
    return examples.is_constant(value) or examples.is_plain_number(value) or examples.is_plain_array(value)


def _holds_callable(value: Any) -> bool:
    return (
        isinstance(value, types.FunctionType)
        or (isinstance(value, Compound) and value.cls is not range)
        or any(map(_holds_callable, parts_of(value) or ()))
    )


# Calls.


def _subject_module(function: Any, arguments: tuple[Any, ...]) -> str | None:
    if isinstance(function, MethodCall):
        function = arguments[0]
    elif not isinstance(function, Opaque) and module_of(function) in ("_operator", "builtins", "copy"):
        function = next((argument for argument in arguments if isinstance(argument, Opaque)), function)
    if isinstance(function, Opaque) or is_numeric(function):
        return None if type_of(function) is None else str(type_of(function).__module__)
    return module_of(function)


def call(
    trace: Trace,
    function: Any,
    arguments: tuple[Any, ...],
    keywords: calls.Keywords,
    refusal: DifferentiationError | None = None,
) -> Any:
    """`refusal` says why the call could not be compiled, and is the error if it is active."""
    if trace.in_numpy:  # an item of a list in memory first shows its class here
        conversion.refuse_subclasses(trace, arguments)
    if (ruled := _ruled_method(trace, function, arguments)) is not None:
        return calls.call(trace, *ruled, keywords)
    if isinstance(function, Opaque) and isinstance(function.example, examples.Finished):
        return _call_linear_map(trace, function, arguments)
    arguments = tuple(containers.list_of(trace, x) if iteration.is_iterator(x) else x for x in arguments)
    arguments = tuple(labelled.handed_over(trace, x) for x in arguments)
    module, name = _subject_module(function, arguments) or "", name_of(function)
    package, given = module.partition(".")[0], (arguments, tuple(keywords.values()))
    if package == "numba" and name == "prange":
        return calls.call(trace, range, arguments)
    if isinstance(written := getattr(trace.node, "func", None), ast.expr) and not is_scientific(module):
        name = ast.unparse(written) if look_up(written, trace.frame.definition.globals) is function else name
    if isinstance(function, MethodCall):
        name = f"{getattr(type_of(arguments[0]), '__name__', 'object')}{name}"
    options: dict[str, Any] = {"description": f"`{name}`", "diagnostic": refusal or _no_derivative(trace, name, module)}
    options["repeats"] = False if package in _REPORTING or "random" in module else None
    if package in _REPORTING:
        return callbacks.call_back(
            trace, function, arguments, keywords, pure=False, like=_report_like(function, arguments), **options
        )
    is_tried = is_scientific(module) or (package in _PURE | _TRIED and (package == "pandas" or is_standard(module)))
    if is_tried and not _NEVER_TRIED.search(name.rpartition(".")[2]):
        if (trial := trials.try_on_examples(trace, function, arguments, keywords)) is not None:
            return _call_tried(trace, function, arguments, keywords, trial, module, options)
        if refusal is not None:
            raise refusal
        if is_known((function, given)) and (is_scientific(module) or package in _PURE):
            evaluate_now(trace, function, arguments, keywords)
    if is_scientific(module):
        keeps = isinstance(function, MethodCall) and bool(worlds.of_objects(arguments[0]))
        return callbacks.call_back(
            trace, function, arguments, keywords, pure=False, like=opaque_like(), writes=keeps, keeps=keeps, **options
        )
    like = result_types.expected(trace, function, arguments, keywords)
    like = opaque_like() if like is NOTHING else like
    options["keeps"] = _may_keep(trace, function, like)
    world = worlds.of_module(module)
    return callbacks.call_back(
        trace, function, arguments, keywords, pure=False, like=like, writes=True, world=world, **options
    )


def _ruled_method(trace: Trace, function: Any, arguments: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]] | None:
    """The function that has rules, and its arguments, if this is a method of a foreign object that has any."""
    if not trace.depth or not isinstance(function, MethodCall | Opaque):
        return None
    name, given = (
        (function.name, arguments) if isinstance(function, MethodCall) else ("__call__", (function, *arguments))
    )
    receiver = given[0]
    is_input = isinstance(receiver, Opaque) and receiver.source is not None and receiver.handle.constant is not None
    if is_input and has_rules(bound := getattr(receiver.example, name, None)):
        inputs = trace.inputs
        inputs.unless(f"{inputs.handles[int(receiver.handle.constant)]} is not {inputs.name_of(receiver.example)}")
        return bound, given[1:]
    member = inspect.getattr_static(type_of(receiver), name, None)
    return (member, given) if has_rules(member) else None


def _call_linear_map(trace: Trace, function: Opaque, tangents: tuple[Any, ...]) -> Any:
    like = examples.Describer(trace, is_result=True).pattern(function.example.latest_result(), trace.site("result"))
    message = "cannot differentiate a pullback or differential that was made outside this call"
    diagnostic = trace.error("opaque-call", message, "make it inside the function")
    return callbacks.call_back(
        trace,
        function,
        tangents,
        description="a linear map",
        pure=False,
        repeats=True,
        like=like,
        diagnostic=diagnostic,
    )


def _may_keep(trace: Trace, function: Any, like: Any) -> bool:
    """Whether the call may store its arguments for a later one. A function that is called for its value does not."""
    if isinstance(function, MethodCall | Opaque) or like is None or type_of(like) in (int, bool):
        return True
    return _is_statement(trace)


def _is_statement(trace: Trace) -> bool:
    statements = ast.walk(trace.frame.definition.scope.node) if trace.frame else ()
    return any(isinstance(statement, ast.Expr) and statement.value is trace.node for statement in statements)


def _report_like(function: Any, arguments: tuple[Any, ...]) -> Opaque:
    """What such a library returns belongs to it too: a logger, a bar or a figure."""
    subject = arguments[0] if isinstance(function, MethodCall) else function
    return Opaque(patterns.Hole(FLOAT64), _reported(_subject_module(function, (subject,))))


@functools.cache
def _reported(module: str) -> type:
    return type(f"object of {module}", (Reported,), {"__module__": module})


class _AnyInstance(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return True


class Reported(metaclass=_AnyInstance):
    """The base of made-up classes, of which only the module is known."""


def _call_tried(
    trace: Trace, function: Any, arguments: Any, keywords: Any, trial: trials.Trial, module: str, options: Any
) -> Any:
    given, package = (function, arguments, tuple(keywords.values())), module.partition(".")[0]
    stateful = [leaf for leaf in leaves_of(given) if isinstance(leaf, Opaque) and leaf.cls is not str]
    pure = not (stateful or trial.writes or trial.draws or "random" in module or _holds_callable(given[1:]))
    pure = pure and (is_scientific(module) or package in _PURE or package == "builtins")
    pure = pure and not any(word in name_of(function) for word in ("load", "fromfile", "fromtxt", "read", "memmap"))
    if pure and is_known(given) and _is_data(trial.result):
        # Some functions draw from the system's entropy.
        again = trials.try_on_examples(trace, function, arguments, keywords)
        if pure := again is not None and trials.is_equal(again.result, trial.result):
            return adopt(trace, trial.result, is_new=True)
    like = examples.Describer(trace, is_result=True, any_keys=True).pattern(trial.result, trace.site("result"))
    if trial.result is None and not stateful and not is_scientific(module):
        like = opaque_like()
    for leaf in leaves_of(like) if trial.is_view else ():
        if isinstance(leaf, Array):
            leaf.flags = SEALED
    # A container can hand back what it was given earlier.
    world = worlds.of_module(module) if stateful and package in ("builtins", "collections") else None
    keeps = bool(world) or (bool(worlds.of_objects(given)) and (trial.result is None or _is_statement(trace)))
    pure = pure and _is_data(trial.result) and trial.result is not None
    result = callbacks.call_back(
        trace,
        function,
        arguments,
        keywords,
        pure=pure,
        like=like,
        writes=trial.writes or keeps,
        world=world,
        keeps=keeps,
        **options,
    )
    examples.remember(trace, result, trial.result)
    return result


def _no_derivative(trace: Trace, name: str, module: str) -> DifferentiationError:
    reason = "which has no derivative in the library" if is_scientific(module) else "which has no Python source"
    reason = "which runs in Python" if module and is_standard(module) and "ctypes" not in module else reason
    given = (
        [each for each in getattr(trace.node, "args", ()) if not isinstance(each, ast.Constant)]
        if isinstance(trace.node, ast.Call)
        else []
    )
    constant = (
        f"tg.without_derivative({ast.unparse(given[0])})"
        if len(given) == 1
        else "its arguments through tg.without_derivative"
    )
    fix = f"register a rule with @tg.derivative(of={name}), or pass {constant}"
    return trace.error("opaque-call", f"cannot differentiate `{name}`, {reason}", fix)


def annotated(trace: Trace, value: Opaque, hint: Any) -> Any:
    like = result_types.like_annotation(trace, hint)
    return value if like is NOTHING else typed(trace, value, like)


def typed(trace: Trace, value: Opaque, like: Any) -> Any:
    diagnostic = trace.error(
        "opaque-call", "cannot differentiate this foreign value", "register a rule for what made it"
    )
    return callbacks.call_back(
        trace, _identity, (value,), description="the foreign code", pure=True, like=like, diagnostic=diagnostic
    )


def _identity(value: Any) -> Any:
    return value


def convert(trace: Trace, cls: type, *values: Any, by: Any = None) -> Any:
    """`cls(*values)`, or `by(*values)` as that class."""
    function = cls if by is None else _Converted(cls, by)
    diagnostic = trace.error(
        "string-conversion", "a differentiated value reaches the result through a string", _TEXT_FIX
    )
    like = opaque_like("") if cls is str else cls()
    pure = (
        not any(isinstance(leaf, Opaque) and leaf.cls not in (str, None) for leaf in leaves_of(values))
        and not trace.handlers
    )
    pure = pure and (cls is str or all(type_of(value) is not None for value in values))
    return callbacks.call_back(
        trace, function, values, description=f"`{cls.__name__}`", pure=pure, like=like, diagnostic=diagnostic
    )


@dataclass(frozen=True)
class _Converted:
    cls: type
    function: Any

    def __call__(self, *values: Any) -> Any:
        return self.cls(self.function(*values))


@native(prelude.open_bar)
def _open_bar(trace: Trace, make: type, *arguments: Any, **options: Any) -> Any:
    return call(trace, make, (None, *arguments), options)


# Opaque values.


def method_of(receiver: Any, name: str) -> Native:
    return Native(_call_attribute, receiver, name)


def _call_attribute(trace: Trace, receiver: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    method = objects.get_attribute(trace, receiver, name)
    if isinstance(method, Native) and method.label is _call_attribute:  # a class method of a foreign class
        return call(trace, MethodCall(name), (receiver, *arguments), keywords)
    return calls.call(trace, method, arguments, keywords)


def _call_method(trace: Trace, receiver: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if worlds.is_table(receiver) and name == "to_numpy" and not arguments and not keywords:
        return labelled.numbers_of(trace, receiver)
    if labelled.is_pandas(receiver) and labelled.changes_in_place(name, keywords):
        _require_own(trace, receiver)
    return call(trace, MethodCall(name), (receiver, *arguments), keywords)


def attribute(trace: Trace, owner: Opaque, name: str, missing: Callable[[], Any]) -> Any:
    if owner.example is None:
        is_method = owner.cls is not None and (
            issubclass(owner.cls, Reported) or callable(getattr(owner.cls, name, None))
        )
        if is_method:
            return Native(_call_method, owner, name)
        world = worlds.of_module(getattr(owner.cls, "__module__", ""))
        return callbacks.call_back(
            trace, getattr, (owner, name), description=f"`.{name}`", pure=False, like=opaque_like(), world=world
        )
    if not hasattr(owner.example, name):
        return missing()
    found = getattr(owner.example, name)
    if isinstance(found, types.MethodType | types.BuiltinFunctionType | types.MethodWrapperType):
        return Native(_call_method, owner, name)
    if worlds.is_table(owner):
        return trace.inputs.part_of(owner, f".{name}", lambda: found)
    like = examples.Describer(trace, is_result=True).pattern(found, trace.site("attribute"))
    return callbacks.call_back(
        trace,
        getattr,
        (owner, name),
        description=f"`.{name}`",
        pure=False,
        like=opaque_like() if like is None else like,
    )


def subscript(trace: Trace, owner: Opaque, index: Any) -> Any:
    if worlds.is_table(owner) and isinstance(index, str):
        found = evaluate_now(trace, operator.getitem, (owner.example, index))
        return trace.inputs.part_of(owner, f"[{index!r}]", lambda: found)
    return call(trace, operator.getitem, (owner, index), {})


def _require_own(trace: Trace, owner: Opaque) -> None:
    if worlds.is_table(owner):
        trace.refuse(f"a `{owner.cls.__name__}` that the function is given is constant data", "change a copy of it")


def mutate(trace: Trace, function: Any, owner: Opaque, *arguments: Any) -> None:
    _require_own(trace, owner)
    message = f"cannot differentiate what is written to this `{type_name(owner)}`, which is kept in Python"
    fix = "write to an array instead, or pass the value through tg.without_derivative"
    callbacks.call_back(
        trace,
        function,
        (owner, *arguments),
        description="this assignment",
        pure=False,
        writes=True,
        diagnostic=trace.error("opaque-call", message, fix),
        world=worlds.of_module(_subject_module(function, (owner,)) or ""),
        keeps=True,
    )


def operate(trace: Trace, name: str, *operands: Any) -> Any:
    """An operator with a foreign operand."""
    function = getattr(operator, f"__{name}__")
    if str in map(type_of, operands):
        return convert(trace, str if name in ("add", "mod", "mul") else bool, *operands, by=function)
    opaque = [operand for operand in operands if isinstance(operand, Opaque)]
    if all(value.cls is not None and not issubclass(value.cls, np.ndarray) for value in opaque):
        return call(trace, function, operands, {})
    plain = [conversion.assumed_float(trace, x, "in arithmetic") if isinstance(x, Opaque) else x for x in operands]
    return (operators.unary if len(plain) == 1 else operators.binary)(trace, name, *plain)


def iterable(trace: Trace, value: Opaque) -> Any:
    if value.cls is None or issubclass(value.cls, np.ndarray):
        conversion.refuse_opaque(trace, value, "in a loop")
    if issubclass(value.cls, ValuesView | ItemsView):  # a turn of the loop may change a later value
        return iterable(trace, call(trace, iter, (value,), {}))
    if hasattr(value.cls, "__next__"):
        return calls.call(trace, prelude.until_stopped, (value,))
    items = call(trace, list, (value,), {})
    return (
        typed(trace, items, examples.Describer(trace, is_result=True).pattern([], trace.site("items")))
        if isinstance(items, Opaque)
        else items
    )


def unpacked(trace: Trace, value: Opaque, count: int | None) -> Any:
    if value.cls is not None or count is None:
        return (
            iterable(trace, value)
            if hasattr(value.cls, "__next__") or value.cls is None
            else call(trace, tuple, (value,), {})
        )
    return callbacks.call_back(
        trace, tuple, (value,), description="the foreign code", pure=False, like=(opaque_like(),) * count
    )


def enter_context(trace: Trace, manager: Opaque) -> Any:
    like = Opaque(patterns.Hole(FLOAT64), _reported(getattr(manager.cls, "__module__", "")))
    return callbacks.call_back(trace, MethodCall("__enter__"), (manager,), description="`with`", pure=False, like=like)


def exit_context(trace: Trace, manager: Opaque) -> None:
    callbacks.call_back(trace, MethodCall("__exit__"), (manager, None, None, None), description="`with`", pure=False)
