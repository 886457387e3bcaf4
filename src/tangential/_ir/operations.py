"""The kinds of operation. Scalar arithmetic is in `scalars.py`, and the rest is here.

A pointer refers to a whole buffer, never into one: a view is a pointer beside an offset and strides, which are
ordinary ints. An index counts elements of the type that is loaded or stored. Buffers are freed by the backend.

A buffer is either an array of one type, or a record of eight-byte slots (float64, int, pointer) whose pointers come
first. `field` is any constant: accesses with different fields never touch the same place, and accesses to one place
all give the same field. Arrays leave it out.
"""

from __future__ import annotations

from enum import Enum, auto


class Effect(Enum):
    NONE = auto()  # scalar arithmetic
    READS = auto()
    ALLOCATES = auto()
    WRITES_FIRST = auto()  # the buffer of its first operand
    OTHER = auto()  # which each pass has to know


KINDS: dict[str, Kind] = {}


class Kind(str):
    """What an operation is: one object for each name. `needs` names the attributes that it must have."""

    effect: Effect
    needs: list[str]

    def __new__(cls, name: str, effect: Effect = Effect.NONE, needs: str = "") -> Kind:
        if name not in KINDS:
            kind = KINDS[name] = super().__new__(cls, name)
            kind.effect, kind.needs = effect, needs.split()
        return KINDS[name]


