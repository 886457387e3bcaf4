"""The GIL, signals, the limit of the stack, and leaving a run early.

A run's memory owns all that it allocates, so an error needs no unwinding: it sets the exception and jumps out.
"""

from tangential._backend.native.layout import FIRST_LOCK, INTERRUPTED, JUMP_OFFSET, NO_MEMORY, NO_ROOM
from tangential._backend.native.system import clock, find_stack
from tangential._backend.native.words import Word, c, inline, invoke, stack, word

FUEL = 2**18  # roughly, the iterations between looks at the clock
SIGNAL_INTERVAL = 50_000_000  # nanoseconds
STACK_MARGIN = 2**18  # left for the last frame, and for the Python and BLAS code that it calls


@inline
def lock(run: Word) -> None:
    if run.saved:
        c.PyEval_RestoreThread(run.saved)
        run.saved = 0


@inline
def unlock(run: Word) -> None:
    if run.unlocks:
        run.saved = c.PyEval_SaveThread()


def attempt(run: Word, body: Word, slots: Word) -> Word:
    """Whether the body ran to its end. The GIL is held afterwards either way."""
    if c._setjmp(run + JUMP_OFFSET, 0):
        return 0
    unlock(run)
    invoke(body, run, slots)
    lock(run)
    return 1


def abandon(run: Word) -> None:
    """The GIL is held, and an exception is set."""
    c._longjmp(run + JUMP_OFFSET, 1)


def leave_team(member: Word, outcome: Word) -> None:
    """The error, if there is one, is raised once the whole team has stopped."""
    member.outcome = outcome
    c._longjmp(member + JUMP_OFFSET, 1)


def complain(exception: Word, message: Word) -> Word:
    c.PyErr_SetString(word[exception, 0], message)
    return 0


def out_of_memory(run: Word) -> None:
    if run.team:
        leave_team(run, NO_MEMORY)
    lock(run)
    complain(c.PyExc_MemoryError, NO_ROOM)
    abandon(run)


def too_deep(run: Word) -> None:
    lock(run)
    complain(c.PyExc_RecursionError, "maximum recursion depth exceeded")
    abandon(run)


def close_desk(run: Word) -> None:
    """Lets other code have the generators that this run has been drawing from. The GIL is held."""
    desk = run.desk
    if desk:
        error = stack(3)
        c.PyErr_Fetch(error, error + 8, error + 16)
        for index in range(desk.locks):
            c.Py_DecRef(c.PyObject_CallNoArgs(word[desk, FIRST_LOCK + index]))
        c.PyErr_Restore(word[error, 0], word[error, 1], word[error, 2])
        desk.locks, desk.room = 0, 0


def poll(run: Word) -> None:
    """Called when the fuel runs out. Waiting for the GIL can take milliseconds, so the clock is consulted first."""
    run.fuel = FUEL
    if run.team:
        if run.team.stopped or run.current > run.team.last_wanted:
            leave_team(run, 0)
        if not run.leads:
            return
    now = clock()
    if not run.polled:
        run.polled = now
    elif now - run.polled > SIGNAL_INTERVAL:
        run.polled = 0
        lock(run)
        if not run.team:
            close_desk(run)
        if c.PyErr_CheckSignals():
            if run.team:
                leave_team(run, INTERRUPTED)
            abandon(run)
        unlock(run)


def stack_floor() -> Word:
    """The address below which this thread makes no further call."""
    floor = c.PyThread_tss_get(c.state.floor_key)
    if floor:
        return floor
    extent = stack(2)
    if not find_stack(extent):
        return extent - STACK_MARGIN
    floor = word[extent, 0] + min(STACK_MARGIN, word[extent, 1] >> 1)
    c.PyThread_tss_set(c.state.floor_key, floor)
    return floor
