"""Code that the compiler does not read. It runs in Python, and has no derivative.

The type of its result comes from an annotation or, for libraries that are safe to try, from a trial on examples.
Otherwise the result is opaque.
"""

from __future__ import annotations

import ast
import contextlib
import datetime
import inspect
import operator
import re
import types
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tangential._declarations import has_rules
from tangential._declarations.requests import HasEffects, Tier
from tangential._declarations.sites import look_up
from tangential._diagnostics import DifferentiationError
from tangential._frontend.admission import examples
from tangential._frontend.admission.describing import Describer, opaque_like
from tangential._frontend.admission.kinds import is_constant, is_plain_array, is_plain_number
from tangential._frontend.boundary import callbacks, worlds
from tangential._frontend.foreign import columns, recipes, rereading, result_types, trials
from tangential._frontend.foreign.folding import adopt, evaluate_now
from tangential._frontend.machine import arrays
from tangential._frontend.running.handlers import MethodCall, name_of, reported
from tangential._frontend.running.real_objects import Finished
from tangential._frontend.state import later_writes
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import PythonCall, Trace
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.holes import Hole
from tangential._frontend.values.numbers import is_numeric
from tangential._frontend.values.queries import is_iterator, is_known, leaves_of, parts_of, type_name, type_of
from tangential._frontend.values.stand_ins import NOTHING, SEALED, Array, Keywords, Opaque, Scalar
from tangential._intrinsics.registry import native
from tangential._ir.nodes import FLOAT64
from tangential._library.python import prelude
from tangential._platform.files import is_standard
from tangential._source.origins import is_foreign, is_scientific, module_of

# These compute from their arguments alone.
_PURE = {"math", "cmath", "statistics", "_statistics", "bisect", "_bisect", "re", "string", "textwrap"}
_PURE |= {"operator", "_operator", "unicodedata", "keyword", "fnmatch"}
# These can be tried without harm, on copies.
_TRIED = {"builtins", "collections", "_collections", "random", "_random", "time", "datetime", "fractions", "decimal"}
_TRIED |= {"pandas", "posixpath"}
# These take values in, and never give them back.
_REPORTING = frozenset(["logging", "warnings", "_warnings", "tqdm", "matplotlib", "IPython", "pprint", "_io"])
# These change files or settings, or wait.
_NEVER_TRIED = re.compile(
    r"^(save|set_|seterr|setbufsize|seed|tofile|dump|sleep|open|input|download|exit|quit|breakpoint|exec|eval$)"
    r"|^to_(?!numpy|list|dict|frame|datetime|numeric|timedelta)|write|memmap|netcdf|FortranFile"
)
# These read files, or NumPy's settings.
_READS_OUTSIDE = re.compile("load|fromfile|fromtxt|read|memmap|array2string|array_str|array_repr")
_UNCHANGING = str, datetime.date, datetime.datetime, datetime.time, datetime.timedelta
_CLOCKS = "now", "today"
_IN_PLACE = (operator.iadd, operator.isub, operator.imul, operator.itruediv)
_NOT_READS = ".pop", ".sample", ".rand", ".random", ".random_array"
_FINGERPRINTS = ".tobytes", ".equals"
_TEXT_FIX = "keep the number itself, or pass tg.without_derivative(x) if a zero derivative is meant"


def is_unchanging(value: Opaque) -> bool:
    return value.cls in _UNCHANGING


def _is_data(value: Any) -> bool:
    if isinstance(value, tuple) or type(value) is list:
        return all(map(_is_data, value))
    return is_constant(value) or is_plain_number(value) or is_plain_array(value)


def _is_complex(value: Any) -> bool:
    return isinstance(value, Array | Scalar) and value.dtype.kind == "c"


def _holds_callable(value: Any) -> bool:
    is_callable = isinstance(value, types.FunctionType) or (isinstance(value, Compound) and value.cls is not range)
    return is_callable or any(map(_holds_callable, parts_of(value) or ()))


def _is_namespace(value: Any) -> bool:
    return isinstance(value, type | types.ModuleType) and not is_foreign(getattr(value, "__module__", value.__name__))


def _may_name_variables(function: Any, given: tuple[tuple[Any, ...], ...]) -> bool:
    """In a frame's own expressions, `@` marks a variable."""
    texts = (each for group in given for each in group if type_of(each) is str)
    return not isinstance(function, MethodCall) or any(not is_known(each) or "@" in each for each in texts)


