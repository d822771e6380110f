"""Apple's GPU, which is never used here."""

from minidl.cuda import is_available

__all__ = ["is_available"]
