"""Searches over whole replies. `paths` and `methods` are the mathematics, and `jobs` runs it on the scheduler."""
