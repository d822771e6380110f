"""The fully connected layer: a matrix product and a bias, as one node."""

import math
from typing import Any

import numpy as np

from minidl.core.errors import ShapeError
from minidl.engine import Array, Shape, Spec, Tensor, dt, op, rules
from minidl.ops.arithmetic import conj
from minidl.ops.layers.weights import require_one_dtype, require_shape
from minidl.ops.linalg import mmul

__all__: list[str] = []


def _width_advice(shape: Shape, width: Any) -> str:
    """The rearrangement that would give the last axis this width, if there is one."""
    if len(shape) > 2 and math.prod(shape[1:]) == width:
        return " Is a flatten missing? Put nn.Flatten() before this layer, or call .flatten(1)."
    if len(shape) == 1 and width == 1:
        return " If each number is one example, make them a column with .unsqueeze(1)."
    if len(shape) == 2 and shape[0] == width:
        return " If each column is one example, transpose the data with .T."
    if len(shape) > 1 and math.prod(shape) == width:
        return " If this is one example, flatten it into a batch of one with .reshape(1, -1)."
    if len(shape) == 4:
        features = math.prod(shape[1:])
        return f" For images, call .flatten(1) first and give the layer in_features={features}."
    return ""


def _linear_spec(x: Spec, weight: Spec, bias: Spec | None) -> Spec:
    if weight.ndim != 2:
        raise ShapeError("The weight must be a matrix: (out_features, in_features).")
    if not x.ndim:
        raise ShapeError("The data needs an axis of features, but it is a single number.")
    outputs, inputs = weight.shape
    if x.shape[-1] != inputs:
        problem = f"The layer takes {inputs} features, but the data's last axis has {x.shape[-1]}."
        problem += _width_advice(x.shape, inputs)
        rules.same_size(x.shape[-1], inputs, problem, [(0, x.ndim - 1), (1, 1)])
    require_shape("bias", bias, (outputs,), 2, against=(1, 0))
    require_one_dtype(x, weight, bias)
    return Spec((*x.shape[:-1], outputs), x.dtype, x.lod_level if x.ndim > 1 else 0)


def _linear_flops(out: Spec, x: Spec, weight: Spec, bias: Spec | None) -> Any:
    return out.numel * (2 * weight.shape[1] + (bias is not None))


def _as_rows(x: Any) -> Any:
    """An array or a tensor as a matrix, with all its leading axes folded into the rows."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@op(infer=_linear_spec, dtypes=dt.NUMBERS, flops=_linear_flops, fresh=True, picture="rows")
def linear(x: Array, weight: Array, bias: Array | None = None, /) -> Any:
    """Each output is a weighted sum of the input's features, plus a bias: x @ weight.T + bias.

    >>> F.linear(md.tensor([[1.0, 2.0]]), md.tensor([[10.0, 1.0]]), md.tensor([0.5]))
    tensor([[12.5]])
    """
    rows = _as_rows(x)  # one tall product is faster than many short ones
    # For a small batch, BLAS is faster with the large matrix first, the more so for long rows.
    outputs, inputs = weight.shape
    is_small_batch = len(rows) * (2 if inputs >= 512 else 4) <= min(outputs, 2 * inputs)
    if is_small_batch:
        out = np.ascontiguousarray(mmul.kernel(weight, rows, transpose_b=True).T)
    else:
        out = mmul.kernel(rows, weight, transpose_b=True)
    if bias is not None:
        out += bias
    return out if x.ndim == 2 else out.reshape(*x.shape[:-1], outputs)


@linear.definition
def _(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = mmul(x, weight, transpose_b=True)
    return product if bias is None else product + bias


@linear.gradient("x")
def _(grad: Tensor, weight: Tensor) -> Tensor:
    """Each feature fed every output, so it collects their gradients, each times its weight."""
    return mmul(grad, conj(weight))


@linear.gradient("weight")
def _(grad: Tensor, x: Tensor) -> Tensor:
    """A weight joins one feature to one output: that feature times that gradient, over all rows."""
    if x.ndim == 2:
        return mmul(grad, conj(x), transpose_a=True)
    return linear_weight_grad(grad, conj(x))


@linear.gradient("bias")
def _(grad: Tensor) -> Tensor:
    """The bias was added to every row, so its gradient is the sum over the rows."""
    return grad.sum(tuple(range(grad.ndim - 1))) if grad.ndim > 1 else grad


@op(
    infer=lambda incoming, x: Spec((incoming.shape[-1], x.shape[-1]), x.dtype),
    dtypes=dt.INEXACT,
    flops=lambda out, incoming, x: 2 * incoming.numel * x.shape[-1],
)
def linear_weight_grad(incoming: Array, x: Array, /) -> Any:
    """incoming.T @ x, for a batch with any number of axes, such as (batch, time).

    >>> md.registry["linear_weight_grad"](md.ones(2, 3, 1), md.ones(2, 3, 2))
    tensor([[6., 6.]])
    """
    return _as_rows(incoming).T @ _as_rows(x)


@linear_weight_grad.definition
def _(incoming: Tensor, x: Tensor) -> Tensor:
    return mmul(_as_rows(incoming), _as_rows(x), transpose_a=True)
