"""Checking and making the arrays at the boundary of a call, where Python would take longer than a small program."""

from tangential._backend.native.objects import (
    ARRAY_DATA,
    ARRAY_DTYPE,
    ARRAY_FLAGS,
    ARRAY_RANK,
    ARRAY_SHAPE,
    ITEM_SIZE,
    WRITABLE,
    is_array,
    view_with_shape,
)
from tangential._backend.native.words import Word, c, int32, stack, word

DENSE_AND_ALIGNED = 0x101


def memory_dense(memory: Word, arguments: Word, count: Word) -> Word:
    header = c.PyLong_AsLong(word[arguments, 0])
    shape = stack(count)
    for axis in range(count - 2):
        word[shape, axis] = c.PyLong_AsLong(word[arguments, axis + 2])
    if c.PyErr_Occurred():
        return 0
    dtype = word[arguments, 1]
    c.Py_IncRef(dtype)
    return view_with_shape(header, dtype, count - 2, shape)


def memory_fits(unused: Word, arguments: Word, count: Word) -> Word:
    expected = word[word[arguments, 0], ARRAY_DATA]
    count -= 1
    starts, ends, written = stack(count), stack(count), stack(count)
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
    return c.PyBool_FromLong(1)
