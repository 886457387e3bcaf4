"""Models and optimizers as safetensors files, with one tensor for each key path.

Every number, array and random generator is stored, differentiable or not, so that a run resumes exactly. Everything
else, such as functions and strings, comes from the value that `load` is given as a pattern.
"""

import copy
import functools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

import tangential as tg

__all__ = ["load", "save"]

T = TypeVar("T")

_VERSION_KEY = "tangential_format"
_VERSION = "1"
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_NUMERIC_KINDS = "biufc"


def save(path: str | os.PathLike[str], value: Any) -> None:
    """Write the numbers in `value` to a file. If that fails, a file already at `path` is kept."""
    tg.key_paths(value)  # refuses a shapeless `zero` or `one`, and a cycle
    tensors = {name: _encode(name, leaf) for name, leaf in _leaves(value)}
    contents = safetensors.numpy.save(tensors, {_VERSION_KEY: _VERSION})
    destination = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".saving-") as folder:
        draft = Path(folder, destination.name)
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, draft)
        os.replace(draft, destination)


def load(path: str | os.PathLike[str], like: T) -> T:
    """A new value with the structure, dtypes and tied weights of `like`, and the numbers in the file."""
    try:
        tensors = _read(path)
        _check_names(tensors, [name for name, _ in _leaves(like)])
        result: T = _filled(_with_new_weights(like), like, "", tensors, {})
        for name, leaf in _leaves(result):
            if isinstance(leaf, np.random.Generator):
                continue
            if not np.array_equal(leaf, _decode(name, tensors[name], leaf), equal_nan=True):
                raise ValueError(f"`{name}` is tied to another weight in `like`, but they differ in the file")
    except (ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    return result


def _read(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    with safetensors.safe_open(path, "numpy") as file:
        # A file from another program has no version, and is judged by its names and shapes alone.
        version = (file.metadata() or {}).get(_VERSION_KEY, _VERSION)
        if version != _VERSION:
            raise ValueError(f"its format is version {version}, and this release reads version {_VERSION}")
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a mapping)


def _check_names(tensors: dict[str, np.ndarray], names: list[str]) -> None:
    if missing := [name for name in names if name not in tensors]:
        raise ValueError(f"it is missing {', '.join(f'`{name}`' for name in missing)}")
    if extra := sorted(tensors.keys() - set(names)):
        raise ValueError(f"`like` has no place for {', '.join(f'`{name}`' for name in extra)}")


def _is_leaf(x: Any) -> bool:
    return (
        x.dtype.kind in _NUMERIC_KINDS if isinstance(x, np.ndarray) else isinstance(x, (np.random.Generator, *_NUMBERS))
    )


def _parts(x: Any, name: str) -> dict[Any, tuple[str, Any]]:
    """The key path and value of each field or item of `x`."""
    if isinstance(x, dict):
        return {key: (f"{name}[{key!r}]", item) for key, item in x.items()}
    if isinstance(x, list | tuple) and not hasattr(x, "_fields"):
        return {index: (f"{name}[{index}]", item) for index, item in enumerate(x)}
    if isinstance(x, tuple):
        fields = dict(zip(x._fields, x))  # type: ignore[attr-defined]
    elif not isinstance(x, np.ndarray) and tg.conforms(type(x), tg.Differentiable):
        fields = {field: item for field, item in _attributes(x).items() if not _is_cache(x, field)}
    else:
        return {}
    return {field: (f"{name}.{field}" if name else field, item) for field, item in fields.items()}


def _attributes(x: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(x)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return (in_slots or {}) | (in_dict or {})


def _is_cache(x: Any, field: str) -> bool:
    return isinstance(getattr(type(x), field, None), functools.cached_property)


def _leaves(x: Any, name: str = "", enclosing: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    if _is_leaf(x):
        yield name, x
    elif id(x) not in enclosing:
        for part_name, part in _parts(x, name).values():
            yield from _leaves(part, part_name, (*enclosing, id(x)))


def _with_new_weights(like: Any) -> Any:
    """A copy of the differentiable part, in which arrays overlap as they do in `like`."""
    if not tg.key_paths(like):
        return like
    vector, unflatten = tg.flatten(like)
    return unflatten(vector)


def _filled(new: Any, old: Any, name: str, tensors: dict[str, np.ndarray], done: dict[int, Any]) -> Any:
    """A copy of `old` with the file's numbers. `new`, its counterpart in `_with_new_weights`, lends arrays."""
    if isinstance(old, _NUMBERS):
        # An int in a float field is a float in `new`. A rate of 0 may likewise have become 0.5 since.
        is_float = type(old) is int and tensors[name].dtype.kind == "f"
        number = _decode(name, tensors[name], 0.0 if is_float else new)
        return number[()] if isinstance(old, np.generic) else number.item()
    if id(old) in done:
        return done[id(old)]
    if isinstance(old, np.random.Generator):
        done[id(old)] = copy.deepcopy(old)
        try:
            done[id(old)].bit_generator.state = json.loads(tensors[name].tobytes())
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"`{name}` is not the state of a {old}: {error}") from None
        return done[id(old)]
    if _is_leaf(old):
        done[id(old)] = old.copy() if new is old else new
        done[id(old)][...] = _decode(name, tensors[name], old)
        return done[id(old)]

    parts, new_parts = _parts(old, name), _parts(new, name)
    if not parts and not isinstance(old, list | dict):
        return old
    if not isinstance(old, tuple):
        done[id(old)] = result = copy.copy(old)  # before its parts, which may refer back to it
    items = {key: _filled(new_parts[key][1], part, path, tensors, done) for key, (path, part) in parts.items()}
    if isinstance(old, tuple):
        return tuple.__new__(type(old), items.values())
    if isinstance(old, list | dict):
        for key, item in items.items():
            result[key] = item
    else:
        for field in _attributes(result).keys() - items.keys():
            object.__delattr__(result, field)
        for field, item in items.items():
            object.__setattr__(result, field, item)
    return result


def _encode(name: str, leaf: Any) -> np.ndarray:
    if isinstance(leaf, np.random.Generator):
        return np.frombuffer(json.dumps(leaf.bit_generator.state, default=np.ndarray.tolist).encode(), np.uint8)
    array = np.asarray(leaf, order="C")
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise OverflowError(f"cannot save `{name}`: it does not fit in 64 bits")
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def _decode(name: str, tensor: np.ndarray, like: Any) -> np.ndarray:
    pattern = np.asarray(like)
    is_complex = pattern.dtype.kind == "c"
    shape = (*pattern.shape, 2) if is_complex else pattern.shape
    if tensor.shape != shape:
        raise ValueError(f"`{name}` has shape {tensor.shape} in the file, but shape {shape} in `like`")
    if not np.can_cast(tensor.dtype, pattern.dtype, "same_kind" if pattern.dtype.kind in "fc" else "safe"):
        raise ValueError(f"`{name}` has dtype {tensor.dtype} in the file, but dtype {pattern.dtype} in `like`")
    return tensor.astype(pattern.real.dtype).view(pattern.dtype).reshape(pattern.shape)
