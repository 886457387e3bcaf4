"""What depends on the operating system. `_backend/native/system.py` is its counterpart in native code."""

import os
import sys

_SYSTEMS = ("linux", "darwin", "win32")
_PROCESSORS = ("x86_64", "aarch64", "arm64")
_SERVED = "It runs on 64-bit CPython: on Linux and macOS for x86-64 and ARM, and on Windows for x86-64."


def obstacle() -> str:
    """Why this interpreter cannot run compiled code, and what to do. Empty if it can."""
    if sys.implementation.name != "cpython":
        return f"Tangential does not run on {sys.implementation.name}. {_SERVED}"
    if sys.maxsize < 2**32:
        return f"Tangential does not run on a 32-bit Python. {_SERVED}"
    if sys.platform not in _SYSTEMS:
        return f"Tangential does not run on {sys.platform}. {_SERVED}"
    if "free-threading" in sys.version:
        return "Tangential needs the global interpreter lock. Use a build of Python that is not free-threaded."
    if sys.platform == "win32":
        if "(ARM64)" in sys.version:
            return "Tangential does not run on Python for ARM Windows. Install the x86-64 build, which it can emulate."
    elif (processor := os.uname().machine) not in _PROCESSORS:
        return f"Tangential does not run on {processor}. {_SERVED}"
    return ""
