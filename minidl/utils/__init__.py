"""Loading data in batches, and trading time for memory."""

from minidl.utils import data

__all__ = ["data"]
