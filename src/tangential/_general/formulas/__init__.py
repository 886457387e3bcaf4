"""Derivatives of functions that are not Python, written as Python. Unlike the rest of the tier, they run with hooks.

A formula need not give the function's value, but only its first derivative. `leaves/following.py` has their tools.
"""
