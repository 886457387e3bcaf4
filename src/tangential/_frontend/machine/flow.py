"""Control flow: branches, loops, and the exits that leave them early.

`break`, `continue`, `return` and a caught exception each go to a numbered target, through the variable "exit". When
only one arm of a branch goes on, the code that follows is traced inside that arm. The branch stays pending until the
target, or the end of the enclosing region, is reached.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from tangential._frontend.machine import patterns, scalars
from tangential._frontend.state.store import Epoch
from tangential._frontend.state.trace import Stopped, Trace
from tangential._frontend.values.holes import holes_of
from tangential._frontend.values.numbers import boolean, integer, is_mixed, is_number, mixture_of
from tangential._frontend.values.queries import keys_of
from tangential._frontend.values.stand_ins import NOTHING, UNBOUND, Marker, Object, Variant
from tangential._ir.nodes import FALSE, INT, LARGEST_INT, NO_ATTRIBUTES, TRUE, Attributes, Op, Region, Value, constant

_MOST_TRIALS = 12
DEEPEST_NEST = 8
_IDENTITY = Marker("identity")
Assigned = tuple[tuple[Object, str, bool], ...]
NO_TARGETS: frozenset[int] = frozenset()


class Unsettled(Exception):
    """What a loop carries keeps changing its type."""


class Ending(NamedTuple):
    result: Any
    falls: bool
    targets: frozenset[int] = NO_TARGETS

    @property
    def is_dead(self) -> bool:
        return not self.falls and not self.targets


class Arm(NamedTuple):
    region: Region
    epoch: Epoch
    changes: dict[Object, Any]
    ending: Ending


class Pending(NamedTuple):
    condition: Value
    holds: bool
    other: Arm
    site: object


def run(trace: Trace, body: Callable[[], Any]) -> Ending:
    """Trace `body`, and close the branches that it leaves pending."""
    mark = len(trace.store.pending)
    return _close(trace, _attempt(trace, body), mark)


def _attempt(trace: Trace, body: Callable[[], Any]) -> Ending:
    here, node, location = trace.here, trace.node, trace.builder.location
    try:
        return Ending(body(), True)
    except Stopped as stop:
        return Ending(NOTHING, False, stop.targets)
    finally:
        trace.here, trace.node, trace.builder.location = here, node, location


def _close(trace: Trace, ending: Ending, mark: int) -> Ending:
    builder = trace.builder
    while len(trace.store.pending) > mark:
        condition, holds, other, site = trace.store.pending.pop()
        arm = Arm(builder.region, *trace.store.roll_back(), ending)
        assert arm.region.parent is not None
        builder.region = arm.region.parent
        ending = _join_branch(trace, condition, (arm, other) if holds else (other, arm), site)
    return ending


def flatten(trace: Trace, mark: int) -> None:
    """Make one branch of the many that early exits have opened since `mark`, as deep nests compile slowly."""
    if len(trace.store.pending) > mark + DEEPEST_NEST:
        proceed(trace, _close(trace, Ending(None, True), mark))


def run_inside(trace: Trace, region: Region, body: Callable[[], Any]) -> Arm:
    """Trace `body` in a region, and undo its changes to objects."""
    with trace.builder.inside(region):
        trace.store.begin()
        ending = run(trace, body)
        return Arm(region, *trace.store.roll_back(), ending)


def _open_arm(trace: Trace, condition: Value, holds: bool) -> Region:
    region = trace.builder.open(Op.IF)
    assume(region, condition, holds)
    return region


def assume(region: Region, condition: Value, holds: bool) -> None:
    region.known["fact", condition] = TRUE if holds else FALSE
    if operation := condition.operation:
        if operation.name is Op.XOR and operation.operands[1] is TRUE:
            assume(region, operation.operands[0], not holds)
        elif operation.name == ("and" if holds else "or"):
            for operand in operation.operands:
                assume(region, operand, holds)


def decided(trace: Trace, condition: Value) -> bool | None:
    region: Region | None = trace.builder.region if condition.constant is None else None
    while region is not None:
        if (fact := region.known.get(("fact", condition))) is not None:
            return fact is TRUE
        region = region.parent
    return condition.constant


def branch(trace: Trace, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if (outcome := decided(trace, condition)) is not None:
        return then() if outcome else otherwise()
    trace.journal.commit()  # here rather than in each arm that raises, which then stays a plain check
    builder, site = trace.builder, trace.site()
    first = run_inside(trace, _open_arm(trace, condition, True), then)
    if first.ending.is_dead:
        _emit_failure(trace, condition, first.region)
        return otherwise()
    second = run_inside(trace, _open_arm(trace, condition, False), otherwise)
    if first.ending.falls != second.ending.falls and not second.ending.is_dead:
        going, other = (first, second) if first.ending.falls else (second, first)
        trace.store.pending.append(Pending(condition, going is first, other, site))
        builder.region = going.region
        trace.store.resume(going.epoch, going.changes)
        return proceed(trace, going.ending)
    return proceed(trace, _join_branch(trace, condition, (first, second), site))


def _emit_failure(trace: Trace, condition: Value, region: Region) -> None:
    builder = trace.builder
    if [operation.name for operation in region.operations] == [Op.CHECK]:
        location, (check,) = builder.location, region.operations
        builder.location = check.location
        builder.check(builder.invert(condition), check.attributes.failure, *check.operands[1:])
        builder.location = location
    else:
        builder.close_if(condition, region, builder.open(Op.IF))
    assume(builder.region, condition, False)


def proceed(trace: Trace, ending: Ending, arrived: int = 0) -> Any:
    """Go on along the paths whose exit is `arrived`, and set the others aside."""
    if not ending.falls:
        raise Stopped(ending.targets)
    if ending.targets:
        builder, condition = trace.builder, exits_to(trace, arrived)
        leaving = Arm(builder.open(Op.IF), Epoch(0), {}, Ending(NOTHING, False, ending.targets))
        trace.store.pending.append(Pending(condition, True, leaving, trace.site()))
        builder.region = _open_arm(trace, condition, True)
        trace.store.begin()
    if ending.targets or arrived:
        trace.store.write(trace.store.control)["exit"] = 0
    return ending.result


def exits_to(trace: Trace, target: int) -> Value:
    going_to = scalars.lift(trace, trace.store.control.fields["exit"]).value
    return trace.builder.scalar("equal", going_to, constant(target, INT))


def escape(trace: Trace, target: int, payload: Any = NOTHING) -> NoReturn:
    trace.store.write(trace.store.control).update({"exit": target, target: payload})
    raise Stopped(frozenset((target,)))


def catch(trace: Trace, target: int, body: Callable[[], Any]) -> Any:
    """The result of `body`, or the payload with which it escaped to `target`."""
    mark = len(trace.store.pending)
    ending = _attempt(trace, body)
    waiting = trace.store.pending[mark:]
    if target not in ending.targets and not (waiting and any(target in each.other.ending.targets for each in waiting)):
        return proceed(trace, ending)
    if ending.falls:
        trace.store.write(trace.store.control).update({"exit": target, target: ending.result})
        ending = Ending(NOTHING, False, frozenset((target,)))
    ending = _close(trace, ending, mark)
    payload = trace.store.write(trace.store.control).pop(target, NOTHING)
    return proceed(trace, Ending(payload, True, ending.targets - {target}), target)


def narrowed(trace: Trace, value: Variant) -> Any:
    """The variant without the alternatives that the branches taken have ruled out."""
    remaining = {}
    for tag, alternative in value.alternatives.items():
        outcome = decided(trace, has_tag(trace, value, tag))
        if outcome:
            return alternative
        if outcome is None:
            remaining[tag] = alternative
    if not remaining:
        raise Stopped
    if len(remaining) == 1:
        return next(iter(remaining.values()))
    return value if len(remaining) == len(value.alternatives) else Variant(value.tag, remaining)


def has_tag(trace: Trace, value: Variant, tag: int) -> Value:
    return trace.builder.scalar("equal", value.tag, constant(tag, INT))


def split(trace: Trace, value: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of whichever alternative a variant holds."""
    value = narrowed(trace, value) if isinstance(value, Variant) else value
    if not isinstance(value, Variant):
        return function(value)
    # Those likely to fail come first, and so become plain checks.
    *first, last = sorted(value.alternatives.items(), key=lambda item: item[1] is not None and item[1] is not UNBOUND)

    answers: list[Any] = []

    def answer(alternative: Any) -> Any:
        answers.append(function(alternative))
        return answers[-1]

    def from_position(position: int) -> Any:
        if position == len(first):
            return answer(last[1])
        tag, alternative = first[position]
        is_it = has_tag(trace, value, tag)
        return branch(trace, is_it, lambda: answer(alternative), lambda: from_position(position + 1))

    result = from_position(0)
    if len(first) == 1 and len(answers) == 2 and set(map(id, answers)) == {id(True), id(False)}:
        is_first = has_tag(trace, value, first[0][0])  # a branch on this narrows the variant
        return boolean(is_first if answers[0] else trace.builder.invert(is_first))
    return result


