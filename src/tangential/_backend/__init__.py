"""From the IR to native code, through LLVM, and the memory that the code runs in."""

from tangential._backend.compiler import Compiled, assembly, compile_program, llvm_text
from tangential._backend.executable import Executable, Memory, load
from tangential._backend.support import use_cache
from tangential._backend.target import target_description

__all__ = [
    "Compiled",
    "Executable",
    "Memory",
    "assembly",
    "compile_program",
    "llvm_text",
    "load",
    "target_description",
    "use_cache",
]
