"""Losses: one number for how far a prediction is from its target."""

__all__: list[str] = []
