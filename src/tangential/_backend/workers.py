"""Running LLVM in other threads: on every core, and so that Ctrl-C can end the wait.

Python runs a signal's handler only in the main thread, and not while that is in native code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from tangential._backend.target import CORES

T = TypeVar("T")
_PATIENCE = 0.1  # seconds; a signal that another thread receives does not end a wait


def start(jobs: Iterable[Callable[[], T]]) -> list[Future[T]]:
    """A job that has begun runs to its end, and an exit waits for it: that would destroy LLVM's globals."""
    pool, futures = ThreadPoolExecutor(CORES, "tangential-llvm"), []
    for job in jobs:
        try:
            futures.append(pool.submit(job))
        except RuntimeError:  # Python is shutting down, or may have no more threads
            futures.append(Future())
            futures[-1].set_result(job())
    pool.shutdown(wait=False)
    return futures


def results(futures: list[Future[T]]) -> list[T]:
    try:
        while wait(futures, _PATIENCE).not_done:
            pass
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]
