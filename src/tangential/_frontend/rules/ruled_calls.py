"""What every call under a rule has in common: its values in order, and what it may not do to them."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tangential._declarations import Rule
from tangential._declarations.interfaces import place_of_default
from tangential._diagnostics import DifferentiationError
from tangential._frontend.admission import examples
from tangential._frontend.boundary.forbidding import forbid
from tangential._frontend.machine import arrays, scalars
from tangential._frontend.running.handlers import name_of
from tangential._frontend.running.python_rules import ruled_write
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.layouts import layouts_in
from tangential._frontend.values.queries import keys_of, leaves_of
from tangential._frontend.values.stand_ins import SEALED, Array, Cells, Keywords, Object, Reference
from tangential._ir.nodes import Failure, Raising
from tangential._source.origins import is_library, module_of


class Call:
    """A call's values, in the order of the original's parameters. Raises TypeError if they do not fit."""

    def __init__(
        self, trace: Trace, function: Any, signature: inspect.Signature, arguments: tuple[Any, ...], keywords: Keywords
    ) -> None:
        bound = signature.bind(*arguments, **keywords)
        for name, parameter in signature.parameters.items():
            if name not in bound.arguments and parameter.default is not parameter.empty:
                place = None if is_library(module_of(function)) else place_of_default(function, name)
                inputs = trace.inputs
                default = inputs.trusted(parameter.default) if place is None else inputs.default(function, place, False)
                bound.arguments[name] = default
        self.count, self.names = len(bound.args), tuple(bound.kwargs)
        self.values = [*bound.args, *bound.kwargs.values()]
        self.examples = examples.Inventor(trace, with_data=False).example(tuple(self.values))

    def split(self, values: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return tuple(values[: self.count]), dict(zip(self.names, values[self.count :], strict=True))

    def positions(self, rule: Rule) -> list[int]:
        count = len(self.values)
        return [position % count for position in rule.positions(self.examples) if position < count]


def forbid_others(trace: Trace, call: Call, covered: Any, levels: Sequence[Level], rule: Rule) -> None:
    for position, value in enumerate(call.values):
        if position not in covered:
            name, spelled = name_of(rule.target), rule.parameters.interface.spell_positions((position,))
            message = f"`{name}` is given a differentiated value for {spelled}, which no rule of it covers"
            fix = "add it to the rule's `wrt`, or pass it through tg.without_derivative"
            if rule.builtin and rule.target.__name__.startswith("_"):  # a step of the library's, unknown to the user
                message = f"the {spelled} of this operation has to be constant, but is differentiated"
                fix = "use a dense array, or pass it through tg.without_derivative"
            code = "unknown-derivative" if rule.builtin else "outside-rule"
            for level in levels:
                forbid(trace, value, level, trace.error(code, message, fix))


def _memory_of(value: Any, seen: set[Object]) -> list[Any]:
    """The keys under which writes to the value are noted."""
    found: list[Any] = []
    for leaf in leaves_of(value, seen):
        if isinstance(leaf, Array | Reference):
            found += [leaf.pointer] if isinstance(leaf, Array) else layouts_in(leaf)
    return found


@contextmanager
def unwritten(trace: Trace, function: Any, copies: Sequence[Any], originals: Sequence[Any]) -> Iterator[None]:
    """Refuses writes to the copies. What foreign code may have written is compared when it has run."""
    seen: set[Object] = set()
    keys, clock = _memory_of(tuple(copies), seen), trace.buffers.clock
    before = {each: each.fields.copy() for each in seen if each.cls is not Cells}
    error = ruled_write(function, trace.location)
    yield
    changed = any(
        len(each.fields) != len(old)
        or any(each.fields[key] is not old[key] for key in keys_of(old) if key in keys_of(each.fields))
        for each, old in before.items()
    )
    times = {key: time for key in keys if (time := trace.buffers.written.get(key, 0)) > clock}
    if changed or not trace.buffers.callback_writes.issuperset(times.values()):
        raise error
    for copy, original in zip(copies, originals, strict=True):
        these, those = ([leaf for leaf in leaves_of(x) if isinstance(leaf, Array)] for x in (copy, original))
        for this, that in zip(these, those, strict=True) if len(these) == len(those) else ():
            if this.pointer in times and this is not that:
                _require_equal(trace, this, that, Failure(Raising(DifferentiationError, error.args), ""))


def _require_equal(trace: Trace, this: Array, that: Array, failure: Failure) -> None:
    builder = trace.builder

    def compare(indices: Any) -> None:
        new, old = (scalars.lift(trace, arrays.load(trace, array, indices)).parts for array in (this, that))
        for left, right in zip(new, old, strict=True):
            is_nan = builder.scalar("not_equal", right, right)
            builder.check(builder.scalar("or", builder.scalar("equal", left, right), is_nan), failure)

    arrays.for_each(trace, this.shape, compare, independent=False)


def shares_memory(value: Any, other: Any) -> bool:
    these: set[Object] = set()
    those: set[Object] = set()
    return not set(_memory_of(value, these)).isdisjoint(_memory_of(other, those)) or not these.isdisjoint(those)


def seal(trace: Trace, original: Any, copy: Any, name: str) -> None:
    """Python would give the value itself where compiled code has a copy, so neither may change afterwards."""
    seen: set[Object] = set()
    trace.buffers.watch([*_memory_of((original, copy), seen), *seen], name)
    for leaf in leaves_of(copy):
        if isinstance(leaf, Array) and leaf.dtype.kind in "fc":
            leaf.flags |= SEALED


_NOT_COMPILABLE = {"unsupported", "opaque-value", "not-constant", "unstable-type", "float-exception", "type-conflict"}
_NOT_COMPILABLE |= {"cyclic-structure", "too-large"}


@contextmanager
def compiled_if_possible(trace: Trace, label: object, is_builtin: bool = False) -> Iterator[bool]:
    """Gives True at first. If that code is refused, the function is traced again and this gives False."""
    site = trace.site(label)
    if is_builtin or trace.plan.has(Decision.REFUSED, site):
        yield is_builtin
        return
    try:
        with trace.at(recovers=False):
            yield True
    except DifferentiationError as error:
        if error.code in _NOT_COMPILABLE:
            trace.plan.retrace(Decision.REFUSED, site)
        raise
