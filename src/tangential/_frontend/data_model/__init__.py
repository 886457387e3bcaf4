"""Python's data model: attributes, operators, containers, iteration and the builtins."""
