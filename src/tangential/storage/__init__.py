"""Models and optimizers as safetensors files, with one tensor for each key path.

All state is stored, differentiable or not, so that a run resumes exactly. Classes, functions and strings come from the
value that `load` is given as a pattern.
"""

import os
from typing import Any, TypeVar

import numpy as np

import tangential as tg

from . import _files
from ._loading import Loader
from ._nodes import walk
from ._outlines import outline

__all__ = ["load", "save"]

T = TypeVar("T")


def save(path: str | os.PathLike[str], value: Any) -> None:
    """Write the state of `value` to a file, or refuse it. If that fails, a file already at `path` is kept."""
    tg.key_paths(value)  # refuses a shapeless `zero` or `one`, and a cycle
    tensors: dict[str, np.ndarray] = {}
    for node in walk(outline(value)):
        for name, tensor in node.tensors().items():
            if name == _files.RESERVED or not _files.are_same(tensors.setdefault(name, tensor), tensor):
                raise ValueError(f"cannot save `{node.name}`: something else has that path; rename a key or a field")
    _files.write(path, tensors)


def load(path: str | os.PathLike[str], like: T) -> T:
    """A new value with the structure, dtypes and tied weights of `like`, and the state in the file."""
    try:
        result: T = Loader(*_files.read(path), like).result()
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    return result
