"""What one attempt to trace a function knows: the stand-ins for values, and the parts of a `Trace`."""
