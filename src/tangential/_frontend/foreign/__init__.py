"""Calls that run in Python, while compiling or from compiled code."""
