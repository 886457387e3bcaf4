"""The Python function that guards a call, enters its compiled code, and hands back the results and the effects."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend import exchange, heap
from tangential._frontend.exporting import Exporter
from tangential._frontend.preamble import Admitted
from tangential._frontend.replacing import replace_field
from tangential._frontend.tracing import Trace, is_callers, is_new
from tangential._frontend.values import UNBOUND, Reference
from tangential._ir.aliases import Aliases
from tangential._ir.nodes import POINTER, Operation, Program, Replacement


def span(*arrays: np.ndarray) -> list[Any]:
    """One buffer over the memory of all the arrays, then the offset and steps of each in it."""
    size, bounds = arrays[0].itemsize, [byte_bounds(array) for array in arrays]
    low, high = min(first for first, _ in bounds), max(last for _, last in bounds)
    lowest = next(array for array, (first, _) in zip(arrays, bounds, strict=True) if first == low)
    start = (
        lowest[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in lowest.strides)]
        if lowest.ndim
        else lowest
    )
    found: list[Any] = [as_strided(start, ((high - low) // size,), (size,))]
    for array in arrays:
        places = (array.__array_interface__["data"][0] - low, *array.strides)
        if any(place % size for place in places) or not array.flags.aligned:
            raise exchange.Misfit
        found.append([place // size for place in places])
    return found


def overlap(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> bool:
    for this in these:
        for that in those:
            if this is that or ((this.base is not None or that.base is not None) and np.may_share_memory(this, that)):
                return True
    return False


def _any_share(arrays: Sequence[np.ndarray]) -> bool:
    ordered = sorted((byte_bounds(array), position) for position, array in enumerate(arrays) if array.size)
    open_: list[tuple[int, int]] = []
    for (low, high), position in ordered:
        open_ = [(end, other) for end, other in open_ if end > low]
        if any(np.shares_memory(arrays[position], arrays[other]) for _, other in open_):
            return True
        open_.append((high, position))
    return False


def _aliased_write(location: Location | None, what: str = "a differentiated value") -> DifferentiationError:
    message = f"{what} is reachable by two paths, and the function writes to it"
    return DifferentiationError("aliased-write", message, location, "pass a copy for one of the paths")


def _can_span(array: np.ndarray) -> bool:
    whole = all(stride % array.itemsize == 0 for stride in array.strides)
    return array.dtype == exchange.storage_dtype(array.dtype) and array.dtype.isnative and array.flags.aligned and whole


def _writes_an_array(operation: Operation) -> bool:
    """As opposed to a record or a list, which may share a class with one."""
    return operation.name != "reserve" and "field" not in operation.attributes


def _may_write_an_input(operation: Operation) -> bool:
    is_fresh = operation.name != "callback" and operation.operands and is_new(operation.operands[0])
    return _writes_an_array(operation) and not is_fresh


class Script(NamedTuple):
    """What the runtime adds to the function, as source. `after` runs before the effects are handed over."""

    finish: str  # returns, with `{}` for the result
    before: str = ""
    after: str = ""
    controls: str = ""  # more arguments for the native code
    recording: str = ""  # for the foreign code that has effects


class Boundary:
    """Built in steps: the exports end the trace, the writes are then known, and activity after differentiation."""

    def __init__(self, trace: Trace, location: Location | None) -> None:
        self.trace, self.inputs, self.location = trace, trace.inputs, location
        self.exporter = Exporter(trace, at_end=True)
        self.effects: list[str] = []
        self.assigned: list[tuple[Admitted, str, str]] = []  # an object, a field, and the effect that sets it
        self.result = "None"
        self.written: list[Admitted] = []
        self.viewed: list[Admitted] = []  # the result may hold a view of these
        self.changed: list[Admitted] = []
        self.writes_linked = False  # to the lists in memory, or to what they hold
        self.writes_items = False  # to what they hold

    def export(self, result: Any) -> None:
        trace, inputs, exporter = self.trace, self.inputs, self.exporter
        for record in () if trace.stage else list(inputs.objects):
            value = record.stand_in
            if isinstance(value, Reference) and record.store is None:
                self.changed.append(record)
                self.effects.insert(0, exporter.identity(value, record.variable))
                self.effects.append(exporter.expression(value))
            elif isinstance(value, Reference) or inputs.has_changed(value):
                self.changed.append(record)
                if record.store is None:
                    statements = exporter.assignments(value, record.variable, record.initial)
                    self.effects += statements.values()
                    self.assigned += [(record, name, text) for name, text in statements.items() if name is not None]
                elif (new := heap.read(trace, value, "value")) is not UNBOUND:
                    self.effects.append(exporter.rebinding(record.store, exporter.expression(new)))
        self.result = exporter.expression(result)

    def finish_journal(self) -> None:
        """An object that changes only on the way to a failure needs the same guards as any other that changes."""
        journal = self.trace.journal
        journal.note_objects_in_memory()
        self.changed = list(({id(record): record for record in self.changed} | journal.records).values())
        self.exporter.needs_exchange |= journal.needs_exchange

    def find_replacements(self) -> list[Replacement]:
        found = {text: replace_field(self.exporter, record, name, text) for record, name, text in self.assigned}
        self.effects = [found[text][1] if text in found else text for text in self.effects]
        return [replacement for replacement, _ in found.values() if replacement is not None]

    def find_writes(self, program: Program) -> None:
        """Marks the trace stale if an argument that is written was taken in a way that only serves for reading."""
        trace, hints = self.trace, self.trace.hints
        aliases, parameters = Aliases(program), program.entry.body.parameters
        operations = [operation for function in program.functions() for operation in function.body.walk()]
        written, merged, arrays = (
            {group.root() for operation in filter(test, operations) for group in aliases.written_by(operation)}
            for test in (None, _writes_an_array, _may_write_an_input)
        )
        self.written = [record for record in self.inputs.arrays if aliases.of(record.stand_in.pointer) in arrays]
        for record in self.inputs.arrays:
            # Differentiation goes by classes, and would take the array itself to be written.
            if record.paths > 1 and aliases.of(record.stand_in.pointer) in merged - arrays:
                trace.stale |= record.site not in hints.kept_apart
                hints.kept_apart.add(record.site)
        linked = {aliases.of(parameters[position]) for position in self.inputs.linked}
        records = any(isinstance(key, heap.Layout) and not key.is_list for key in trace.written)
        self.writes_linked = not linked.isdisjoint(written)
        self.writes_items = self.writes_linked and (records or not linked.isdisjoint(arrays))
        if self.writes_linked:
            self._keep_identities()
        viewed = {aliases.of(array.pointer) for array in self.exporter.arrays}
        self.viewed = [record for record in self.inputs.arrays if aliases.of(record.stand_in.pointer) in viewed]
        for record in self.viewed:
            if not record.value.flags.c_contiguous and _can_span(record.value):
                self._span([record])
        for record in self.changed:
            if record.site not in hints.written:
                hints.written.add(record.site)
                trace.stale |= any(
                    str(site).startswith(record.site) and type(fact) in (int, bool)
                    for site, fact in self.inputs.facts.items()
                    if isinstance(site, str)
                )
        for record in self.written:
            trace.stale |= record.site not in hints.written and not record.value.flags.writeable
            hints.written.add(record.site)
            group = [
                other
                for other in self.inputs.arrays
                if other is record or np.may_share_memory(record.value, other.value)
            ]
            if len(group) > 1 or (not record.value.flags.c_contiguous and _can_span(record.value)):
                self._span(group)

    def _keep_identities(self) -> None:
        """A list that is written back is read from memory, where only a record of its own knows which object it is."""
        hints = self.trace.hints
        lists = tuple(record.stand_in for record in self.inputs.records() if isinstance(record.stand_in, Reference))
        if sites := set(filter(is_callers, heap.copied_in(lists))) - hints.on_heap:
            hints.on_heap |= sites
            hints.layouts.clear()
            self.trace.stale = True

    def _span(self, group: list[Admitted]) -> None:
        spans = self.trace.hints.spans
        if len({record.value.dtype for record in group}) > 1 or not all(_can_span(record.value) for record in group):
            raise _aliased_write(self.location, "an array of a dtype that has to be converted")
        numbers = {spans.get(record.site) for record in group}
        if len(numbers) > 1 or None in numbers:
            number = max(spans.values(), default=0) + 1
            spans.update({site: number for site, old in spans.items() if old in numbers})
            spans.update({record.site: number for record in group})
            self.trace.stale = True

    @property
    def has_effects(self) -> bool:
        return bool(self.written or self.changed or self.writes_linked)

    def _sharing_guards(self, active: set[int]) -> tuple[list[str], list[str]]:
        """Guards, and then the tests for a call that has to be refused."""
        inputs, spans, name = self.inputs, self.trace.hints.spans, self.inputs.name_of
        guards, refusals = list(inputs.array_lines), []
        error = f"raise {name(_aliased_write)}({name(self.location)})"

        def listed(records: Any) -> str:
            return "(" + "".join(f"{record.variable}, " for record in records) + ")"

        for number, (_, members) in inputs.spans.items():
            guards.append(f"span{number} = {name(span)}{listed(members)}")
        for record in (*self.written, *self.viewed):
            if record.site not in spans and record.value.flags.c_contiguous:
                guards.append(f"if not {record.variable}.flags.c_contiguous: return MISS")
        for record in self.written:
            writable = record.value.flags.writeable
            guards.append(f"if {'not ' * writable}{record.variable}.flags.writeable: return MISS")
            apart = [
                each
                for each in inputs.arrays
                if each is not record and spans.get(each.site, -1) != spans.get(record.site, -2)
            ]
            if apart:
                guards.append(f"if {name(overlap)}({listed([record])}, {listed(apart)}): return MISS")
            pointer = record.stand_in.pointer
            if pointer in inputs.seeded or self.positions[pointer] in active:
                members = inputs.spans[spans[record.site]][1] if record.site in spans else [record]
                if record.paths > 1:
                    refusals.append(error)
                elif len(members) > 1:
                    refusals.append(f"if {name(_any_share)}({listed(members)}): {error}")
        guards = self._with_shortcut(guards)
        for record in {id(each): each for each in (*self.changed, *inputs.distinct)}.values():
            others = [
                o for o in (*inputs.objects, *inputs.arrays) if o is not record and type(o.value) is type(record.value)
            ]
            if others and record.value is not None:
                guards.append(
                    f"if {' or '.join(f'{record.variable} is {other.variable}' for other in others)}: return MISS"
                )
        if inputs.linked and self.has_effects:
            imported = "[given for given, _ in exchange.arrays]"
            mine = inputs.arrays if self.writes_items else self.written
            records = [each for each in inputs.objects if each.value is not None] if self.writes_items else self.changed
            tests = [
                f"{name(overlap)}({listed(mine)}, {imported})",
                *(f"id({record.variable}) in exchange.imported" for record in records),
            ]
            if self.writes_items:
                tests.append(f"{name(_any_share)}({imported})")
                tests += ["exchange.shared"] * any(position in active for position in inputs.linked)
            refusals.append(
                f"if {' or '.join(tests)}: raise {name(_aliased_write)}({name(self.location)}, 'an item of a list')"
            )
        return guards, refusals

    def _with_shortcut(self, guards: list[str]) -> list[str]:
        """One native call stands for all the guards of the arrays, if they need no conversion."""
        inputs, written, expected = self.inputs, set(map(id, self.written)), []
        for record in inputs.arrays:
            array, is_written = record.value, id(record) in written
            if not _can_span(array) or (is_written and not array.flags.carray):
                return guards
            extents = [-extent.low if extent.constant is None else extent.constant for extent in record.stand_in.shape]
            expected += [is_written, id(array.dtype), array.ndim, *extents]
        if inputs.spans or not expected:
            return guards
        variables = [record.variable for record in inputs.arrays]
        passed = [extent for record in inputs.arrays for extent in record.extents]
        return [
            f"extents = fits({inputs.name_of(np.array(expected, np.int64))}, {', '.join(variables)})",
            "if extents is not False:",
            f"    [{', '.join(passed)}] = extents",
            *(f"    {variable}_data = {variable}" for variable in variables),
            "else:",
            *(f"    {guard}" for guard in guards),
        ]

    def note_positions(self, program: Program) -> None:
        """Before the program is rewritten."""
        self.recycled = {at for replacement in program.replacements for at, _ in replacement.arrays}
        operations = (operation for function in program.functions() for operation in function.body.walk())
        self.has_foreign_effects = any(o.name == "callback" and o.attributes["handler"].place for o in operations)
        self.positions = {
            value: at for at, value in enumerate(self.trace.entry.body.parameters) if value.type is POINTER
        }

    def overwritten(self) -> str:
        """An expression for the caller's arrays that the native code may write to."""
        spare = [each for each in self.inputs.arrays if self.positions.get(each.stand_in.pointer) in self.recycled]
        arrays = [record.variable for record in (*self.written, *spare) if record.value.flags.writeable]
        linked = "*(given for given, _ in exchange.arrays if given.flags.writeable)"
        return f"[{', '.join(arrays + [linked] * self.writes_items)}]"

    def source(self, active: set[int], script: Script) -> str:
        trace, inputs, journal = self.trace, self.inputs, self.trace.journal
        guards, refusals = self._sharing_guards(active)
        has_state = bool(inputs.handles) or trace.rechecks
        records = bool(script.recording) and self.has_foreign_effects
        exchanges = (trace.needs_exchange and has_state) or self.exporter.needs_exchange or inputs.linked or records
        writes = self.writes_linked or any(isinstance(record.stand_in, Reference) for record in self.changed)
        handles = len(inputs.handles)
        opening = [f"exchange = {inputs.name_of(exchange.Exchange)}(Memory(), [None] * {handles}, {writes})"] * bool(
            exchanges
        )
        tried = itertools.chain(inputs.lines, guards, ["pass"])
        errors = inputs.name_of((LookupError, AttributeError, ValueError, TypeError, exchange.Misfit))
        lines = [*opening, "try:", *(f"    {line}" for line in tried), f"except {errors}: return MISS", *refusals]
        given = "".join(f"{parameter}, " for parameter in inputs.parameters) + script.controls
        lines += [f"exchange.recording = {script.recording}"] * records + script.before.splitlines()
        if exchanges:
            lines.append(f"exchange.objects[:{handles}] = [{', '.join(inputs.handles)}]")
            if trace.rechecks:
                lines.append(f"exchange.unchanged = lambda: all([{', '.join(inputs.stable)}])")
            lines += ["memory = exchange.memory"] * journal.has_pointers
            call = [f"with exchange: r = entry({given}exchange.memory)", "exchange.forget()"]
        elif trace.needs_exchange:
            # Most callbacks only word an error, so the first that runs makes the exchange.
            forget = f"{inputs.name_of(exchange.RUNNING)}.pop(id(memory), None)"
            lines.append("memory = Memory()")
            call = [f"try: r = entry({given}memory)", f"finally: {forget}"]
        else:
            lines += ["memory = Memory()"] * journal.has_pointers
            call = [f"r = entry({given}{'memory' * journal.has_pointers})"]
        lines += journal.opening()
        if (journal.statements or self.writes_linked) and not trace.stage:
            recover = f"{inputs.name_of(journal.recovery(self.writes_linked))}(globals(), locals())"
            call = ["try:", *(f"    {line}" for line in call), "except BaseException:", f"    {recover}", "    raise"]
        copied = [r.variable for r in self.written if r.site not in trace.hints.spans and r.value.flags.writeable]
        if copied:
            call = ["try:", *(f"    {line}" for line in call), "finally:"]
            call += [
                f"    if {variable}_data is not {variable}: {variable}[...] = {variable}_data" for variable in copied
            ]
        lines += [*call, "memory = r[-1]", *script.after.splitlines(), *self.effects]
        lines += ["exchange.write_back()"] * (self.writes_linked and not trace.stage)
        lines += script.finish.format(self.result).splitlines()
        return "def run(function, arguments, keywords, settings):\n" + "".join(f"    {line}\n" for line in lines)
