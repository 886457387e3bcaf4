"""Waiting for LLVM in a way that Ctrl-C can end."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")
_PATIENCE = 0.1  # seconds; a signal that another thread receives does not end a wait


def interruptibly(function: Callable[..., T], *arguments: Any) -> T:
    """The result of a call, which runs to its end in another thread even if this one is interrupted.

    Python runs a signal's handler only in the main thread, and not while that is in native code.
    """
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    # Not a daemon: an exit would destroy LLVM's globals under it.
    worker = threading.Thread(target=work, name="tangential-llvm", daemon=False)
    try:
        worker.start()
    except RuntimeError:  # Python is shutting down, or may have no more threads
        return function(*arguments)
    while not outcome.done():
        wait([outcome], _PATIENCE)
    worker.join()
    return outcome.result()
