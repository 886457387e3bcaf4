"""Values on their way out to Python, as results, effects and the arguments of callbacks."""
