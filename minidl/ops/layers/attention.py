"""Attention: each query scores every key, and takes an average of the values weighted by that.

It is three nodes: the scores, the weights, and the weighted sum. As one node it would have to work
out the weights again for each gradient, and there would be no weights to look at.
"""

import functools
import math
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.runtime_attributes import Mode
from minidl.engine import Array, Shape, Spec, Tensor, dt, op, rules
from minidl.ops.called import called
from minidl.ops.compare import keep_where, where
from minidl.ops.creation import arange, full
from minidl.ops.layers.softmax import softmax, softmax_grad
from minidl.ops.linalg import mmul
from minidl.ops.random import dropout_mask
from minidl.ops.reduce.summation import row_max, row_sum

__all__: list[str] = []

_TAME = 60  # exp of plus or minus this is far inside float32's range


def _are_tame(scores: Array) -> bool:
    return bool(
        np.minimum.reduce(scores, None) > -_TAME and np.maximum.reduce(scores, None) < _TAME
    )


_small_triangle = functools.lru_cache(maxsize=1)(np.tri)  # every layer asks for the same


def _weights_spec(scores: Spec, mask: Spec | None, is_causal: bool) -> Spec:
    if scores.ndim < 2:
        raise ShapeError("The scores must be (..., queries, keys).")
    if mask is not None:
        problem = f"The mask must broadcast to (..., queries, keys), which is {scores.shape}."
        if mask.ndim > scores.ndim:
            raise ShapeError(problem)
        for axis, size in enumerate(mask.shape):
            mine = scores.ndim - mask.ndim + axis
            if size != 1:
                rules.same_size(scores.shape[mine], size, problem, [(0, mine), (1, axis)])
    return scores


@op(
    infer=_weights_spec,
    dtypes=dt.FLOATS,
    flops=lambda out, *_, **__: 5 * out.numel,
    fresh=True,
    picture="attention",
    result="weights",
    axes=dict.fromkeys(
        ["scores", "out"], "batch head time:query time:key | ... time:query time:key"
    ),
)
def attention_weights(scores: Array, mask: Array | None = None, /, is_causal: bool = False) -> Any:
    """Each query shares out a total of 1 among the keys that it may see, by their scores.

    A mask of -inf hides a key, and `is_causal` hides all later ones. A query with no key left
    attends to nothing.

    >>> md.registry["attention_weights"](md.zeros(2, 2), is_causal=True)
    tensor([[1. , 0. ],
            [0.5, 0.5]])
    """
    if mask is None and scores.size and _are_tame(scores):
        out = np.exp(scores)  # it cannot overflow, so skip the slow search for each row's maximum
        if is_causal:
            triangle = _small_triangle if out.size <= 1 << 20 else np.tri
            out *= triangle(*scores.shape[-2:], dtype=out.dtype)
        out /= row_sum(out)
        return out
    if is_causal:
        later = np.triu(np.full(scores.shape[-2:], -np.inf, scores.dtype), 1)
        mask = later if mask is None else mask + later
    out = scores.copy() if mask is None else scores + mask
    # The two floors matter only if every key is hidden: they turn -inf + inf and 0 / 0 into 0.
    out -= np.maximum(row_max(out), np.finfo(out.dtype).min)
    np.exp(out, out=out)
    out /= np.maximum(row_sum(out), 1)
    return out


@attention_weights.definition
def _(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    scores = scores if mask is None else scores + mask
    if is_causal:
        queries, keys = scores.shape[-2:]
        scores = where(arange(keys) <= arange(queries)[:, None], scores, -math.inf)
    sees_a_key = scores.detach().amax(-1, keepdim=True) != -math.inf
    return keep_where(softmax(keep_where(scores, sees_a_key), -1), sees_a_key)


@attention_weights.textbook
def _(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    scores = scores if mask is None else scores + mask
    if is_causal:
        queries, keys = scores.shape[-2:]
        is_later = arange(keys) > arange(queries)[:, None]
        scores = scores + called("causal mask", additive_mask(is_later, scores.dtype, hides=True))
    return softmax(scores, -1)


@attention_weights.gradient("scores")
@attention_weights.gradient("mask")
def _(grad: Tensor, out: Tensor) -> Tensor:
    """One key can only gain attention at the others' cost. A hidden key gets no gradient."""
    return softmax_grad(grad, out, axis=-1)


def additive_mask(mask: Tensor, dtype: dt.DType, hides: bool) -> Tensor:
    """A mask as numbers to add to the scores. In a bool mask, the value `hides` becomes -inf."""
    if mask.dtype == dt.bool_:
        return where(mask == hides, -math.inf, full((), 0.0, dtype=dtype))
    if mask.dtype not in (dtype, dt.float32):
        raise DTypeError(
            f"An attention mask must be bool, or {dtype} to be added to the scores, not "
            f"{mask.dtype}. If it holds 0s and 1s, call .bool() on it."
        )
    return mask if mask.dtype == dtype else mask.to(dtype)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    dropout_p: float,
    training: bool | Mode = True,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The weighted values (..., queries, width), and the weights (..., queries, keys)."""
    width = query.shape[-1]
    if scale is None:  # a sum of `width` products spreads like the square root of their number
        is_known = isinstance(width, int)
        scale = max(width, 1) ** -0.5 if is_known else 1 / (query.new_ones(()) * width).sqrt()
    scores = called("scores", mmul(query * scale, key, transpose_b=True))
    kept = weights = attention_weights(scores, mask, is_causal=is_causal)
    if dropout_p and training is not False:
        shape, dtype = weights.shape, weights.dtype
        kept = weights * dropout_mask(shape=shape, dtype=dtype, p=dropout_p, training=training)
    return mmul(kept, value), kept


def _shared_heads(x: Tensor, heads: int) -> Tensor:
    """Repeat each head of keys or values for the several heads of queries that share it."""
    *batch, own, time, width = x.shape
    if heads % own:
        raise ShapeError(f"{heads} heads of queries cannot share {own} heads of keys equally.")
    repeated = x.unsqueeze(-3).expand(*batch, own, heads // own, time, width)
    return repeated.reshape(*batch, heads, time, width)


@functools.lru_cache(maxsize=64)  # writing the messages costs as much as a small op
def _require_fit(query: Shape, key: Shape, value: Shape, has_heads: bool) -> None:
    shapes = f"query is {query}, key is {key} and value is {value}"
    if min(len(query), len(key), len(value)) < (3 if has_heads else 2):
        layout = "(..., heads, time, width)" if has_heads else "(..., time, width)"
        raise ShapeError(f"Attention takes tensors of {layout}, but {shapes}.")
    rules.same_size(query[-1], key[-1], f"Queries and keys differ in width: {shapes}.")
    rules.same_size(key[-2], value[-2], f"Each key needs one value: {shapes}.")


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value. In a bool mask, True means "may attend"."""
    _require_fit(query.shape, key.shape, value.shape, enable_gqa)
    if not 0 <= dropout_p <= 1:
        raise ArgumentError(f"dropout_p must be between 0 and 1, not {dropout_p!r}.")
    if enable_gqa:
        key, value = (_shared_heads(x, query.shape[-3]) for x in (key, value))
    mask = None if attn_mask is None else additive_mask(attn_mask, query.dtype, hides=False)
    return attend(query, key, value, mask, is_causal, dropout_p, scale=scale)[0]
