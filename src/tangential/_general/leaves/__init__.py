"""The derivatives of functions that are not Python. Importing a file registers its leaves."""
