"""Fusion: several ops as one node, which makes one pass over memory."""
