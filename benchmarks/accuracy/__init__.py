"""Test accuracy beside PyTorch's, where the other benchmarks measure time."""
