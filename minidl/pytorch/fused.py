"""PyTorch's attention layers have a fused path for predictions, which they leave while watched.

The steps of the plain path are the ones to show. But it rounds differently, and fills padded
positions differently, so the learner is handed what the fused path gives.
"""

from typing import Any

import torch
from torch import nn

from minidl.engine import using
from minidl.pytorch.numbers import tensors_in

_FUSED = (nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder)


def may_be_fused(layer: nn.Module) -> bool:
    """Only where a second run is unnoticed: it draws nothing, and calls none of the learner's."""
    return type(layer) in _FUSED and all(
        type(part).__module__.startswith("torch.nn.")
        and not (part.training or part._forward_hooks or part._forward_pre_hooks)
        for part in layer.modules()
    )


def unwatched(layer: nn.Module, args: Any, keywords: dict[str, Any]) -> list[torch.Tensor]:
    with torch._C.DisableTorchFunction(), using(recorder=None):
        return tensors_in(layer.forward(*args, **keywords))
