"""What one attempt to trace a function knows: the parts of a `Trace`."""
