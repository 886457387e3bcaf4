"""The operations that are not scalar arithmetic: control flow, memory and differentiation.

A pointer refers to a whole buffer, never into one: a view is a pointer beside an offset and strides, which are
ordinary ints. An index counts elements of the type that is loaded or stored. Buffers are freed by the backend.

A buffer is either an array of one type, or a record of eight-byte slots (float64, int, pointer) whose pointers come
first. `field` is any constant: accesses with different fields never touch the same place, and accesses to one place
all give the same field. Arrays leave it out.
"""

OPERATIONS = {
    # Control flow.
    "if": """(condition) {then} {otherwise} -> the outputs of the region taken.""",
    "loop": """(limit, *initial) {(counter, *carried) -> (again, *next)} -> (trips, *final)
        Runs for counter = 0, 1, ... while counter < limit, and stops after an iteration whose `again` is false.
        With `independent`, no iteration reads or writes a place that another writes, `accumulate` aside.
        If `checkpointed`, it is reversed by recomputing. That is "if possible" where failing to is no error.""",
    "call": """(*arguments) function= -> the function's outputs. Functions may be recursive.""",
    "check": """(condition, *details) failure= : raises `failure`, a `Failure`, at this location unless it holds.""",
    "callback": """(*arguments) handler=, description=, writes=, pure= -> results. Runs Python, which may raise.
        It reads every buffer reachable from its arguments and, if `writes`, may overwrite their numbers. Its pointer
        results are new buffers. If `pure`, it may be dropped or repeated. It has no derivative: if it
        is active, its `diagnostic` is reported.""",
    "note": """(*values) slots=, journal= : keeps the values, and the buffers that they lead to, for Python to read if
        the call fails later. `journal` has the positions of the entry's parameters for numbers and for pointers, and
        `slots` the place of each value there. A note overwrites any earlier one with the same first slot.""",
    "suspend": """(*results), at the top level of the entry: returns those to Python, which may then change them and
        the entry's buffers. The operations after it run each time that Python resumes the call, and return nothing.""",
    # Memory.
    "allocate": """(count) element=, zeroed=, references= -> pointer. The count is not negative.
        The first `references` slots hold pointers, or all of them if the element is a pointer; they start null.""",
    "reserve": """(pointer, count) element= : grows the buffer in place, with zeros, to at least that many elements.""",
    "capacity": """(pointer) element= -> how many elements the buffer holds.""",
    "clear": """(pointer) : zeroes every number in the buffer, and leaves its pointers.""",
    "mirror": """(*pointers) -> for each, a buffer of the same size whose numbers are zero and whose pointers lead to
        mirrors in turn. What is shared among the arguments is shared among the results. Null gives null.""",
    "load": """(pointer, index) field= -> the element. The index has been checked.""",
    "store": """(pointer, index, value) field=""",
    "accumulate": """(pointer, index, value) field= : adds to a float element. Accumulations may be reordered.""",
    "same": """(pointer, pointer) -> whether they are one buffer.""",
    "build": """(*extents) element= {(*indices) -> element} -> pointer to a new array in C order.
        The region only reads memory and cannot fail, so it may run in any order, at any place, or not at all.""",
    "offset": """(*indices, *extents) -> the index of an element in an array in C order. Unlike arithmetic, it lets
        fusion see which element of a `build` a load reads.""",
    "matmul": """(*target, *left, *right, rows, columns, depth) element= : target += left @ right.
        Each matrix is (pointer, offset, row stride, column stride); the target overlaps neither of the others.
        With `linear`, zero times infinity or NaN is zero, as in `scale`. With `overwrites`, which only the backend
        sees, the target is a whole buffer, and is taken to hold zeros whatever it holds.""",
    # Differentiation. A `level` is the depth of nesting of a `derivative`, counted from 1 at the outermost.
    "derivative": """level=, subject= {() -> outputs} -> (token, *outputs). Runs the region once.
        Its linear part is set aside for `run_linear`. That part is a linear map between the region's ports.
        One that `steers` only guides a solver's choices, so it takes what has no derivative as constant.""",
    "run_linear": """(token) transposed= : runs the linear part, which reads some ports and fills others, or else its
        transpose. The ports to be filled hold zeros beforehand; those that are read may be overwritten.
        It may run many times, in either direction, and anywhere that the token is visible.""",
    "port": """(count) element=, level= -> pointer to zeros. Inside the region of its level, loads and stores of
        this buffer belong to the linear part. Elsewhere it is ordinary memory.""",
    "with_tangent": """(value, tangent) level= -> `value`, whose tangent at that level is `tangent`.""",
    "tangent_of": """(value) level= -> its tangent at that level, a linear zero if it has none.""",
    "with_shadow": """(pointer, port) level= -> the same array, whose elements' tangents are the port's elements.""",
    "adjoint": """level=, linear= {} : a step of the linear part that is given by its transpose. The transposed linear
        part runs the region as written, with cotangents in the ports that it uses. The forward one runs the region's
        transpose, or is refused if not `linear`. Other buffers that the region takes from outside never change.""",
    "forbid": """(*values) level=, diagnostic= : an error if any of them, or memory that they lead to, is varied at
        that level, or at any if it is None. It does nothing at run time. With `groups`, sizes that divide the
        values, it is an error only if every group is varied.""",
}

READS_ONLY = frozenset({"load", "capacity", "same", "offset", "with_tangent", "tangent_of", "with_shadow"})
ALLOCATES = frozenset({"allocate", "build", "port", "mirror"})
WRITES_FIRST_OPERAND = frozenset({"store", "accumulate", "clear", "reserve", "matmul"})
