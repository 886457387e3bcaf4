"""Python's data model: attributes, operators, containers and iteration."""
