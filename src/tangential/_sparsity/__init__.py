"""A sparse matrix from a few products with it: finding its pattern, colouring that, and reading the entries off."""