def subject_module(function: Any, arguments: tuple[Any, ...]) -> str | None:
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
    keywords: Keywords,
    refusal: DifferentiationError | None = None,
) -> Any:
    """`refusal` says why the call could not be compiled, and is the error if it is active."""
    if refusal is not None and refusal.code == "write-through":  # Python would write to the same copy
        raise refusal
    if trace.in_numpy:  # an item of a list in memory first shows its class here
        refuse_subclasses(trace, arguments)
    if (ruled := _ruled_method(trace, function, arguments)) is not None:
        return trace.interpreter.call(*ruled, keywords)
    if isinstance(function, Opaque) and isinstance(function.example, Finished):
        return _call_linear_map(trace, function, arguments)
    arguments = tuple(trace.interpreter.call(list, (x,)) if is_iterator(x) else x for x in arguments)
    as_compiled, arguments = arguments, tuple(columns.handed_over(trace, x) for x in arguments)
    module, name = subject_module(function, arguments) or "", name_of(function)
    package, given = module.partition(".")[0], (arguments, tuple(keywords.values()))
    _refuse_what_cannot_be_followed(trace, function, package, arguments, keywords)
    if package == "numba" and name == "prange":
        return trace.interpreter.call(range, arguments)
    if isinstance(written := getattr(trace.node, "func", None), ast.expr) and not is_scientific(module):
        name = ast.unparse(written) if look_up(written, trace.here.frame.definition.globals) is function else name
    if isinstance(function, MethodCall):
        name = f"{getattr(type_of(arguments[0]), '__name__', 'object')}{name}"
    options: dict[str, Any] = {"description": f"`{name}`", "diagnostic": refusal or _no_derivative(trace, name, module)}
    options["repeats"] = False if package in _REPORTING or "random" in module else None
    if (followed := recipes.follow(trace, function, as_compiled, keywords, options)) is not NotImplemented:
        return followed
    if package in _REPORTING:
        like = _report_like(function, arguments)
        return callbacks.call_back(trace, function, arguments, keywords, like=like, reports=True, **options)
    is_tried = is_scientific(module) or (package in _PURE | _TRIED and (package == "pandas" or is_standard(module)))
    if is_tried and not _NEVER_TRIED.search(name.rpartition(".")[2]):
        with contextlib.suppress(HasEffects):
            if (trial := trials.try_on_examples(trace, function, arguments, keywords)) is not None:
                return _call_tried(trace, function, arguments, keywords, trial, module, options)
            is_pure = (is_scientific(module) or package in _PURE) and not _holds_callable(given)
            if refusal is None and is_pure and is_known((function, given)):
                evaluate_now(trace, function, arguments, keywords)
        if refusal is not None:
            raise refusal
    if is_scientific(module):
        if isinstance(function, MethodCall) and is_sparse(type_of(arguments[0])) and _is_statement(trace):
            note_change(trace, arguments[0])
        keeps = isinstance(function, MethodCall) and bool(worlds.of_objects(arguments[0]))
        return callbacks.call_back(
            trace, function, arguments, keywords, like=opaque_like(), writes=keeps, keeps=keeps, **options
        )
    like = result_types.expected(trace, function, arguments, keywords)
    like = opaque_like() if like is NOTHING else like
    options["keeps"] = _may_keep(trace, function, like)
    world = worlds.of_module(module)
    return callbacks.call_back(trace, function, arguments, keywords, like=like, writes=True, world=world, **options)


