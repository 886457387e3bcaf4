"""Tracing values on their way in from Python and back out, and writing the function that guards a call."""
