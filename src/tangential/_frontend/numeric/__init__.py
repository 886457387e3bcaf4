"""What NumPy does with an array, as far as the library cannot say it in Python."""
