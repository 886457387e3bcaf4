"""What one run knows: its tape, the nodes of its numbers, its doubts, and how to undo it."""
