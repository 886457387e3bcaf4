"""Plain data as bytes that describe themselves: a line of JSON, then each array in it as a `.npy` file.

In the JSON, whatever is not None, a bool, a float, a string or a small int is a list of a tag and its contents.
"""

import io
import json
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import format as npy

_LITERALS = (type(None), bool, float, str)
_COLLECTIONS = {cls.__name__: cls for cls in (tuple, list, set, frozenset)}
_BYTES = {cls.__name__: cls for cls in (bytes, bytearray)}


class _NotPlain(Exception):
    pass


def is_plain(x: Any) -> bool:
    try:
        _described(x, lambda array: None)
    except (_NotPlain, RecursionError):  # the latter for a cycle
        return False
    return True


def encode(x: Any) -> np.ndarray:
    arrays: list[np.ndarray] = []
    stream = io.BytesIO()
    stream.write(json.dumps(_described(x, arrays.append)).encode() + b"\n")
    for array in arrays:
        npy.write_array(stream, array, allow_pickle=False)
    return np.frombuffer(stream.getbuffer(), np.uint8)


def decode(tensor: np.ndarray) -> Any:
    stream = io.BytesIO(tensor.data)
    description = json.loads(stream.readline())
    return _made(description, lambda: npy.read_array(stream, allow_pickle=False, max_header_size=tensor.size))


def _described(x: Any, append: Callable[[np.ndarray], None]) -> Any:
    def each(items: Any) -> list[Any]:
        return [_described(item, append) for item in items]

    cls = type(x)
    if cls in _LITERALS:
        return x
    if cls is int:
        return x if x.bit_length() < 64 else ["int", hex(x)]
    if cls is complex:
        return ["complex", x.real, x.imag]
    if cls in _COLLECTIONS.values():
        return [cls.__name__, *each(x)]
    if cls is dict:
        return ["dict", *each(x.items())]
    if cls is deque:
        return ["deque", x.maxlen, *each(x)]
    if cls in _BYTES.values():
        append(np.frombuffer(x, np.uint8))
        return [cls.__name__]
    if cls is np.ndarray and x.dtype.kind == "O":
        return ["objects", *each([x.shape, *x.flat])]
    is_numpys = cls is np.ndarray or (isinstance(x, np.generic) and cls is x.dtype.type)
    if is_numpys and not x.dtype.hasobject and x.dtype.isbuiltin != 2:  # 2 is another library's dtype
        append(np.asarray(x))
        return ["array" if cls is np.ndarray else "scalar"]
    raise _NotPlain


def _made(description: Any, next_array: Callable[[], np.ndarray]) -> Any:
    if not isinstance(description, list):
        return description
    tag, *rest = description
    items = [_made(item, next_array) for item in rest]
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](items)
    if tag in _BYTES:
        return _BYTES[tag](next_array().data)
    match tag:
        case "int":
            return int(items[0], 16)
        case "complex":
            return complex(*items)
        case "dict":
            return dict(items)
        case "deque":
            return deque(items[1:], items[0])
        case "objects":
            return np.fromiter(items[1:], object).reshape(items[0])
        case "array":
            return next_array()
        case "scalar":
            return next_array()[()]
    raise ValueError(f"unknown tag {tag!r}")
