"""What notebooks ask and tell PyTorch's GPU libraries. As on any CPU, none of it has an effect."""

from typing import Literal

from minidl.backends import cudnn, mps
from minidl.core.errors import ArgumentError

__all__ = ["cudnn", "mps"]


def set_float32_matmul_precision(precision: Literal["highest", "high", "medium"]) -> None:
    """Permit rougher matrix products. minidl's stay at full precision."""
    if precision not in ("highest", "high", "medium"):
        raise ArgumentError(f"precision is 'highest', 'high' or 'medium', not {precision!r}.")
