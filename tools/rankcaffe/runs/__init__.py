"""Stored runs: what was trained, on what, with what result."""
