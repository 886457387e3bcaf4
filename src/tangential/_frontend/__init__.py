"""Finding source, and specializing it into IR."""
