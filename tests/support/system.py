"""What the tests need of the operating system."""

import contextlib
import ctypes
import os
import signal
import sys
import threading

import pytest

C_LIBRARY = "ucrtbase" if sys.platform == "win32" else None  # for `ctypes.CDLL`
IS_WINE = sys.platform == "win32" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
needs_fork = pytest.mark.skipif(
    not hasattr(os, "fork") or "QEMU_CPU" in os.environ, reason="Windows cannot fork, and QEMU may hang in the child"
)


@contextlib.contextmanager
def interrupted_after(seconds):
    """Expects the block to be stopped by Ctrl-C."""
    # A shell starts its background jobs with the signal ignored, and Python leaves it so.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, inherited)
