"""Loading data in batches, trading time for memory, and logging for TensorBoard."""

from minidl.utils import checkpoint, data, tensorboard

__all__ = ["checkpoint", "data", "tensorboard"]
