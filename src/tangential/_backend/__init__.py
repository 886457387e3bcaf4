"""From the IR to native code, through LLVM, and the memory that the code runs in.

The names here load code. `compiler.py` makes it, and takes much longer to import.
"""

from tangential._backend.executable import Executable, Memory, load
from tangential._backend.support import use_cache
from tangential._backend.target import target_description

__all__ = ["Executable", "Memory", "load", "target_description", "use_cache"]
