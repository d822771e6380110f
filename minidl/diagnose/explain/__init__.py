"""md.explain: the usual reasons that a model does not learn."""
