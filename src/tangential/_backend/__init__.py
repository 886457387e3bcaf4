"""From IR to native code, through LLVM."""
