"""The general tier: CPython runs a function with hooks in its syntax tree, and derivatives live beside the values.

Its folders are layers: `state`, `running`, `leaves` and `hooks`. The files beside them make an operator of a run.
"""
