"""Helpers for a training loop: clipping gradients, and padding sequences into a batch."""

from minidl.nn.utils import rnn
from minidl.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]
