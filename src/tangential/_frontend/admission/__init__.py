"""Values on their way in from Python: their stand-ins, their guards, and examples of them."""
