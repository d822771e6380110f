"""The layers as plain functions, which are handed their weights. Import it as F."""

from minidl.compat.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from minidl.engine import Tensor, function
from minidl.nn.activation import elu, leaky_relu, prelu, relu, silu
from minidl.nn.dropout import dropout, dropout2d
from minidl.nn.group_norm import group_norm, instance_norm
from minidl.nn.normalization import rms_norm
from minidl.nn.upsampling import interpolate
from minidl.ops.arrange import broadcast_tensors
from minidl.ops.creation import as_tensor
from minidl.ops.layers.activation import gelu, sigmoid, softplus, tanh
from minidl.ops.layers.attention import scaled_dot_product_attention
from minidl.ops.layers.batch_norm import batch_norm
from minidl.ops.layers.conv import conv1d, conv2d, conv_transpose2d
from minidl.ops.layers.embedding import embedding
from minidl.ops.layers.layer_norm import layer_norm
from minidl.ops.layers.linear import linear
from minidl.ops.layers.pool import adaptive_avg_pool2d, avg_pool2d, max_pool1d, max_pool2d
from minidl.ops.layers.softmax import log_softmax, softmax
from minidl.ops.losses.labels import one_hot
from minidl.ops.pad import pad

__all__ = [
    "adaptive_avg_pool2d", "avg_pool2d", "batch_norm", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "conv1d", "conv2d", "conv_transpose2d", "cosine_similarity",
    "cross_entropy", "dropout", "dropout2d", "elu", "embedding", "gelu", "group_norm",
    "instance_norm", "interpolate", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "linear",
    "log_softmax", "logsigmoid", "max_pool1d", "max_pool2d", "mse_loss", "nll_loss", "normalize",
    "one_hot", "pad", "prelu", "relu", "rms_norm", "scaled_dot_product_attention", "sigmoid",
    "silu", "smooth_l1_loss", "softmax", "softplus", "tanh",
]  # fmt: skip


@function
def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Scale each vector along an axis to length 1. One shorter than eps is divided by eps.

    >>> F.normalize(md.tensor([[3.0, 4.0]]))
    tensor([[0.6, 0.8]])
    """
    x = as_tensor(input)
    unit: Tensor = x / x.norm(p, dim, keepdim=True).clamp(min=eps)
    return unit


@function
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """How alike the directions of two vectors are, from -1 to 1.

    >>> F.cosine_similarity(md.tensor([[3.0, 4.0]]), md.tensor([[0.0, 2.0]]))
    tensor([0.8])
    """
    a, b = (normalize(x, 2, dim, eps) for x in broadcast_tensors(x1, x2))
    return (a * b).sum(dim)


def logsigmoid(input: Tensor) -> Tensor:
    """The logarithm of the sigmoid, which stays finite where the sigmoid rounds to 0.

    >>> F.logsigmoid(md.tensor([-200.0]))
    tensor([-200.])
    """
    return -softplus(-as_tensor(input), threshold=40.0)  # from 40 on, float64 sees a straight line