def split_all(trace: Trace, values: Any, function: Callable[..., Any]) -> Any:
    for position, value in enumerate(values):
        if isinstance(value, Variant):
            before, after = values[:position], values[position + 1 :]
            return split(trace, value, lambda one: split_all(trace, (*before, one, *after), function))  # noqa: B023
    return function(*values)


def _field(target: Object, fields: Any, key: Any) -> Any:
    return fields[key] if isinstance(fields, list) else fields.get(key, patterns.absent(target.cls))


def _keys(trace: Trace, target: Object, versions: list[Any]) -> Iterable[Any]:
    if not isinstance(target.fields, list):
        keys = dict.fromkeys(key for fields in versions for key in fields)
        for fields in versions if issubclass(target.cls, dict) else ():
            trace.plan.note_order(target.site, fields, keys)
        return keys
    return keys_of(versions[0])


def _require_fixed_lengths(trace: Trace, paths: list[dict[Object, Any]]) -> None:
    """Of the lists that these paths change. All that differ go to memory at once, which saves an attempt for each."""
    lists = (target for changes in paths for target in changes if isinstance(target.fields, list))
    if sites := {each.site for each in lists if len({len(path.get(each, each.fields)) for path in paths}) > 1}:
        trace.store.move_to_heap(sites)


def _assign(target: Object, fields: Any, key: Any, value: Any) -> None:
    if value is patterns.absent(target.cls) and not isinstance(fields, list):
        fields.pop(key, None)
    else:
        fields[key] = value


