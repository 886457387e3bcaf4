"""Calls from Python into a program, and from a program back to Python. Values cross in an array of slots."""

from tangential._backend.native.buffers import release
from tangential._backend.native.control import (
    FUEL,
    abandon,
    attempt,
    close_desk,
    complain,
    leave_team,
    lock,
    stack_floor,
    unlock,
)
from tangential._backend.native.layout import (
    BOOL_LETTER,
    CHECK_FAILED,
    FLOAT_LETTER,
    NESTS,
    NO_ROOM,
    PINNED,
    POINTER_LETTER,
    RETURNS_POINTERS,
    RUN_WORDS,
    RUNS_LONG,
    TUPLE_ITEMS,
)
from tangential._backend.native.objects import await_turn, collect, dispose_all, is_array, new_memory, reset, wrap_array
from tangential._backend.native.pools import return_pool, spend, take_pool
from tangential._backend.native.system import current_thread
from tangential._backend.native.words import Word, byte, c, float64, inline, stack, word


def enter(closure: Word, arguments: Word, count: Word) -> Word:
    """The builtin behind every entry. Its `closure` is a tuple of the sites and the address of a description."""
    description = c.PyLong_AsLongLong(word[closure, TUPLE_ITEMS + 1])
    given = 0
    if count == description.parameter_count + 1 and word[arguments, count - 1].python_type == c.state.memory_type:
        given = word[arguments, count - 1]
        if not await_turn(given):
            return 0
        c.Py_IncRef(given)
        memory = given
    elif count != description.parameter_count:
        return complain(c.PyExc_TypeError, "an entry takes its parameters and then, optionally, a Memory")
    elif c.state.spare:
        memory = c.state.spare
        c.state.spare = 0
    else:
        memory = new_memory(c.state.memory_type, 0, 0)
        if not memory:
            return 0

    memory.entered += 1
    memory.thread = current_thread()
    slots = stack(description.slot_count)
    kept = given or description.traits & RETURNS_POINTERS
    result = 0
    if _unbox(memory, arguments, description.parameters, slots, PINNED) and _run(memory, closure, description, slots):
        result = _results(description, slots, memory if kept else c._Py_NoneStruct)
    if not given and not (result and kept):
        reset(memory)
    elif not result and memory.entered == 1:
        collect(memory)
    memory.entered -= 1
    if memory.python_count == 1 and not c.state.spare:
        c.state.spare = memory
    else:
        c.Py_DecRef(memory)
    return result


@inline
def _run(memory: Word, closure: Word, description: Word, slots: Word) -> Word:
    run = stack(RUN_WORDS)
    if description.traits & NESTS:
        run.floor = stack_floor()
        run.deepest = c.Py_GetRecursionLimit()
        if run < run.floor:
            return complain(c.PyExc_RecursionError, "maximum recursion depth exceeded")
    run.memory = memory
    if not _resume(run):
        return 0
    run.sites = word[closure, TUPLE_ITEMS]
    run.unlocks = description.traits & RUNS_LONG
    run.fuel = FUEL
    run.saved = 0
    run.orphans = 0
    run.polled = 0
    run.team = 0
    run.desk, run.memo = 0, 0
    finished = attempt(run, description.body, slots)
    if finished:
        release(run, run.memo)
    _pause(run)
    memory.limit = 0
    return finished


def _resume(run: Word) -> Word:
    run.pool = take_pool()
    if not run.pool:
        return c.PyErr_NoMemory()
    run.pool.most, run.pool.spent = run.memory.limit, run.memory.used + run.pool.held
    if spend(run.pool, 0):
        return 1
    return complain(c.PyExc_MemoryError, NO_ROOM)


def _pause(run: Word) -> None:
    """Python is about to run, and should allocate from the blocks that this run has freed."""
    close_desk(run)
    if run.pool:
        run.memory.used, run.pool.most = run.pool.spent - run.pool.held, 0
        return_pool(run.pool)
        run.pool = 0
    orphans = run.orphans
    run.orphans = 0
    dispose_all(orphans)


