"""The protocols of `_protocols`, for stand-ins."""
