"""What stands for a Python value while a function is compiled. Nothing here emits IR."""
