"""NumPy, `math` and `cmath`."""
