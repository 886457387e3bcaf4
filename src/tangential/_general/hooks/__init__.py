"""What rewritten code calls in the place of operators, attributes, items, text and the builtins."""