def _refuse_what_cannot_be_followed(
    trace: Trace, function: Any, package: str, arguments: Any, keywords: Keywords
) -> None:
    name, given = name_of(function), (arguments, tuple(keywords.values()))
    if name.endswith(_FINGERPRINTS) and trace.request.tier == Tier.EITHER and trace.here.depth:
        trace.refuse("this may be a cache's key, which compiled code does not examine", "compare the arrays themselves")
    if function is np.real_if_close and any(map(_is_complex, leaves_of(given))) and not is_known(given):
        trace.refuse("the dtype of this result depends on the numbers", "take `.real`, or keep it complex")
    if package == "pandas" and name.endswith((".query", ".eval")) and _may_name_variables(function, given):
        trace.refuse("this looks up variables by name, which compiled code does not keep", "index with a mask instead")
    if package == "warnings" and _heeds_warnings(name, arguments, keywords):
        message = "compiled code gives inf or nan for a float error, and cannot raise or report it"
        trace.refuse(message, "test the result with np.isfinite instead", "float-exception")
    if name == ".setflags" and isinstance(arguments[0], Array):
        error = trace.error("unsupported", "compiled code would not heed this flag in a later write", "write to a copy")
        later_writes.refuse_write(trace, arguments[:1], error)
    if name == ".getvalue" and trace.here.depth and any(map(_may_show_numbers, trace.observed.python_calls)):
        trace.refuse("this may read back a differentiated value that has been printed", "keep the number itself")
    if (
        function is np.frombuffer
        and isinstance(buffer := next(iter(arguments), None), Opaque)
        and buffer.cls is not bytes
    ):
        trace.refuse("this array would follow later changes to the buffer", "pass it `bytes(...)` of the buffer")


def _heeds_warnings(name: str, arguments: tuple[Any, ...], keywords: Keywords) -> bool:
    """Whether a call of `warnings` makes them errors, or records them."""
    action = keywords.get("action", arguments[0] if arguments and "filter" in name else None)
    return keywords.get("record") is True or (type(action) is str and action == "error")


def _may_show_numbers(call: PythonCall) -> bool:
    return (call.gives_text or call.operation.attributes.handler.reports) and any(
        isinstance(leaf, Scalar | Array) for leaf in leaves_of(call.given)
    )


def _ruled_method(trace: Trace, function: Any, arguments: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]] | None:
    """The function that has rules, and its arguments, if this is a method of a foreign object that has any."""
    if not trace.here.depth or not isinstance(function, MethodCall | Opaque):
        return None
    name, given = (
        (function.name, arguments) if isinstance(function, MethodCall) else ("__call__", (function, *arguments))
    )
    receiver = given[0]
    if isinstance(receiver, Opaque) and receiver.is_given and has_rules(bound := getattr(receiver.example, name, None)):
        inputs = trace.inputs
        inputs.require(inputs.handles[int(receiver.handle.constant)], receiver.example)
        return bound, given[1:]
    member = inspect.getattr_static(type_of(receiver), name, None)
    return (member, given) if has_rules(member) else None


def _call_linear_map(trace: Trace, function: Opaque, tangents: tuple[Any, ...]) -> Any:
    like = Describer(trace, is_result=True).pattern(function.example.latest_result(), trace.site("result"))
    message = "cannot differentiate a pullback or differential that was made outside this call"
    diagnostic = trace.error("opaque-call", message, "make it inside the function")
    options: Any = {"description": "a linear map", "diagnostic": diagnostic}
    return callbacks.call_back(trace, function, tangents, repeats=True, like=like, **options)


def _may_keep(trace: Trace, function: Any, like: Any) -> bool:
    """Whether the call may store its arguments for a later one. A function that is called for its value does not."""
    if isinstance(function, MethodCall | Opaque) or like is None or type_of(like) in (int, bool):
        return True
    return _is_statement(trace)


def _is_statement(trace: Trace) -> bool:
    statements = ast.walk(trace.here.frame.definition.scope.node) if trace.here.frame else ()
    return any(isinstance(statement, ast.Expr) and statement.value is trace.node for statement in statements)


def _report_like(function: Any, arguments: tuple[Any, ...]) -> Opaque:
    """What such a library returns belongs to it too: a logger, a bar or a figure."""
    subject = arguments[0] if isinstance(function, MethodCall) else function
    return Opaque(Hole(FLOAT64), reported(subject_module(function, (subject,))))


