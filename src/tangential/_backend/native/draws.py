"""Random draws that skip their callback. `_frontend/running/draws.py` issues the tickets that allow it."""

from tangential._backend.native.calls import box, call_back
from tangential._backend.native.control import abandon, lock, unlock
from tangential._backend.native.layout import FIRST_TICKET, FLOAT_LETTER, TICKET_WORDS, TICKETS, TUPLE_ITEMS
from tangential._backend.native.words import Word, byte, c, float64, invoke_for_float, word


def draw(run: Word, site: Word, slots: Word, operands: Word, results: Word, arguments: Word) -> None:
    """The slots hold room for a key, the generator's handle and the `arguments`. The results end with the desk."""
    desk, source = run.desk, word[slots, 1]
    number = (site + 29 * ((source >> 44) + (source >> 52))) & (TICKETS - 1)
    key = (site + 1) * TICKETS + number
    if desk and desk.logged < desk.room:
        ticket = desk + 8 * (FIRST_TICKET + number * TICKET_WORDS)
        if ticket.key == key and ticket.source == source:
            if ticket.routine:
                float64[slots, 0] = invoke_for_float(ticket.routine, ticket.bits)
            if ticket.routine or _call_method(run, ticket.method, slots, arguments, results):
                word[desk.log, desk.logged], word[desk.log, desk.room + desk.logged] = word[slots, 0], number
                desk.logged += 1
                return
    word[slots, 0] = key
    call_back(run, site, slots, operands, results)
    run.desk = word[slots, 1]


def _call_method(run: Word, method: Word, slots: Word, signature: Word, results: Word) -> Word:
    """Gives up if the arguments are wrong, so that the callback can raise that at the user's line."""
    lock(run)
    arguments, result = c.PyTuple_New(c.strlen(signature)), 0
    if arguments and box(slots + 16, signature, arguments + 8 * TUPLE_ITEMS):
        result = c.PyObject_Call(method, arguments, 0)
    c.Py_DecRef(arguments)
    if result and byte[results, 0] == FLOAT_LETTER:
        float64[slots, 0] = c.PyFloat_AsDouble(result)
    elif result:
        word[slots, 0] = c.PyLong_AsLongLong(result)
    c.Py_DecRef(result)
    if c.PyErr_Occurred():
        if result or not c.PyErr_ExceptionMatches(word[c.PyExc_ValueError, 0]):
            abandon(run)
        c.PyErr_Clear()
    unlock(run)
    return result
