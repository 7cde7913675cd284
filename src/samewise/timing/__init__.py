"""`samewise benchmark`: speed and memory on this machine."""
