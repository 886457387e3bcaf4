"""The support code that compiled programs share. It is translated by `dialect.py`, and never run as Python."""
