"""Numbers, arrays, memory, branches and loops, as IR. It knows no syntax and no classes."""
