"""Switches for NVIDIA's kernels, which never run here."""

__all__ = ["benchmark", "deterministic", "enabled"]

benchmark, deterministic, enabled = False, False, True
