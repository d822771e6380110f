"""Questions to ask of a computation. The answers are plain data, which `viz` can draw."""

from minidl.diagnose.why import why

__all__ = ["why"]