def _join_branch(trace: Trace, condition: Value, arms: tuple[Arm, Arm], site: object) -> Ending:
    def close() -> list[Value]:
        then, otherwise = arms[0].region, arms[1].region
        if then.operations or otherwise.operations or then.outputs:
            return trace.builder.close_if(condition, then, otherwise)
        return []

    return join(trace, arms, site, close)


def join(trace: Trace, arms: Any, site: object, close: Callable[[], list[Value]], by_value: bool = True) -> Ending:
    """Give the arms their outputs, `close` them, and take on what they changed. There are one or two."""
    builder = trace.builder
    alive = [arm for arm in arms if not arm.ending.is_dead]
    merger = patterns.Merger(trace, site, builder.region, by_value)
    merger.moved = []
    _require_fixed_lengths(trace, [arm.changes for arm in alive])
    if alive:
        merger.left, merger.right = alive[0].changes, alive[-1].changes
    slots: list[tuple[Any, Any, Any, list[Any]]] = []

    def add(target: Any, key: Any, values: list[Any]) -> None:
        merger.site = site, key if isinstance(key, str) else None
        slots.append((target, key, merger.cover(values[0], values[-1]), values))

    add(None, None, [arm.ending.result for arm in arms])
    updated: dict[Object, Any] = {}
    for target in dict.fromkeys(target for arm in alive for target in arm.changes):
        versions = [None if arm.ending.is_dead else arm.changes.get(target, target.fields) for arm in arms]
        present = [fields for fields in versions if fields is not None]
        updated[target] = present[0].copy()
        for key in _keys(trace, target, present):
            values = [NOTHING if fields is None else _field(target, fields, key) for fields in versions]
            if not (values[0] is values[-1] and key in keys_of(target.fields) and target.fields[key] is values[0]):
                add(target, key, values)
    moved: dict[Object, None] = {}
    for target in merger.moved:
        if target not in moved:
            moved[target] = None
            for key in keys_of(target.fields):
                add(target, key, [target.fields[key] if target.born is arm.epoch else NOTHING for arm in arms])
            if target.identity is not None:
                identities = [integer(target.identity) if target.born is arm.epoch else NOTHING for arm in arms]
                add(target, _IDENTITY, identities)

    copied = []
    for position, arm in enumerate(arms):
        extractor = patterns.Extractor(trace, arm.changes)
        with builder.inside(arm.region):
            for _, _, pattern, values in slots:
                extractor.extract(pattern, values[position])
        arm.region.outputs = extractor.values
        copied += extractor.copied
    # A small array that was made in an arm, and leaves it once, has simply moved: its copy may be written.
    uses = Counter(source for elements in dict.fromkeys(copied) for source in elements.sources)
    for elements in copied:
        have_moved = (uses[each] == 1 and any(arm.region.contains(each) for arm in arms) for each in elements.sources)
        elements.exclusive = len(elements.sites) == 1 and not elements.is_second_hand and all(have_moved)

    fill = patterns.filled_from(close())
    for target, fields in updated.items():
        frozen, target.frozen = target.frozen, None
        trace.store.write(target)
        target.fields, target.frozen = fields, frozen
    for target in moved:
        target.born = target.epoch = trace.store.epochs[-1]
    result = patterns.instantiate(trace, slots[0][2], fill)
    for target, key, pattern, _ in slots[1:]:
        if key is _IDENTITY:
            target.identity = scalars.lift(trace, patterns.instantiate(trace, pattern, fill)).value
        else:
            _assign(target, target.fields, key, patterns.instantiate(trace, pattern, fill))
    return Ending(result, any(arm.ending.falls for arm in arms), NO_TARGETS.union(*(a.ending.targets for a in arms)))


