"""The builtins, and the functions of the standard library, that have to see stand-ins."""
