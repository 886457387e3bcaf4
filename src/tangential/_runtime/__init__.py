"""The pipeline driver, the call boundary and the disk cache."""
