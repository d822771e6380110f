"""Each pass is a function from a Graph to a Graph that computes the same results."""
