"""The `Memory` type and its methods. They hold the GIL, and return null with an exception set when they fail."""

from tangential._backend.native.buffers import exchange_blocks, link, move_data, new_buffer, pointer_slots, unlink
from tangential._backend.native.control import complain
from tangential._backend.native.layout import BARE, EVERY_SLOT, LARGEST_BUFFER, PINNED
from tangential._backend.native.pools import bound_pools, obtain, recycle, size_class
from tangential._backend.native.system import current_thread, nap
from tangential._backend.native.words import Word, c, inline, int32, stack, word

# NumPy 2's binary interface: the words of an array and of a dtype, then the array's 32-bit fields and its flags.
ARRAY_DATA, ARRAY_SHAPE, ARRAY_BASE, ARRAY_DTYPE, ITEM_SIZE = 2, 4, 6, 7, 5
ARRAY_RANK, ARRAY_FLAGS = 6, 16
CONTIGUOUS, WRITABLE = 0x3, 0x400


def new_memory(memory_type: Word, arguments: Word, keywords: Word) -> Word:
    memory = c.PyType_GenericAlloc(memory_type, 0)
    if memory:
        memory.next = memory
        memory.previous = memory
        if arguments and c.PyTuple_Size(arguments):
            memory.limit = c.PyLong_AsLongLong(c.PyTuple_GetItem(arguments, 0))
    return memory


def delete_memory(memory: Word) -> None:
    memory_type = memory.python_type
    reset(memory)
    c.PyObject_Free(memory)
    c.Py_DecRef(memory_type)


def reset(memory: Word) -> None:
    while memory.next != memory:
        header = memory.next
        unlink(header)
        dispose(header)
    bound_pools()


@inline
def dispose(header: Word) -> None:
    # The owner goes last, because its destructor may run any code.
    owner = header.owner
    header.owner = 0
    recycle(c.state.idle, header)
    if owner:
        c.Py_DecRef(owner)


def collect(memory: Word) -> None:
    """After a run was abandoned: count references again from the pinned buffers, and free what they do not reach."""
    pending: Word = 0
    header = memory.next
    while header != memory:
        if header.count > PINNED >> 1:
            header.partner = pending
            pending = header
        else:
            header.count = 0
        header = header.next
    while pending:
        header = pending
        pending = header.partner
        header.partner = 0
        for slot in range(pointer_slots(header)):
            child = word[header.data, slot]
            if child:
                child.count += 1
                if child.count == 1:
                    child.partner = pending
                    pending = child
    header = memory.next
    while header != memory:
        following = header.next
        if not header.count:
            unlink(header)
            header.next = pending
            pending = header
        header = following
    dispose_all(pending)


def dispose_all(header: Word) -> None:
    while header:
        following = header.next
        dispose(header)
        header = following
    bound_pools()


def await_turn(memory: Word) -> Word:
    """Wait until no other thread is running in this memory."""
    while memory.entered and memory.thread != current_thread():
        saved = c.PyEval_SaveThread()
        nap()
        c.PyEval_RestoreThread(saved)
        if c.PyErr_CheckSignals():
            return 0
    return 1


@inline
def is_array(thing: Word) -> Word:
    return thing.python_type == c.PyArray_Type or c.PyType_IsSubtype(thing.python_type, c.PyArray_Type)


def wrap_array(memory: Word, array: Word, count: Word) -> Word:
    if not int32[array, ARRAY_FLAGS] & CONTIGUOUS:
        return complain(c.PyExc_ValueError, "native code takes only contiguous arrays")
    header = obtain(c.state.idle, BARE)
    if not header:
        return c.PyErr_NoMemory()
    size = word[word[array, ARRAY_DTYPE], ITEM_SIZE]
    for axis in range(int32[array, ARRAY_RANK]):
        size *= word[word[array, ARRAY_SHAPE], axis]
    c.Py_IncRef(array)
    header.owner = array
    header.data = word[array, ARRAY_DATA]
    header.capacity = size
    header.ready = size
    header.references = 0
    header.count = count
    link(memory, header)
    return header


def memory_wrap(memory: Word, array: Word) -> Word:
    if not is_array(array):
        return complain(c.PyExc_TypeError, "wrap() takes an ndarray")
    if not await_turn(memory):
        return 0
    header = wrap_array(memory, array, PINNED)
    if not header:
        return 0
    return c.PyLong_FromLongLong(header)