def _call_tried(
    trace: Trace, function: Any, arguments: Any, keywords: Any, trial: trials.Trial, module: str, options: Any
) -> Any:
    given, package = (function, arguments, tuple(keywords.values())), module.partition(".")[0]
    stateful = [leaf for leaf in leaves_of(given) if isinstance(leaf, Opaque) and not is_unchanging(leaf)]
    reads_file = module.startswith("scipy.io") or bool(_READS_OUTSIDE.search(name_of(function)))
    wraps_python = isinstance(function, np.ufunc) and all(each.endswith("O") for each in function.types)
    sees_more = reads_file or wraps_python or _holds_callable(given[1:])
    sees_more |= package == "builtins" and name_of(function) != "type" and any(map(_is_namespace, arguments))
    trace.observed.is_repeatable &= not sees_more
    has_effects = trial.writes or trial.draws or "random" in module or sees_more
    pure = not (stateful or has_effects)
    is_of_dates = package == "datetime" and not name_of(function).endswith(_CLOCKS)
    pure = pure and (is_scientific(module) or package in _PURE or package == "builtins" or is_of_dates)
    if pure and is_known(given) and _is_data(trial.result):
        # Some functions draw from the system's entropy.
        again = trials.try_on_examples(trace, function, arguments, keywords)
        if pure := again is not None and trials.is_equal(again.result, trial.result):
            trace.observed.evaluations.append((function, arguments, keywords, trial.result))
            return adopt(trace, trial.result, is_new=True)
    like = Describer(trace, is_result=True, any_keys=True).pattern(trial.result, trace.site("result"))
    if trial.result is None and not stateful and not is_scientific(module):
        like = opaque_like()
    for leaf in leaves_of(given) if trial.writes else ():
        if isinstance(leaf, Array) and leaf.flags & SEALED:
            arrays.prepare_to_write(trace, leaf)
    if trial.is_view:
        seal(like)
    if is_scientific(module):
        like = result_types.of_either_kind(trace, like, name_of(function))
    is_in_place = trial.result is None if isinstance(function, MethodCall) else function in _IN_PLACE
    if is_in_place and is_scientific(module) and isinstance(arguments[0], Opaque):
        note_change(trace, arguments[0])
    for pointer in trial.sharing.pointers if is_sparse(type(trial.result)) else ():
        trace.kept.keep(pointer)
    # A container can hand back what it was given earlier.
    world = worlds.of_module(module) if stateful and package in ("builtins", "collections") else None
    keeps = bool(world) or (bool(worlds.of_objects(given)) and (trial.result is None or _is_statement(trace)))
    pure = pure and (_is_data(trial.result) or type(trial.result) in _UNCHANGING) and trial.result is not None
    effects: Any = {"pure": pure, "writes": trial.writes or keeps, "world": world, "keeps": keeps}
    effects["is_guess"] = reads_file or any(not is_sparse(each.cls) and "random" not in module for each in stateful)
    effects["recurs"] = pure and not is_scientific(module)  # which may draw from the system's entropy
    if not (has_effects or is_in_place or keeps or name_of(function).endswith(_NOT_READS)):
        tables = stateful or [like]
        effects["only_reads"] = all(map(rereading.is_tabular, tables))
    if is_followed := not trial.writes and recipes.is_followed(trace, function, arguments, trial.result):
        options["repeats"] = True
    result = callbacks.call_back(trace, function, arguments, keywords, like=like, **effects, **options)
    _forbid_sharing(trace, trial, given, result)
    if is_followed:
        recipes.make(trace, function, arguments, keywords, result)
    examples.remember(trace, result, trial.result)
    trial.sharing.note(trace, result, options["description"].strip("`"))
    return result


def _forbid_sharing(trace: Trace, trial: trials.Trial, given: Any, result: Any) -> None:
    """The latest call's arrays come back as copies, and a write could show that they were views of its arguments."""
    taken, made = ([leaf for leaf in leaves_of(each) if isinstance(leaf, Array)] for each in (given, result))
    handler = trace.observed.python_calls[-1].operation.attributes.handler
    if taken and made and not trial.is_view:  # for other numbers it may be, as `cg` returns a right side of zeros
        later_writes.await_write(trace, taken + made, lambda: setattr(handler, "must_copy", True))
    elif taken and made and not trial.writes:
        message = f"{handler.description} returns a view of an array that is then written, which it would not follow"
        error = DifferentiationError("write-through", message, handler.location, "pass it a copy")
        later_writes.refuse_write(trace, taken, error)


def seal(like: Any) -> None:
    """Compiled code gets copies of these arrays, so a write would not reach their owner."""
    for leaf in leaves_of(like):
        if isinstance(leaf, Array):
            leaf.flags = SEALED


def note_change(trace: Trace, owner: Opaque) -> None:
    if worlds.is_table(owner):
        trace.refuse(f"a `{owner.cls.__name__}` that the function is given is constant data", "change a copy of it")
    if is_sparse(owner.cls):
        trace.kept.change(None)


