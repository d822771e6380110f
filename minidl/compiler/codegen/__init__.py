"""Code generation: from a graph to straight-line NumPy."""
