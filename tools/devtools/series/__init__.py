"""Upstream's source, the patch series, and the tree that they make."""
