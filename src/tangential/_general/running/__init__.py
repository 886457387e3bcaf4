"""Putting hooks into Python code, choosing what a call does, and running code that cannot have them."""