def loop(
    trace: Trace,
    limit: Value,
    step: Callable[[Value], Value],
    assigned: Assigned = (),
    attributes: Attributes = NO_ATTRIBUTES,
) -> None:
    """A real loop. `step(counter)` says whether to go on. It is traced until the types that it carries settle.

    `assigned` has the fields that it is expected to change, and whether each may be bound to another array.
    """
    builder, site = trace.builder, trace.site()
    merger = patterns.Merger(trace, site, builder.region)
    held: dict[tuple[Object, Any], Any] = {}
    for holder, name, rebound in assigned:
        merger.site = site, name
        if (value := holder.fields.get(name, NOTHING)) is not (loose := merger.loosen(value, rebound)):
            held[holder, name] = loose

    noted = trace.journal.before_loop()
    for _ in range(_MOST_TRIALS):
        body, start = builder.open_loop(limit), trace.buffers.clock
        parameters: dict[tuple[Object, Any], list[Value]] = {}

        def iteration(body: Region = body, parameters: Any = parameters) -> Any:
            for (target, key), pattern in held.items():
                parameters[target, key] = [Value(hole.type, body) for hole in holes_of(pattern)]
                value = patterns.instantiate(trace, pattern, patterns.filled_from(parameters[target, key]))
                _assign(target, trace.store.write(target), key, value)
            carried = trace.journal.begin_iteration(noted)
            again = step(body.parameters[0])
            trace.journal.commit(except_for=carried)
            return boolean(again)

        with trace.at(rolled=(*trace.here.rolled, (site, limit, body))):
            arm = run_inside(trace, body, iteration)
        leaving: dict[tuple[Object, Any], Any] = {}
        if not _widen(trace, merger, site, arm, held, leaving):
            break
    else:
        raise Unsettled

    held |= leaving
    initial, following = patterns.Extractor(trace), patterns.Extractor(trace, arm.changes)
    outputs = {}
    for (target, key), pattern in held.items():
        initial.extract(pattern, _field(target, target.fields, key))
        fields = arm.changes.get(target, target.fields)
        outputs[target, key] = NOTHING if arm.ending.is_dead else _field(target, fields, key)
        with builder.inside(body):
            following.extract(pattern, outputs[target, key])
        fresh = [Value(hole.type, body).bounded(hole.low, hole.high) for hole in holes_of(pattern)]
        body.parameters += parameters.get((target, key), fresh)
    again = scalars.lift(trace, arm.ending.result).value if arm.ending.falls else FALSE
    endless = again is TRUE and limit.constant == LARGEST_INT
    if arm.ending.targets and arm.ending.falls:
        with builder.inside(body):
            exit = scalars.lift(trace, arm.changes[trace.store.control]["exit"]).value
            again = builder.scalar("and", again, builder.scalar("equal", exit, constant(0, INT)))
    body.outputs = [again, *following.values]
    check_copies(trace, arm, start)

    fill = patterns.filled_from(builder.close_loop(limit, initial.values, body, attributes)[1:])
    for (target, key), pattern in held.items():
        value = patterns.instantiate(trace, pattern, fill)
        if limit.low > 0 and isinstance(value, Variant) and outputs[target, key] is not NOTHING:
            kinds = {patterns.kind_of(alternative) for alternative in patterns.alternatives_of(outputs[target, key])}
            kept = {tag: one for tag, one in value.alternatives.items() if patterns.kind_of(one) in kinds}
            value = Variant(value.tag, kept) if len(kept) > 1 else next(iter(kept.values()), value)
        elif limit.low > 0 and is_mixed(value) and is_number(outputs[target, key]):
            value = scalars.tagged(trace, value, mixture_of(outputs[target, key]).codes, value.mixture.tag)
        _assign(target, trace.store.write(target), key, value)
    falls = not endless and (arm.ending.falls or limit.low <= 0)
    proceed(trace, Ending(None, falls, arm.ending.targets))


