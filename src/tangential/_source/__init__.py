"""Whose code a function is, its syntax tree, its scopes, and what it can reach."""
