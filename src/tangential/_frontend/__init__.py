"""Finding source, and specializing it into IR."""

# Importing these registers what the compiler carries out itself.
from tangential._frontend import helpers, protocol_functions, python_functions  # noqa: F401
