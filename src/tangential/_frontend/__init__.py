"""Specializing Python into IR. Each folder imports only from those before it in this list:

values, state, running, machine, boundary, foreign, numeric, data_model, syntax, tangents, calculus, rules, solvers.

`entry` joins them. A folder reaches a later one only through `trace.interpreter`.
"""
