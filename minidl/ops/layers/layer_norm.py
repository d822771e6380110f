"""Layer norm: shift and scale each example's features to mean 0 and variance 1."""

import math
from typing import Any

import numpy as np

from minidl.core.errors import ShapeError
from minidl.engine import Array, Shape, Spec, Tensor, dt, op, rules
from minidl.ops.called import called
from minidl.ops.layers.weights import require_one_dtype, require_shape
from minidl.ops.reduce.summation import row_dot, row_sum

__all__: list[str] = []


def _spec(x: Spec, weight: Spec | None, bias: Spec | None, shape: Shape, eps: float) -> Spec:
    first = x.ndim - len(shape)
    problem = f"It normalises over last axes of {shape}, but the data is {x.shape}."
    if first < 0 or not shape:
        raise ShapeError(problem)
    for axis, size in enumerate(shape, start=first):
        rules.same_size(x.shape[axis], size, problem, [(0, axis)])
    require_shape("weight", weight, shape, 1, against=(0, first))
    require_shape("bias", bias, shape, 1 if weight is None else 2, against=(0, first))
    require_one_dtype(x, weight, bias)
    return x


def _rows(x: Array, shape: Shape) -> Array:
    return x.reshape(math.prod(x.shape[: -len(shape)]), math.prod(shape))


def _centred(rows: Array, eps: float) -> tuple[Array, Array]:
    """Each row less its mean, and 1 over its standard deviation."""
    width = rows.shape[1]
    centred = rows - row_sum(rows) / width
    return centred, np.sqrt(width / (row_dot(centred, centred) + width * eps))


def _standardised(x: Tensor, axes: Shape, eps: float) -> tuple[Tensor, Tensor]:
    """For the definitions: x with mean 0 and variance 1, and the deviation it was divided by."""
    mean = called("μ", x.mean(axes, keepdim=True))
    deviation = called("σ", (x.var(axes, correction=0, keepdim=True) + eps).sqrt())
    return (x - mean) / deviation, deviation


def _over_rows(x: Tensor, shape: Shape) -> Tensor:
    return x.sum(tuple(range(x.ndim - len(shape)))) if x.ndim > len(shape) else x


@op(
    name="layer_norm",
    infer=_spec,
    dtypes=dt.FLOATS,
    flops=lambda out, *_, **__: 7 * out.numel,
    fresh=True,
)
def _layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    /,
    *,
    shape: tuple[int, ...],
    eps: float = 1e-5,
) -> Array:
    """Give the last axes mean 0 and variance 1, then scale by a weight and add a bias.

    >>> F.layer_norm(md.tensor([[10.0, 30.0]]), (2,))
    tensor([[-1.,  1.]])
    """
    out, scale = _centred(_rows(x, shape), eps)
    out *= scale
    if weight is not None:
        out *= weight.ravel()
    if bias is not None:
        out += bias.ravel()
    return out.reshape(x.shape)


@_layer_norm.definition
@_layer_norm.textbook
def _(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape, eps: float) -> Tensor:
    out, _ = _standardised(x, tuple(range(-len(shape), 0)), eps)
    out = out if weight is None else out * weight
    return out if bias is None else out + bias


@_layer_norm.gradient("x")
def _(grad: Tensor, x: Tensor, weight: Tensor | None, shape: Shape, eps: float) -> Tensor:
    """Shifting or stretching a whole row changes nothing, so those parts of the gradient go."""
    return layer_norm_grad(grad, x, weight, shape=shape, eps=eps)


@_layer_norm.gradient("weight")
def _(grad: Tensor, x: Tensor, shape: Shape, eps: float) -> Tensor:
    """Each weight multiplied one normalised feature, in every row."""
    return layer_norm_weight_grad(grad, x, shape=shape, eps=eps)


@_layer_norm.gradient("bias")
def _(grad: Tensor, shape: Shape) -> Tensor:
    """The bias was added to every row, so its gradient is the sum over the rows."""
    return _over_rows(grad, shape)


@op(infer=rules.same_as_input, dtypes=dt.FLOATS, flops=lambda out, *_, **__: 11 * out.numel)
def layer_norm_grad(
    incoming: Array, x: Array, weight: Array | None = None, /, *, shape: tuple[int, ...], eps: float
) -> Array:
    """Layer norm's gradient: the incoming one, less its mean and its part along the result.

    >>> md.registry["layer_norm_grad"](md.ones(2), md.tensor([1.0, 3.0]), shape=(2,), eps=0)
    tensor([0., 0.])
    """
    slopes, width = _rows(incoming, shape), math.prod(shape)
    slopes = slopes if weight is None else slopes * weight.reshape(-1)
    centred, scale = _centred(_rows(x, shape), eps)
    centred *= row_dot(slopes, centred) * scale * scale / width
    out: Array = np.subtract(slopes, centred, out=centred)
    out -= row_sum(slopes) / width
    out *= scale
    return out.reshape(x.shape)


@layer_norm_grad.definition
def _(incoming: Tensor, x: Tensor, weight: Tensor | None, shape: Shape, eps: float) -> Tensor:
    axes = tuple(range(-len(shape), 0))
    standard, deviation = _standardised(x, axes, eps)
    standard = called("x̂", standard)
    incoming = incoming if weight is None else called("dx̂", incoming * weight)
    shift = incoming.mean(axes, keepdim=True)
    stretch = standard * (incoming * standard).mean(axes, keepdim=True)
    return (incoming - shift - stretch) / deviation


@op(
    infer=lambda incoming, x, shape, eps: Spec(shape, x.dtype),
    dtypes=dt.FLOATS,
    flops=lambda out, incoming, x, **_: 7 * x.numel,
)
def layer_norm_weight_grad(incoming: Array, x: Array, /, shape: tuple[int, ...], eps: float) -> Any:
    """The gradient of layer norm's weight: the incoming one times normalised x, over all rows.

    >>> md.registry["layer_norm_weight_grad"](md.ones(2), md.tensor([1.0, 3.0]), (2,), eps=0)
    tensor([-1.,  1.])
    """
    centred, scale = _centred(_rows(x, shape), eps)
    centred *= _rows(incoming, shape)
    return (scale.T @ centred).reshape(shape)  # one product scales the rows and adds them up


@layer_norm_weight_grad.definition
def _(incoming: Tensor, x: Tensor, shape: Shape, eps: float) -> Tensor:
    standard, _ = _standardised(x, tuple(range(-len(shape), 0)), eps)
    return _over_rows(incoming * called("x̂", standard), shape)


def as_last_axes(normalized_shape: Any) -> Shape:
    is_several = isinstance(normalized_shape, tuple | list)
    return tuple(normalized_shape) if is_several else (normalized_shape,)


def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last axes mean 0 and variance 1, then scale by a weight and add a bias."""
    return _layer_norm(input, weight, bias, shape=as_last_axes(normalized_shape), eps=eps)
