"""Giving the arguments of a derivative their tangents.

The function runs on copies of their objects, so that each path to a value has a tangent of its own. What it changes
is then written back.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tangential._frontend.admission import examples
from tangential._frontend.calculus import ports
from tangential._frontend.data_model import containers
from tangential._frontend.machine import arrays, flow, heap, specializing
from tangential._frontend.natives import copying
from tangential._frontend.state.buffers import is_new
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents import moving, protocol_functions, ties
from tangential._frontend.tangents.structures import BY_VALUE, Walk, class_of, is_cache, stored_parts
from tangential._frontend.values.compounds import Port
from tangential._frontend.values.layouts import layouts_in
from tangential._frontend.values.queries import is_instance, is_list, keys_of, leaves_of, parts_of, with_parts
from tangential._frontend.values.stand_ins import (
    DETACHED,
    READ_ONLY,
    SEALED,
    UNBOUND,
    Array,
    Object,
    Opaque,
    Reference,
    Variant,
)
from tangential._ir.nodes import TRUE, ZERO, Op, Region, Value
from tangential._library.python import prelude
from tangential._protocols import FieldRole


class Seeds(Walk):
    """Runs inside the derivative's region. `reachable` is everything that the function is given."""

    def __init__(self, trace: Trace, level: Level, reachable: Any) -> None:
        super().__init__(trace, "seeds", self._seed_leaf, makes_tangent=False)
        self.level, self.region = level, trace.builder.region
        self.manifold = self._seed_manifold
        self.paths: Counter[Any] = Counter()
        self._count_paths(reachable, ())
        self.arrays: list[tuple[Array, Array, bool]] = []  # the original, the seeded one, and whether that is a copy
        self.objects: list[tuple[Any, Any, Any, Any]] = []  # the original, its copy, and the fields of each
        self.optional: dict[Object, Any] = {}  # copies that exist on some paths only, with their fields
        self.pointers: list[tuple[Value, Value]] = []  # of each original and each seeded array, in any region
        self.clock = trace.buffers.clock
        self.numbering = trace.stage.numbering() if trace.stage and trace.stage.applies else None

    def _moved(self, leaf: Any) -> Any:
        return self.trace.stage.moved(leaf, self.numbering) if self.numbering else leaf

    def _count_paths(self, value: Any, enclosing: tuple[Any, ...]) -> None:
        children: Any = parts_of(value) or ()
        if isinstance(value, Array):
            self.paths[value.pointer] += 1
        elif isinstance(value, Variant):
            children = value.alternatives.values()
        elif isinstance(value, Object):
            self.paths[value] += 1
            if self.paths[value] <= 2 and value not in enclosing:
                children, enclosing = [value.fields[key] for key in keys_of(value.fields)], (*enclosing, value)
        for child in children:
            self._count_paths(child, enclosing)

    def is_branch(self, value: Any, role: FieldRole) -> bool:
        example = value.example if isinstance(value, Opaque) else None
        if isinstance(example, np.ndarray | np.generic) and example.dtype.kind in "fc":
            message = f"a differentiated argument holds a `{type(example).__name__}` of {example.dtype}"
            fix = "make it a plain array of float32 or float64, or mark its field NoDerivative"
            self.trace.refuse(f"{message}, which is not supported", fix)
        return super().is_branch(value, role)

    def _seed_leaf(self, leaf: Any, port: Port) -> Any:
        trace, level = self.trace, self.level
        if not isinstance(leaf, Array):
            return ports.attach(trace, level, self._moved(protocol_functions.as_float(trace, leaf)), port)
        is_copy = leaf.steps is not None or leaf.offset is not ZERO or bool(leaf.flags & DETACHED)
        is_copy = is_copy or trace.plan.has(Decision.KEPT_APART, trace.inputs.site_of(leaf))
        dense = self._moved(leaf) if self.numbering else arrays.copy_of(trace, leaf) if is_copy else leaf
        is_copy = dense is not leaf
        pointer = ports.mark(trace, Op.WITH_SHADOW, level, dense.pointer, port.parts[0].pointer).bounded(
            dense.pointer.low
        )
        seeded = Array(pointer, ZERO, leaf.shape, None, leaf.dtype, leaf.flags & ~DETACHED)
        if trace.plan.sites(Decision.ORDERED):
            seeded = arrays.in_order(trace, seeded, examples.Inventor(trace).axes_in_memory(leaf))
        self.pointers.append((leaf.pointer, seeded.pointer))
        ties.note_copy(trace, seeded, leaf)
        if not is_copy:
            ties.note_copy(trace, pointer, leaf.pointer)
        if not trace.buffers.is_sole_pointer(dense.pointer):
            trace.buffers.note_escape(pointer)
        if trace.builder.region is self.region:
            self.arrays.append((leaf, seeded, is_copy))
        elif is_copy and not self.numbering:
            seeded.flags |= SEALED
        return seeded

    def _seed_manifold(self, value: Any, others: tuple[Any, ...], trail: str) -> Any:
        trace = self.trace
        given = trace.inputs.example_of(trace.store.origin(value))
        trace.observed.manifolds[class_of(value)] = examples.Inventor(trace).example(value) if given is None else given
        zero = protocol_functions.zero_of_manifold(trace, value)
        if self.numbering:
            zero = Walk(trace, f"moved {trail}", self._moved, makes_tangent=False).visit(zero)
        step = ports.attach(trace, self.level, zero, others[0])
        with trace.at(trail):
            # A Hessian is that of one step. Two steps in turn would not commute, and it would not be symmetric.
            origin, earlier = trace.here.hessians.get(self.level.number - 1, {}).get(value, (value, None))
            step = step if earlier is None else protocol_functions.add_at(trace, step, earlier, trail)
            copy = copying.copy_by_paths(trace, origin)
            trace.here.hessians.get(self.level.number, {})[copy] = value, step
            emitted = Region(Op.FUNCTION)
            start = len(trace.builder.region.operations)
            moving.call_move(trace, copy, step)
            emitted.operations = trace.builder.region.operations[start:]
            trace.observed.in_moves.update(operation.location for operation in emitted.walk())
        self._pair_parts(value, copy, ())
        return self.built(value, copy)

    def _pair_parts(self, original: Any, copy: Any, enclosing: tuple[Any, ...]) -> None:
        """For a deep copy, so that what the function writes to its parts is written back."""
        trace = self.trace
        if trace.builder.region is not self.region or any(copy is each for each in enclosing):
            return
        if class_of(original) is not class_of(copy) or not isinstance(original, tuple | Object | Reference):
            return
        if is_list(copy) and not (isinstance(original, Object) and isinstance(copy, Object)):
            return
        earlier = stored_parts(trace, original)
        for key, part in stored_parts(trace, copy).items():
            if isinstance(part, Array) and isinstance(earlier.get(key), Array):
                self.arrays.append((earlier[key], part, True))
            elif key in earlier and class_of(part) is class_of(earlier[key]) and part is not earlier[key]:
                self._pair_parts(earlier[key], part, (*enclosing, copy))
                self.built(earlier[key], part)

    def built(self, value: Any, result: Any) -> Any:
        if is_instance(value):
            ties.note_copy(self.trace, result, value)
            if self.trace.builder.region is self.region:
                self.objects.append((value, result, _snapshot(value), _snapshot(result)))
            elif isinstance(result, Object):
                self.optional[result] = None
        return result

    def seed(self, value: Any, tangent_ports: Any, role: Any = BY_VALUE, trail: str = "") -> Any:
        self.trace.observed.seeds_memory |= any(map(self._may_be_in_graph, leaves_of(value)))
        seeded = self.visit(value, (tangent_ports,), role, trail)
        self.clock = self.trace.buffers.clock
        self.optional = {copy: _snapshot(copy) for copy in self.optional}
        return seeded

    def _may_be_in_graph(self, leaf: Any) -> bool:
        is_loaded = isinstance(leaf, Array) and not self.trace.buffers.is_sole_pointer(leaf.pointer)
        return is_loaded or isinstance(leaf, Reference)

    # On the way, for a call that may raise.

    def as_changed(self, original: Any, fields: Any) -> tuple[Any, Any]:
        """The copy of an object, and the object's fields with the changes that have been made to that."""
        copy, copied = self._copies.get(original, (original, None))
        if copy is original or not isinstance(copy, Object) or not self._has_changed(copy, copied):
            return copy, fields
        now = _snapshot(copy)
        if isinstance(now, list):
            return copy, now
        kept = {key: part for key, part in fields.items() if key in now or key not in copied}
        return copy, kept | {key: part for key, part in now.items() if part is not copied.get(key)}

    @functools.cached_property
    def _copies(self) -> dict[Any, tuple[Any, Any]]:
        return {original: (copy, copied) for original, copy, _, copied in self.objects}

    @functools.cached_property
    def _in_memory(self) -> list[tuple[Any, Any, Any]]:
        pairs = [(original, copy, None) for original, copy, is_copy in self.arrays if is_copy]
        return pairs + [(a, b, copied) for a, b, _, copied in self.objects if Reference in (type(a), type(b))]

    def written_copies(self) -> Iterator[tuple[Any, Any]]:
        """Each original beside its copy, where one of them is in memory and the copy has been written."""
        for original, copy, copied in self._in_memory:
            if isinstance(copy, Array):
                is_written = self._may_have_been_written(copy.pointer) and not original.flags & READ_ONLY
            else:
                is_written = self._is_touched(copy) if isinstance(copy, Reference) else self._has_changed(copy, copied)
            if is_written:
                yield original, copy

    # Afterwards.

    def _was_written(self, key: Any) -> bool:
        return self.trace.buffers.written_since(key, self.clock)

    def _may_have_been_written(self, pointer: Value) -> bool:
        trace = self.trace
        pointers = (key for key in trace.buffers.written if isinstance(key, Value))
        unknown = (key for key in pointers if not trace.buffers.is_sole_pointer(key) and not is_new(key))
        return self._was_written(pointer) or (pointer in trace.buffers.escaped and any(map(self._was_written, unknown)))

    def _refuse_shared(self) -> None:
        message = "a differentiated value is reachable by two paths, and the function writes to it"
        self.trace.refuse(message, "pass a copy for one of the paths", "aliased-write")

    def write_back(self) -> None:
        trace = self.trace
        if trace.stage and not trace.stage.is_compiled and self.level.number == 1:
            return
        # A write after the derivative has been taken, as an optimizer's is, does no harm to a tied weight.
        trace.inputs.seeded.update(pair[0] for pair in self.pointers if any(map(self._may_have_been_written, pair)))
        for original, seeded, _ in self.arrays:
            written = self._was_written(seeded.pointer) or self._was_written(original.pointer)
            if written and self.paths[original.pointer] > 1 and original.pointer.operation is not None:
                self._refuse_shared()
        for original, seeded, is_copy in self.arrays:
            if self._may_have_been_written(seeded.pointer) and not original.flags & READ_ONLY:
                if is_copy:
                    arrays.assign(trace, original, seeded, is_fresh=True)
                trace.buffers.note_write(original.pointer)
        self._require_one_path()
        originals = {id(copy): original for original, copy, _, _ in self.objects}
        originals |= {id(seeded): original for original, seeded, _ in self.arrays}
        for original, copy, before, copied in self.objects:
            is_shared = self.paths[original] > 1 or trace.inputs.paths_to(original) > 1
            if is_shared and (self._has_changed(original, before) or self._has_changed(copy, copied)):
                self._refuse_shared()
            if isinstance(copy, Reference):
                self._restore(original, copy)
            elif self._has_changed(copy, copied):
                now = _snapshot(copy)
                fields = {key: _with_originals(now[key], originals) for key in keys_of(now)}
                if is_list(copy):
                    calls.call(trace, prelude.replace_items, (original, tuple(fields.values())))
                for key in () if is_list(copy) else {**copied, **fields}:
                    if now.get(key) is not copied.get(key):
                        heap.write(trace, original, key, fields.get(key, UNBOUND))
            for key in keys_of(copied) if isinstance(copy, Object) and isinstance(original, Object) else ():
                if isinstance(copied[key], Variant | tuple) and key in keys_of(before):
                    self._restore(before[key], copied[key])

    def _require_one_path(self) -> None:
        """A copy in memory does not know what it was made from, so it cannot follow or recognize another."""
        trace, inputs, identified = self.trace, self.trace.inputs, self.trace.observed.identified
        for original, copy, _, _ in self.objects:
            if class_of(original) in identified:
                inputs.distinguish(original)
                if self.paths[original] > 1 or inputs.paths_to(original) > 1:
                    message = "this function tells objects apart, and a differentiated one is reachable by two paths"
                    trace.refuse(message, "compare their indices or their names instead")
            layouts = layouts_in(copy) if isinstance(copy, Reference) else []
            classes = {each.cls for each in layouts if each.cls in identified}
            classes |= {each.cls for each in layouts[1:] if self._was_written(each)}
            trace.observed.unshared |= dict.fromkeys(sorted(classes, key=str))
            if classes and isinstance(original, Reference) and original.pointer.operation is not None:
                ties.Ties(trace, original)  # as no guard sees what the call has made

    def _has_changed(self, value: Any, before: Any) -> bool:
        if isinstance(value, Reference):
            return self._was_written(value.layout.root())
        now = _snapshot(value)
        return len(now) != len(before) or any(
            key not in keys_of(now) or now[key] is not before[key] for key in keys_of(before)
        )

    def _restore(self, original: Any, copy: Any) -> None:
        """For a copy that is optional, or in memory, where only its layout says whether it has changed."""
        trace = self.trace
        if isinstance(original, Variant) or isinstance(copy, Variant):
            if any(self._has_changed(*each) for each in self.optional.items()) or self._is_touched(copy):
                flow.split_all(trace, (original, copy), self._restore)
        elif class_of(original) is not class_of(copy) or original is copy:
            return
        elif isinstance(copy, tuple):
            for pair in zip(tuple.__iter__(original), tuple.__iter__(copy), strict=False):
                self._restore(*pair)
        elif isinstance(copy, Object) and copy in self.optional:
            self._restore_optional(original, copy, self.optional[copy])
        elif isinstance(copy, Reference) and self._is_touched(copy):
            self._restore_from_memory(original, copy)
        elif isinstance(copy, Object) and copy.frozen is not None and self._is_touched(copy):
            # An item that has not changed itself, but holds something that may have.
            self._restore_optional(original, copy, _snapshot(copy))

    def _is_touched(self, copy: Any) -> bool:
        return any(self._was_written(layout) for leaf in leaves_of(copy) for layout in layouts_in(leaf))

    def _restore_optional(self, original: Any, copy: Object, copied: Any) -> None:
        trace, now = self.trace, _snapshot(copy)
        if is_list(copy) and self._has_changed(copy, copied):
            calls.call(trace, prelude.replace_items, (original, tuple(now)))
            return
        for key in keys_of(now if is_list(copy) else copied | now):
            if is_list(copy):
                self._restore(containers.get_item(trace, original, key), now[key])
            elif now.get(key, UNBOUND) is copied.get(key, UNBOUND):
                self._restore(heap.read(trace, original, key), now[key])
            else:
                heap.write(trace, original, key, now.get(key, UNBOUND))

    def _restore_from_memory(self, original: Any, copy: Reference) -> None:
        trace = self.trace
        if is_list(copy) and self._was_written(copy.layout.root()):
            if isinstance(original, Reference) and ties.holds_objects(original):
                # Only an unrolled list can get its own objects back, rather than their copies.
                specializing.try_to_keep_static(trace, original)
            calls.call(trace, prelude.replace_items, (original, copy))
        elif is_list(copy):

            def step(position: Value) -> Value:
                items = [containers.item_at(trace, side, position) for side in (original, copy)]
                flow.split_all(trace, items, self._restore)
                return TRUE

            flow.loop(trace, heap.length(trace, copy), step)
        else:
            for key, part in stored_parts(trace, copy).items():
                if isinstance(part, Reference) and is_instance(earlier := heap.read(trace, original, key)):
                    self._restore(earlier, part)
                elif self._was_written(copy.layout.root()):
                    heap.write(trace, original, key, part)
                elif isinstance(part, Variant | tuple):
                    self._restore(heap.read(trace, original, key), part)


def _with_originals(value: Any, originals: dict[int, Any]) -> Any:
    if isinstance(value, tuple):
        return with_parts(value, [_with_originals(item, originals) for item in tuple.__iter__(value)])
    return originals.get(id(value), value)


def _snapshot(value: Any) -> Any:
    """Without cached properties: those of a copy are recomputed, so that they have a derivative, and stay with it."""
    if not isinstance(value, Object):
        return None
    if isinstance(value.fields, list):
        return value.fields.copy()
    return {key: part for key, part in value.fields.items() if not is_cache(value.cls, key)}
