"""Calls of functions that have rules or declarations, and the helpers that change a derivative."""
