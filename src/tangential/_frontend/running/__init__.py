"""The Python that runs with each call of compiled code. Nothing here traces, so a warm start needs no more."""