class Op:
    """The kinds, as `(operands) {region} -> results`. This is not an `Enum`, whose members are slow to look up."""

    # (condition) {then} {otherwise} -> the outputs of the region taken.
    IF = Kind("if", Effect.OTHER)
    # (limit, *initial) {(counter, *carried) -> (again, *next)} -> (trips, *final)
    # Runs for counter = 0, 1, ... while counter < limit, and stops after an iteration whose `again` is false.
    LOOP = Kind("loop", Effect.OTHER)
    # (*arguments) -> the function's outputs. Functions may be recursive.
    CALL = Kind("call", Effect.OTHER, "function")
    # (condition, *details): raises its failure at this location, unless the condition holds.
    CHECK = Kind("check", Effect.OTHER, "failure")
    # (*arguments) -> results. Runs a kernel, or Python, which may raise. It reads every buffer reachable from its
    # arguments, and its pointer results are new. It has no derivative: if it is active, its `diagnostic` is reported.
    CALLBACK = Kind("callback", Effect.OTHER)
    # (*values): keeps the values, and the buffers that they lead to, for Python to read if the call fails later.
    # It overwrites any earlier note with the same first slot.
    NOTE = Kind("note", Effect.OTHER, "slots journal")
    # (*results), at the top level of the entry: returns those to Python, which may then change them and the entry's
    # buffers. The operations after it run each time that Python resumes the call, and return nothing.
    SUSPEND = Kind("suspend", Effect.OTHER)

    # (count) -> pointer. The count is not negative.
    ALLOCATE = Kind("allocate", Effect.ALLOCATES, "element")
    # (pointer, count): grows the buffer in place, with zeros, to at least that many elements.
    RESERVE = Kind("reserve", Effect.WRITES_FIRST, "element")
    # (pointer) -> how many elements the buffer holds.
    CAPACITY = Kind("capacity", Effect.READS, "element")
    # (pointer): zeroes every number in the buffer, and leaves its pointers.
    CLEAR = Kind("clear", Effect.WRITES_FIRST)
    # (*pointers) -> for each, a buffer of the same size whose numbers are zero and whose pointers lead to mirrors in
    # turn. What is shared among the arguments is shared among the results. Null gives null.
    MIRROR = Kind("mirror", Effect.ALLOCATES)
    LOAD = Kind("load", Effect.READS)  # (pointer, index) -> the element. The index has been checked.
    STORE = Kind("store", Effect.WRITES_FIRST)  # (pointer, index, value)
    ACCUMULATE = Kind("accumulate", Effect.WRITES_FIRST)  # likewise, but adds to a float. These may be reordered.
    SAME = Kind("same", Effect.READS)  # (pointer, pointer) -> whether they are one buffer.
    ADDRESS = Kind("address", Effect.READS)  # (pointer) -> an int for its buffer, which differs from run to run.
    # (*extents) {(*indices) -> element} -> pointer to a new array in C order.
    # The region only reads memory and cannot fail, so it may run in any order, at any place, or not at all.
    BUILD = Kind("build", Effect.ALLOCATES, "element")
    # (*indices, *extents) -> the index of an element in an array in C order. Unlike arithmetic, it lets fusion see
    # which element of a `build` a load reads.
    OFFSET = Kind("offset", Effect.READS)
    # (*target, *left, *right, rows, columns, depth): target += left @ right.
    # Each matrix is (pointer, offset, row stride, column stride); the target overlaps neither of the others.
    MATMUL = Kind("matmul", Effect.WRITES_FIRST, "element")

    # {() -> outputs} -> (token, *outputs). Runs the region once. Its linear part is set aside for `run_linear`, and is
    # a linear map between the region's ports.
    DERIVATIVE = Kind("derivative", Effect.OTHER, "level")
    # (token): runs the linear part, which reads some ports and fills others, or else its transpose. The ports to be
    # filled hold zeros beforehand; those that are read may be overwritten. It may run many times, in either
    # direction, and anywhere that the token is visible. A `structural` run gives whether it could be made.
    RUN_LINEAR = Kind("run_linear", Effect.OTHER)
    # (count) -> pointer to zeros. Inside the region of its level, loads and stores of this buffer belong to the linear
    # part. Elsewhere it is ordinary memory.
    PORT = Kind("port", Effect.ALLOCATES, "element level")
    WITH_TANGENT = Kind("with_tangent", Effect.READS, "level")  # (value, tangent) -> the value, with that tangent.
    TANGENT_OF = Kind("tangent_of", Effect.READS, "level")  # (value) -> its tangent, a linear zero if it has none.
    WITH_SHADOW = Kind("with_shadow", Effect.READS, "level")  # (pointer, port) -> the array, with those tangents.
    # {}: a step of the linear part that is given by its transpose. The transposed linear part runs the region as
    # written, with cotangents in the ports that it uses. The forward one runs the region's transpose, or is refused
    # if not `linear`. Other buffers that the region takes from outside never change.
    ADJOINT = Kind("adjoint", Effect.OTHER, "level")
    # (*values): an error if any of them, or memory that they lead to, is varied at its level, or at any if it has
    # none. It does nothing at run time.
    FORBID = Kind("forbid", Effect.OTHER, "diagnostic")
    # Only in the draft of a linear part: see `_autodiff/draft.py`.
    RESET, OPEN_CELL = Kind("reset", Effect.OTHER), Kind("open_cell", Effect.OTHER)
    CLOSE_CELL, TAKE_OVER = Kind("close_cell", Effect.OTHER), Kind("take_over", Effect.OTHER)

    # Regions that no operation holds.
    FUNCTION, FRAGMENT = Kind("function"), Kind("fragment")
    # The primitives that passes look for.
    ADD, SUBTRACT, NEGATE, MULTIPLY, DIVIDE = map(Kind, ("add", "subtract", "negate", "multiply", "divide"))
    SUM, SCALE, QUICK_SCALE, SELECT, CONVERT = map(Kind, ("sum", "scale", "quick_scale", "select", "convert"))
    DETACH, WATCHED, SURROGATE, WITH_SLOPES = map(Kind, ("detach", "watched", "surrogate", "with_slopes"))
    LESS, LESS_EQUAL, EQUAL, NOT_EQUAL = map(Kind, ("less", "less_equal", "equal", "not_equal"))
    AND, OR, XOR, MAXIMUM, MINIMUM, ABSOLUTE = map(Kind, ("and", "or", "xor", "maximum", "minimum", "absolute"))
    POWER, SQRT, FLOOR_DIVIDE, MODULO = map(Kind, ("power", "sqrt", "floor_divide", "modulo"))
    DEGENERATE, VARIES, HYPOT, WRAPPING_MULTIPLY = map(Kind, ("degenerate", "varies", "hypot", "wrapping_multiply"))


READS_ONLY, ALLOCATES, WRITES_FIRST_OPERAND = (
    frozenset(kind for kind in KINDS.values() if kind.effect is effect)
    for effect in (Effect.READS, Effect.ALLOCATES, Effect.WRITES_FIRST)
)
