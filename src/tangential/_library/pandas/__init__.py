"""The stand-in for a numeric `Series`."""
