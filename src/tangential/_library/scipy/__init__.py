"""SciPy. A file's name starts with that of the subpackage that it serves."""
