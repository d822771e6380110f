"""Reductions: many elements into one."""

__all__: list[str] = []