def _widen(trace: Trace, merger: patterns.Merger, site: object, arm: Arm, held: Any, leaving: Any) -> bool:
    """Make the patterns cover the end of an iteration. Returns whether the next one would start differently."""
    changed = False
    merger.right = arm.changes
    _require_fixed_lengths(trace, [] if arm.ending.is_dead else [{}, arm.changes])
    for target, fields in () if arm.ending.is_dead else arm.changes.items():
        for key in _keys(trace, target, [target.fields, fields]):
            old = held.get((target, key), _field(target, target.fields, key))
            value = _field(target, fields, key)
            merger.site = site, key if isinstance(key, str) else None
            if value is not old and (new := merger.cover(old, value)) is not old:
                if old is NOTHING or target is trace.store.control:
                    leaving[target, key] = new
                else:
                    held[target, key], changed = new, True
    return changed


def check_copies(trace: Trace, arm: Arm, start: int) -> None:
    """In a loop, a write that comes before a copy also comes after it."""
    for target in arm.changes:
        if target.frozen is not None:
            trace.store.move_to_heap(target.frozen)
    for pointer in [pointer for pointer in trace.buffers.frozen if trace.buffers.written_since(pointer, start)]:
        if not arm.region.contains(pointer) and _is_around(pointer.region, arm.region):
            trace.buffers.thaw(pointer)


def _is_around(outer: Region | None, region: Region | None) -> bool:
    while region is not None and region is not outer:
        region = region.parent
    return region is not None


def defined(trace: Trace, value: Any, otherwise: Any) -> Any:
    """The value, or `otherwise()` on the paths where it is UNBOUND."""
    value = narrowed(trace, value) if isinstance(value, Variant) else value
    if value is UNBOUND:
        return otherwise()
    for tag, alternative in value.alternatives.items() if isinstance(value, Variant) else ():
        if alternative is UNBOUND:
            return branch(trace, has_tag(trace, value, tag), otherwise, lambda: narrowed(trace, value))
    return value
