"""Object code as Python callables, and the memory that they run in."""

from __future__ import annotations

import marshal
from abc import ABCMeta
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tangential._backend.support import core, provide_extras
from tangential._backend.symbols import ignoring_special_errors
from tangential._backend.target import LOCK, load_object_code

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

ENTRY_SYMBOL, RESUME_SYMBOL = "tangential.entry", "tangential.resume"


class Memory(metaclass=ABCMeta):  # noqa: B024
    """Owns buffers, and frees them all when it dies. Instances are of a native type, made in `native/objects.py`.

    An address is valid while its Memory lives and the buffer is pinned, or is reachable from one that is. Arguments,
    outputs, and what Python allocates or wraps are pinned. Threads that use one Memory take turns.

    With a `limit`, the first run raises MemoryError before it has more than so many bytes in use.
    """

    def __new__(cls, limit: int = 0) -> Memory:
        return _memory_type()(limit)

    if TYPE_CHECKING:

        def view(self, address: int, dtype: DTypeLike, /) -> np.ndarray:
            """The whole buffer, without a copy. It keeps only that data alive, and does not follow a `reserve`."""

        def dense(self, address: int, dtype: np.dtype, /, *shape: int) -> np.ndarray:
            """Like `view`, in a shape that the caller knows to fit the buffer."""

        @staticmethod
        def instance(kind: type, name: str, value: Any, /) -> Any:
            """What `object.__new__` and then `object.__setattr__` make."""

        @staticmethod
        def fits(expected: np.ndarray, /, *arrays: np.ndarray) -> tuple[int, ...] | bool:
            """False, unless the arrays are dense, aligned and as expected, and none that is written overlaps another.

            For each, `expected` has the int64s: whether it is written, its dtype's `id`, its rank, and its extents,
            where -n is any from n up. The result has the extents that were left open in that way.
            """

        @staticmethod
        def unshared(objects: tuple[Any, ...], /) -> bool:
            """Whether each has no weak reference, and only three others: the tuple's, a variable's and its holder's.

            An array must also be dense, aligned and writable, and the only way to a buffer that a call made.
            """

        def allocate(self, nbytes: int, /, references: int = 0) -> int:
            """A zeroed buffer whose first `references` slots are pointers, or all of them if that is -1."""

        def allocate_each(self, sizes: np.ndarray, references: int, /) -> object:
            """Puts an address in the place of each size, which is in words. The array is dense, and of int64."""

        def copy_each(self, addresses: np.ndarray, sizes: np.ndarray, words: np.ndarray, is_inward: bool, /) -> object:
            """Between the start of each buffer and the next so many words. The caller knows that they fit."""

        def wrap(self, array: np.ndarray, /) -> int:
            """A buffer over a contiguous array's data."""

        def source(self, address: int, /) -> np.ndarray | None:
            """The array that the buffer wraps, if any."""


def _memory_type() -> Any:
    return Memory.register(core().memory_type)


class Executable:
    """`entry(*arguments[, memory])` returns the outputs, then the Memory that keeps them alive or None."""

    __slots__ = ("__weakref__", "_resume", "entry")

    def __init__(self, entry: Callable[..., tuple[Any, ...]], resume: Callable[..., Any] | None) -> None:
        self.entry = entry
        self._resume = resume

    def resume(self, memory: Memory, address: int) -> None:
        if self._resume is None:
            raise TypeError("this program has nothing to resume")
        self._resume(address, memory)


def load(object_code: bytes, sites: Sequence[Callable[..., Any]]) -> Executable:
    """`sites[n](memory, *operands)` raises for a failed check, and returns a callback's results as a sequence.

    A pointer among those results is an address, or else a contiguous array, which is let go as soon as it is dead.
    """
    _memory_type()
    core().read_thread_setting()
    provide_extras(object_code)
    engine = load_object_code(*marshal.loads(object_code))
    with LOCK:
        entry, resume = (engine.get_global_value_address(name) for name in (ENTRY_SYMBOL, RESUME_SYMBOL))
    if not entry:
        raise ValueError("this is not the object code of a program")

    def function(description: int) -> Callable[..., Any]:
        return ignoring_special_errors(object_code, core().builtin(sites, description, engine))

    return Executable(function(entry), function(resume) if resume else None)