@inline
def _results(description: Word, slots: Word, last: Word) -> Word:
    result = c.PyTuple_New(description.output_count + 1)
    if not result:
        return 0
    c.Py_IncRef(last)
    word[result, TUPLE_ITEMS + description.output_count] = last
    if not box(slots, description.outputs, result + 8 * TUPLE_ITEMS):
        c.Py_DecRef(result)
        return 0
    if description.traits & RETURNS_POINTERS:
        for index in range(description.output_count):
            if byte[description.outputs, index] == POINTER_LETTER and word[slots, index]:
                word[slots, index].count = PINNED
    return result


def _unbox(memory: Word, items: Word, signature: Word, slots: Word, array_count: Word) -> Word:
    index = 0
    while byte[signature, index]:
        letter = byte[signature, index]
        item = word[items, index]
        if letter == FLOAT_LETTER:
            number = c.PyFloat_AsDouble(item)
            float64[slots, index] = number
            suspect = number == -1.0
        else:
            if letter == BOOL_LETTER:
                value = c.PyObject_IsTrue(item)
            elif letter == POINTER_LETTER and is_array(item):
                value = wrap_array(memory, item, array_count)
                if not value:
                    return 0
                if not array_count:
                    memory.used += value.capacity
            else:
                value = c.PyLong_AsLongLong(item)
            word[slots, index] = value
            suspect = value == -1
        if suspect and c.PyErr_Occurred():
            return 0
        index += 1
    return 1


def box(slots: Word, signature: Word, items: Word) -> Word:
    index = 0
    while byte[signature, index]:
        letter = byte[signature, index]
        if letter == FLOAT_LETTER:
            item = c.PyFloat_FromDouble(float64[slots, index])
        elif letter == BOOL_LETTER:
            item = c.PyBool_FromLong(word[slots, index])
        else:
            item = c.PyLong_FromLongLong(word[slots, index])
        if not item:
            return 0
        word[items, index] = item
        index += 1
    return 1


def _call_site(run: Word, site: Word, slots: Word, signature: Word) -> Word:
    lock(run)
    _pause(run)
    handler = c.PyTuple_GetItem(run.sites, site)
    if not handler:
        abandon(run)
    arguments = c.PyTuple_New(c.strlen(signature) + 1)
    if not arguments:
        abandon(run)
    c.Py_IncRef(run.memory)
    word[arguments, TUPLE_ITEMS] = run.memory
    returned = 0
    if box(slots, signature, arguments + 8 * (TUPLE_ITEMS + 1)):
        returned = c.PyObject_Call(handler, arguments, 0)
    c.Py_DecRef(arguments)
    if not returned:
        abandon(run)
    return returned


def fail(run: Word, site: Word, slots: Word, signature: Word) -> None:
    if run.team:
        run.site, run.letters = site, signature
        c.memcpy(run.details, slots, 8 * c.strlen(signature))
        leave_team(run, CHECK_FAILED)
    c.Py_DecRef(_call_site(run, site, slots, signature))
    complain(c.PyExc_SystemError, "the handler of a failed check did not raise")
    abandon(run)


def call_back(run: Word, site: Word, slots: Word, operands: Word, results: Word) -> None:
    """The caller takes a reference to each pointer among the results, so an array is wrapped with none."""
    returned = _call_site(run, site, slots, operands)
    converted = 1
    if byte[results, 0]:
        items = c.PySequence_Tuple(returned)
        if not items:
            converted = 0
        elif c.PyTuple_Size(items) != c.strlen(results):
            converted = complain(c.PyExc_TypeError, "a callback returned the wrong number of results")
        else:
            converted = _unbox(run.memory, items + 8 * TUPLE_ITEMS, results, slots, 0)
        c.Py_DecRef(items)
    c.Py_DecRef(returned)
    if not converted or not _resume(run):
        abandon(run)
    unlock(run)