def _no_derivative(trace: Trace, name: str, module: str) -> DifferentiationError:
    reason = "which has no derivative in the library" if is_scientific(module) else "which has no Python source"
    reason = "which runs in Python" if module and is_standard(module) and "ctypes" not in module else reason
    written = trace.node.args if isinstance(trace.node, ast.Call) else []
    given = [each for each in written if not isinstance(each, ast.Constant)]
    constant = "its arguments through tg.without_derivative"
    constant = f"tg.without_derivative({ast.unparse(given[0])})" if len(given) == 1 else constant
    fix = f"register a rule with @tg.derivative(of={name}), or pass {constant}"
    return trace.error("opaque-call", f"cannot differentiate `{name}`, {reason}", fix)


def annotated(trace: Trace, value: Opaque, hint: Any) -> Any:
    like = result_types.like_annotation(trace, hint)
    return value if like is NOTHING else typed(trace, value, like)


def typed(trace: Trace, value: Opaque, like: Any) -> Any:
    message = "cannot differentiate this foreign value"
    diagnostic = trace.error("opaque-call", message, "register a rule for what made it")
    return callbacks.call_back(
        trace, _identity, (value,), description="the foreign code", pure=True, like=like, diagnostic=diagnostic
    )


def _identity(value: Any) -> Any:
    return value


def convert(trace: Trace, cls: type, *values: Any, by: Any = None) -> Any:
    """`cls(*values)`, or `by(*values)` as that class."""
    function = cls if by is None else _Converted(cls, by)
    problem = "a differentiated value reaches the result through a string"
    diagnostic = trace.error("string-conversion", problem, _TEXT_FIX)
    like = opaque_like("") if cls is str else cls()
    has_state = any(isinstance(leaf, Opaque) and leaf.cls not in (str, None) for leaf in leaves_of(values))
    pure = not has_state and not trace.here.handlers
    pure = pure and (cls is str or all(type_of(value) is not None for value in values))
    recurs = pure and all(leaf.cls is str for leaf in leaves_of(values) if isinstance(leaf, Opaque))
    options: Any = {"description": f"`{cls.__name__}`", "pure": pure, "recurs": recurs, "diagnostic": diagnostic}
    options["only_reads"] = has_state and all(rereading.is_tabular(x) or is_known(x) for x in values)
    return callbacks.call_back(trace, function, values, like=like, **options)


@dataclass(frozen=True)
class _Converted:
    cls: type
    function: Any

    def __call__(self, *values: Any) -> Any:
        return self.cls(self.function(*values))


@native(prelude.open_bar)
def _open_bar(trace: Trace, make: type, *arguments: Any, **options: Any) -> Any:
    return call(trace, make, (None, *arguments), options)


def _opaque_error(trace: Trace, value: Opaque, use: str) -> DifferentiationError:
    if value.cls is not None:
        kind = f"an array of dtype {value.example.dtype}" if value.cls is np.ndarray else f"a `{type_name(value)}`"
        advice = "convert it to a plain array of numbers first"
        return trace.error("unsupported", f"{kind} cannot be used {use}", advice)
    fix = "convert it with float(), int() or bool(), or assign it with an annotation, as in `y: float = ...`"
    return trace.error("opaque-value", f"the type of this foreign value is not known, so it cannot be used {use}", fix)


def refuse_opaque(trace: Trace, value: Opaque, use: str) -> NoReturn:
    raise _opaque_error(trace, value, use)


def is_array_subclass(value: Any) -> bool:
    return isinstance(value, Opaque) and value.cls not in (None, np.ndarray) and issubclass(value.cls, np.ndarray)


def refuse_subclasses(trace: Trace, values: Any) -> None:
    """A masked array or a matrix has its own meaning for NumPy's functions, which the library would pass over."""
    for leaf in leaves_of(values):
        if is_array_subclass(leaf):
            refuse_opaque(trace, leaf, "as an array")


def assumed_float(trace: Trace, value: Opaque, use: str) -> Any:
    """Refuse the value, but go on: if the call behind it is differentiated, that is the error to report."""
    if value.cls is not None or not trace.here.recovers or not trace.here.depth:
        refuse_opaque(trace, value, use)
    trace.observed.doubts.append(_opaque_error(trace, value, use))
    return convert(trace, float, value)
