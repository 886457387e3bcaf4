"""The data structures of the IR: typed SSA values, operations and nested regions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tangential._diagnostics import Location
from tangential._ir.operations import Effect, Kind, Op

SMALLEST_INT = -(2**63)
LARGEST_INT = 2**63 - 1
LARGEST_EXTENT = 2**48


class Type:
    __slots__ = ("is_float", "name", "size")

    def __init__(self, name: str, size: int, is_float: bool = False) -> None:
        self.name, self.size, self.is_float = name, size, is_float

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


FLOAT64 = Type("float64", 8, is_float=True)
FLOAT32 = Type("float32", 4, is_float=True)
INT = Type("int", 8)
BOOL = Type("bool", 1)
POINTER = Type("pointer", 8)
TOKEN = Type("token", 0)


class Value:
    """An operation's result, a region's parameter, or a literal, which has a `constant` and no region.

    An int lies in `low..high`. Its `form`, if set, spells it as a sum of other ints, and `limit`, if set, says that
    it is a counter that stays below that value. For a pointer, `low` elements are known to be there to read.
    """

    __slots__ = ("constant", "form", "high", "limit", "low", "operation", "region", "type")

    def __init__(self, type: Type, region: Region | None, operation: Operation | None = None) -> None:
        self.type = type
        self.region = region
        self.operation = operation
        self.constant: Any = None
        self.low = SMALLEST_INT if type is INT else 0
        self.high = LARGEST_INT
        self.form: tuple[int, dict[Value, int]] | None = None
        self.limit: Value | None = None

    def bounded(self, low: int, high: int = LARGEST_INT) -> Value:
        """Bounds may contradict each other in code that never runs. The range is still never left empty."""
        if low > self.low:
            self.low = min(low, self.high)
        if high < self.high:
            self.high = max(high, self.low)
        return self

    def made_by(self, name: Kind) -> bool:
        return self.operation is not None and self.operation.name is name


_constants: dict[tuple[Type, object], Value] = {}
_integers: dict[int, Value] = {}


def constant(number: Any, type: Type) -> Value:
    """Equal constants are identical. A pointer constant is null."""
    if type is INT:
        if (found := _integers.get(number := int(number))) is None:
            found = _integers[number] = Value(INT, None)
            found.constant = found.low = found.high = number
        return found
    key: object
    if type.is_float:
        number = float(number)
        if type is FLOAT32:
            with np.errstate(over="ignore"):
                number = float(np.float32(number))
        key = number if number == number and number else repr(number)  # zeros have signs, and NaN is unequal to itself
    else:
        key = number = bool(number) if type is BOOL else int(number)
    if (found := _constants.get((type, key))) is None:
        found = _constants[type, key] = Value(type, None)
        found.constant = number
    return found


TRUE, FALSE = constant(True, BOOL), constant(False, BOOL)
ZERO, ONE = constant(0, INT), constant(1, INT)
_ABSENT: Any = None
_GONE: Any = ()
_NO_EFFECT = Effect.NONE


class Kernel(NamedTuple):
    """The C loop of a generalized ufunc, which a callback runs in the place of Python.

    The operands are each input's pointer, then their offsets in bytes, the size of each output in elements, and the
    loop's dimensions and steps.
    """

    symbol: str
    inputs: int
    outputs: tuple[Type, ...]
    dimensions: int


class Attributes(NamedTuple):
    """What an operation is told beside its operands. Each kind uses a few of these."""

    # Of memory.
    element: Type = _ABSENT
    field: object = None
    zeroed: bool = False
    references: int = 0  # so many slots at the start hold pointers, as all do if the element is one. They start null.
    only_grows: bool = False  # no element of the new buffer is written twice
    is_tape: bool = False  # of a nest of loops, which sweep over it row by row
    copies: bool = False  # a mirror has the numbers too. It cannot be differentiated.
    overwrites: bool = False  # a product's target has no gaps, and is taken to hold zeros. Only for the backend.
    cells: bool = False  # the tangents are kept in cells
    # Of a loop.
    independent: bool = False  # no iteration reads or writes a place that another writes, `accumulate` aside
    checkpointed: bool = False  # it is reversed by recomputing
    optional: bool = False  # and failing to do so is no error
    segment: bool = False  # it is one stretch of a longer one
    # Of a call, a check or a callback.
    function: Function = _ABSENT
    failure: Failure = _ABSENT
    handler: Any = None
    kernel: Kernel = _ABSENT  # for a callback that has no handler
    draws: int = 0  # so many operands, from the first, are for `_backend/native/draws.py`
    description: str = ""
    pure: bool = False  # it may be dropped or repeated
    recurs: bool = False  # the same operands give the same results, and are likely to come again
    recorded: bool = False  # a rehearsal does not run it again
    by_chance: bool = False  # it draws or reports, so its result is no test of its operands
    raises: bool = False  # that is all that it does
    writes: bool = False  # it may overwrite the numbers in its arguments
    elements: tuple[Type | None, ...] = ()  # of each operand that is an array
    # Of a note: the place of each value, and the positions of the entry's parameters for numbers and for pointers.
    slots: tuple[int, ...] = _ABSENT
    journal: tuple[Any, Any] = _ABSENT
    # Of differentiation.
    level: int = _ABSENT  # the depth of nesting of a `derivative`, counted from 1 at the outermost
    subject: str = ""
    steers: bool = False  # it only guides a solver's choices, so it takes what has no derivative as constant
    transposed: bool = False
    structural: bool = False  # the linear part only counts paths
    linear: bool = False  # for a product: zero times infinity or NaN is zero, as in `scale`
    diagnostic: Any = None
    groups: tuple[int, ...] = ()  # sizes that divide what is forbidden: it is an error only if every group is varied


NO_ATTRIBUTES = Attributes()


class Operation:
    """See `operations.py` for what each `name` means."""

    __slots__ = ("attributes", "location", "name", "operands", "regions", "results")

    def __init__(
        self,
        name: Kind,
        operands: Sequence[Value],
        attributes: Attributes = NO_ATTRIBUTES,
        regions: Sequence[Region] = (),
        location: Location | None = None,
    ) -> None:
        self.name = name
        self.operands = [*operands]
        self.attributes = attributes
        self.regions = regions
        self.location = location
        self.results: list[Value] = []

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def runs_python(self) -> bool:
        return self.name is Op.CALLBACK and not self.attributes.kernel

    @property
    def has_foreign_effects(self) -> bool:
        return self.name is Op.CALLBACK and not self.attributes.pure and not self.attributes.raises


class Region:
    """A straight list of operations. It may use the values of the regions around it."""

    __slots__ = ("depth", "kind", "known", "operations", "outputs", "parameters", "parent")

    def __init__(self, kind: Kind, parent: Region | None = None) -> None:
        self.kind = kind  # a function, a fragment, or the operation that holds it
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.parameters: list[Value] = []
        self.operations: list[Operation] = []
        self.outputs: list[Value] = []
        self.known: dict[object, Value] = {}  # the builder's table of common subexpressions

    def add_parameter(self, type: Type) -> Value:
        self.parameters.append(Value(type, self))
        return self.parameters[-1]

    def walk(self) -> Iterator[Operation]:
        """Every operation, nested ones too, in program order; an operation comes before its regions."""
        pending = [iter(self.operations)]
        while pending:
            for operation in pending[-1]:
                yield operation
                if operation.regions:
                    pending += [iter(region.operations) for region in reversed(operation.regions)]
                    break
            else:
                pending.pop()

    def skeleton(self) -> list[Operation]:
        """Likewise, but without the scalar arithmetic, which is most of a program."""
        found = []
        for operation in self.operations:
            if operation.name.effect is not _NO_EFFECT:
                found.append(operation)
                for region in operation.regions:
                    found += region.skeleton()
        return found

    def dismantle(self) -> None:
        """Breaks its cycles, so that it is freed at once. The collector is off while a program is compiled."""
        for operation in self.operations:
            operation.operands = operation.results = _GONE
            if operation.regions:
                for region in operation.regions:
                    region.dismantle()
        self.operations = self.parameters = self.outputs = self.known = _GONE

    def contains(self, value: Value) -> bool:
        """Whether `value` is defined in this region or in one nested in it."""
        region = value.region
        while region is not None and region.depth > self.depth:
            region = region.parent
        return region is self

    def lies_in(self, outer: Region | None) -> bool:
        region: Region | None = self
        while region is not None and region is not outer:
            region = region.parent
        return region is not None


@dataclass(eq=False)
class Function:
    name: str
    body: Region = field(default_factory=lambda: Region(Op.FUNCTION))


class Replacement(NamedTuple):
    """Outputs that the caller will put in the place of some arguments. Every number is a position.

    If the parameter `is_spare` is true, each of `arrays` is a parameter whose buffer may be used for an output. The
    output `is_recycled` may be made true when all of them are.
    """

    arrays: tuple[tuple[int, int], ...]
    is_spare: int
    is_recycled: int


@dataclass(eq=False)
class Program:
    """`entry` is called from Python; `resume` is what followed its `suspend`, once that has been split off.

    The entry's pointer parameters do not overlap wherever either is written, except that those in `linked` point
    into one graph of records, any part of which may be shared.
    """

    entry: Function
    resume: Function | None = None
    linked: frozenset[int] = frozenset()
    replacements: Sequence[Replacement] = ()
    may_call: bool = True  # no pass gives a `call` to a program that has none, so one search serves for them all
    keeps_history: bool = False  # whether the regions that have been replaced can still be read

    def discard(self, *regions: Region) -> None:
        for region in () if self.keeps_history else regions:
            region.dismantle()

    def functions(self) -> list[Function]:
        found = [self.entry] + ([self.resume] if self.resume else [])
        seen = set(found)
        for function in found if self.may_call else ():
            for operation in function.body.walk():
                if operation.name is Op.CALL and (callee := operation.attributes.function) not in seen:
                    seen.add(callee)
                    found.append(callee)
        return found


@dataclass(frozen=True)
class Failure:
    """What a failed `check` raises: `exception(template.format(*details))`.

    It `can_wait` if the code after the check is safe to run even when that fails.
    """

    exception: Any
    template: str
    can_wait: bool = False


class Raising(NamedTuple):
    """As a failure's `exception`: one with these arguments, whatever the message."""

    cls: type[BaseException]
    arguments: tuple[Any, ...]

    def __call__(self, message: str) -> BaseException:
        return self.cls(*self.arguments)


def uses_of(*operations: Operation) -> list[Value]:
    """The values that they use, with those that their regions use."""
    uses, pending = [], [*operations]
    for operation in pending:
        uses += operation.operands
        if operation.regions:
            for region in operation.regions:
                uses += region.outputs
                pending += region.operations
    return uses


def is_counted(loop: Operation) -> bool:
    return loop.regions[0].outputs[0].constant is True
