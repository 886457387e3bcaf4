"""Python's builtins, containers and standard modules."""
