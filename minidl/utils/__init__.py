"""Loading data in batches, and trading time for memory."""

from minidl.utils import checkpoint, data

__all__ = ["checkpoint", "data"]