def memory_allocate(memory: Word, arguments: Word, count: Word, keywords: Word) -> Word:
    if keywords:
        if count != 1 or c.PyTuple_Size(keywords) != 1:
            count = 0
        elif not c.PyUnicode_CompareWithASCIIString(c.PyTuple_GetItem(keywords, 0), "references"):
            count = 2
        else:
            count = 0
    if count < 1 or count > 2:
        return complain(c.PyExc_TypeError, "allocate() takes a size in bytes and, optionally, `references`")
    size = c.PyLong_AsLongLong(word[arguments, 0])
    references = 0
    if count == 2 and not c.PyErr_Occurred():
        references = c.PyLong_AsLongLong(word[arguments, 1])
    if c.PyErr_Occurred() or not await_turn(memory):
        return 0
    if size < 0 or size > LARGEST_BUFFER:
        return c.PyErr_NoMemory()
    header = new_buffer(memory, c.state.idle, size, 1, EVERY_SLOT if references < 0 else references)
    if not header:
        return c.PyErr_NoMemory()
    header.count = PINNED
    return c.PyLong_FromLongLong(header)


def memory_allocate_each(memory: Word, arguments: Word, count: Word) -> Word:
    array, references = word[arguments, 0], c.PyLong_AsLongLong(word[arguments, 1])
    if c.PyErr_Occurred() or not await_turn(memory):
        return 0
    for index in range(word[word[array, ARRAY_SHAPE], 0]):
        size = 8 * word[word[array, ARRAY_DATA], index]
        header = new_buffer(memory, c.state.idle, size, 1, EVERY_SLOT if references < 0 else references)
        if not header:
            return c.PyErr_NoMemory()
        header.count = PINNED
        word[word[array, ARRAY_DATA], index] = header
    return c.PyLong_FromLongLong(0)


def memory_copy_each(memory: Word, arguments: Word, count: Word) -> Word:
    if not await_turn(memory):
        return 0
    addresses, words = word[arguments, 0], word[word[arguments, 2], ARRAY_DATA]
    is_inward = c.PyLong_AsLongLong(word[arguments, 3])
    for index in range(word[word[addresses, ARRAY_SHAPE], 0]):
        header = word[word[addresses, ARRAY_DATA], index]
        size = 8 * word[word[word[arguments, 1], ARRAY_DATA], index]
        if size and is_inward:
            c.memcpy(header.data, words, size)
        elif size:
            c.memcpy(words, header.data, size)
        words += size
    return c.PyLong_FromLongLong(0)


def memory_source(memory: Word, address: Word) -> Word:
    header = c.PyLong_AsLongLong(address)
    if c.PyErr_Occurred() or not await_turn(memory):
        return 0
    source = c._Py_NoneStruct
    if header and header.owner and is_array(header.owner):
        source = header.owner
    c.Py_IncRef(source)
    return source


def memory_view(memory: Word, arguments: Word, count: Word) -> Word:
    if count != 2:
        return complain(c.PyExc_TypeError, "view() takes an address and a dtype")
    header = c.PyLong_AsLongLong(word[arguments, 0])
    if c.PyErr_Occurred() or not await_turn(memory):
        return 0
    if not header:
        return complain(c.PyExc_ValueError, "a null pointer has no view")
    found = stack(2)
    if not c.PyArray_DescrConverter(word[arguments, 1], found):
        return 0
    dtype = word[found, 0]
    word[found, 1] = header.capacity // max(word[dtype, ITEM_SIZE], 1)
    return view_with_shape(header, dtype, 1, found + 8)


def view_with_shape(header: Word, dtype: Word, rank: Word, shape: Word) -> Word:
    """Takes over a reference to `dtype`."""
    if not header.owner and not _share(header):
        c.Py_DecRef(dtype)
        return 0
    flags = WRITABLE
    if is_array(header.owner):
        flags &= int32[header.owner, ARRAY_FLAGS]
    view = c.PyArray_NewFromDescr(c.PyArray_Type, dtype, rank, shape, 0, header.data, flags, 0)
    if not view:
        return 0
    c.Py_IncRef(header.owner)
    if c.PyArray_SetBaseObject(view, header.owner):
        c.Py_DecRef(view)
        return 0
    return view


def _share(header: Word) -> Word:
    """Hand the block to a capsule, so that views keep that block alive and nothing else."""
    if header.size > 4 * header.capacity + 4096:
        # Only a buffer that has grown is this loose, and programs never keep such a buffer's data pointer.
        fitting = obtain(c.state.idle, size_class(header.capacity))
        if not fitting:
            return c.PyErr_NoMemory()
        move_data(header, fitting)
        recycle(c.state.idle, fitting)
    keeper = obtain(c.state.idle, BARE)
    if not keeper:
        return c.PyErr_NoMemory()
    header.owner = c.PyCapsule_New(keeper, 0, delete_capsule)
    if not header.owner:
        recycle(c.state.idle, keeper)
        return 0
    keeper.data = header.data
    exchange_blocks(header, keeper)
    return 1


def delete_capsule(capsule: Word) -> None:
    recycle(c.state.idle, c.PyCapsule_GetPointer(capsule, 0))
    bound_pools()
