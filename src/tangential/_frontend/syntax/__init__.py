"""Walking the syntax tree, and making calls."""
