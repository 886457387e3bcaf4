"""Checks and makes the arrays and objects at a call's boundary, where Python takes longer than a small program."""

from tangential._backend.native.layout import TUPLE_ITEMS
from tangential._backend.native.objects import (
    ARRAY_BASE,
    ARRAY_DATA,
    ARRAY_DTYPE,
    ARRAY_FLAGS,
    ARRAY_RANK,
    ARRAY_SHAPE,
    ITEM_SIZE,
    WRITABLE,
    delete_capsule,
    is_array,
    view_with_shape,
)
from tangential._backend.native.words import Word, c, inline, int32, stack, word

DENSE_AND_ALIGNED = 0x101
WEAK_LIST_OFFSET = 26  # the word of a type that is its `tp_weaklistoffset`


def memory_dense(memory: Word, arguments: Word, count: Word) -> Word:
    header = c.PyLong_AsLongLong(word[arguments, 0])
    shape = stack(count)
    for axis in range(count - 2):
        word[shape, axis] = c.PyLong_AsLongLong(word[arguments, axis + 2])
    if c.PyErr_Occurred():
        return 0
    dtype = word[arguments, 1]
    c.Py_IncRef(dtype)
    return view_with_shape(header, dtype, count - 2, shape)


def memory_instance(unused: Word, arguments: Word, count: Word) -> Word:
    instance = c.PyType_GenericAlloc(word[arguments, 0], 0)
    if instance and c.PyObject_GenericSetAttr(instance, word[arguments, 1], word[arguments, 2]):
        c.Py_DecRef(instance)
        return 0
    return instance


def memory_fits(unused: Word, arguments: Word, count: Word) -> Word:
    expected = word[word[arguments, 0], ARRAY_DATA]
    count -= 1
    starts, ends, written = stack(count), stack(count), stack(count)
    open_count = 0
    for index in range(count):
        array = word[arguments, index + 1]
        flags = DENSE_AND_ALIGNED | word[expected, 0] * WRITABLE
        dtype, rank = word[expected, 1], word[expected, 2]
        if not is_array(array) or int32[array, ARRAY_FLAGS] & flags != flags or int32[array, ARRAY_RANK] != rank:
            return c.PyBool_FromLong(0)
        if word[array, ARRAY_DTYPE] != dtype and c.PyObject_RichCompareBool(word[array, ARRAY_DTYPE], dtype, 2) != 1:
            return c.PyBool_FromLong(0)
        size = word[dtype, ITEM_SIZE]
        for axis in range(rank):
            extent, wanted = word[word[array, ARRAY_SHAPE], axis], word[expected, 3 + axis]
            if extent != wanted and (wanted >= 0 or extent + wanted < 0):
                return c.PyBool_FromLong(0)
            size *= extent
            open_count += wanted < 0
        word[starts, index] = word[array, ARRAY_DATA]
        word[ends, index] = word[array, ARRAY_DATA] + size
        word[written, index] = word[expected, 0]
        expected += 8 * (3 + rank)
    for index in range(count):
        if word[written, index]:
            start, end = word[starts, index], word[ends, index]
            for other in range(count):
                if word[starts, other] < end and start < word[ends, other] and other != index:
                    return c.PyBool_FromLong(0)
    return _open_extents(arguments, count, open_count)


def _open_extents(arguments: Word, count: Word, open_count: Word) -> Word:
    expected, result = word[word[arguments, 0], ARRAY_DATA], c.PyTuple_New(open_count)
    if not result:
        return 0
    place = result + 8 * TUPLE_ITEMS
    for index in range(count):
        shape, rank = word[word[arguments, index + 1], ARRAY_SHAPE], word[expected, 2]
        for axis in range(rank):
            if word[expected, 3 + axis] < 0:
                word[place, 0] = c.PyLong_FromLongLong(word[shape, axis])
                if not word[place, 0]:
                    c.Py_DecRef(result)
                    return 0
                place += 8
        expected += 8 * (3 + rank)
    return result


@inline
def _has_references(thing: Word, count: Word) -> Word:
    offset = word[thing.python_type, WEAK_LIST_OFFSET]
    return int32[thing, 0] == count and not (offset and word[thing + offset, 0])


def _alone_with_data(array: Word) -> Word:
    """Only our own buffers count. NumPy's are not aligned for vectors, so they are better replaced once."""
    while word[array, ARRAY_BASE]:
        array = word[array, ARRAY_BASE]
        if not _has_references(array, 1):
            return 0
        if array.python_type != c.PyArray_Type:
            return array.python_type == c.PyCapsule_Type and c.PyCapsule_GetDestructor(array) == delete_capsule
    return 0


def memory_unshared(unused: Word, objects: Word) -> Word:
    flags = DENSE_AND_ALIGNED | WRITABLE
    for index in range(c.PyTuple_Size(objects)):
        thing = word[objects, TUPLE_ITEMS + index]
        if not _has_references(thing, 3):
            return c.PyBool_FromLong(0)
        is_ndarray = thing.python_type == c.PyArray_Type
        if is_ndarray and (int32[thing, ARRAY_FLAGS] & flags != flags or not _alone_with_data(thing)):
            return c.PyBool_FromLong(0)
    return c.PyBool_FromLong(1)
