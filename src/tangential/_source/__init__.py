"""Whose code a function is, its syntax tree, and its scopes."""
