"""Multi-head attention: several small attentions side by side, each looking for its own thing."""

from typing import Any

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Shape, Tensor, rules
from minidl.nn import init
from minidl.nn.linear import Linear
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.ops.called import called
from minidl.ops.creation import zeros
from minidl.ops.join import concat
from minidl.ops.layers.attention import additive_mask, attend
from minidl.ops.layers.linear import linear

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Project queries, keys and values, attend in each head, and mix the heads' results.

    Tensors are (time, batch, width), or (batch, time, width) with `batch_first`. In a bool mask,
    True means "may NOT attend", the reverse of `F.scaled_dot_product_attention`.

    >>> x = md.ones(2, 5, 8)
    >>> out, weights = nn.MultiheadAttention(8, num_heads=4, batch_first=True)(x, x, x)
    >>> out.shape, weights.shape
    ((2, 5, 8), (2, 5, 5))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ArgumentError(
                f"embed_dim ({embed_dim}) must be divisible by num_heads ({num_heads}), and both "
                "must be positive: each head gets an equal slice of the width."
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if n is None else n for n in (kdim, vdim))
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn

        packed = self.kdim == self.vdim == embed_dim  # then one matrix holds all three projections
        shapes: dict[str, Shape | None] = {
            "in_proj_weight": (3 * embed_dim, embed_dim) if packed else None,
            "q_proj_weight": None if packed else (embed_dim, embed_dim),
            "k_proj_weight": None if packed else (embed_dim, self.kdim),
            "v_proj_weight": None if packed else (embed_dim, self.vdim),
            "in_proj_bias": (3 * embed_dim,) if bias else None,
            "bias_k": (1, 1, embed_dim) if add_bias_kv else None,
            "bias_v": (1, 1, embed_dim) if add_bias_kv else None,
        }
        for name, shape in shapes.items():
            start = None if shape is None else Parameter(zeros(shape, dtype=dtype, device=device))
            self.register_parameter(name, start)
            if start is not None and name.endswith("weight"):
                init.xavier_uniform_(start)
            elif start is not None and name in ("bias_k", "bias_v"):
                init.xavier_normal_(start)
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, shaped like the query, and the weights (batch, [heads,] queries, keys)."""
        q, k, v = self._projected(query, key, value)  # (batch, time, width)
        is_batched = query.ndim == 3
        mask = self._mask(q, k, attn_mask, key_padding_mask, is_batched)
        is_causal = is_causal and attn_mask is None  # beside a mask, it only describes that mask
        for extra_key, extra_value in self._extra_keys(k):
            if is_causal:
                raise ArgumentError("With add_bias_kv or add_zero_attn, is_causal needs attn_mask.")
            k, v = concat([k, extra_key], 1), concat([v, extra_value], 1)
            mask = None if mask is None else concat([mask, mask.new_zeros(*mask.shape[:-1], 1)], -1)

        heads = [x.reshape(*x.shape[:2], self.num_heads, self.head_dim) for x in (q, k, v)]
        q, k, v = (x.transpose(1, 2) for x in heads)  # (batch, heads, time, head_dim)
        q, k, v = called("queries", q), called("keys", k), called("values", v)
        seen, weights = attend(q, k, v, mask, is_causal, self.dropout, self._mode_for(q))
        order = (0, 2, 1, 3) if self.batch_first and is_batched else (2, 0, 1, 3)
        out = self.out_proj(called("seen", seen).permute(order).reshape(query.shape))
        if not need_weights:
            return out, None
        weights = weights.mean(1) if average_attn_weights else weights
        return out, weights if is_batched else weights[0]

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        layout = "(batch, time, width)" if self.batch_first else "(time, batch, width)"
        problem = (
            f"With batch_first={self.batch_first}, MultiheadAttention takes {layout}, with one "
            f"batch size, and a value for each key. But query is {query.shape}, key is {key.shape} "
            f"and value is {value.shape}."
        )
        if not query.ndim == key.ndim == value.ndim or query.ndim not in (2, 3):
            raise ShapeError(problem)
        weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        if self.in_proj_weight is not None:
            weights = self.in_proj_weight.chunk(3)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        q, k, v = map(self._batch_first, map(linear, (query, key, value), weights, biases))
        for a, b in ((q.shape[0], k.shape[0]), *zip(k.shape, v.shape, strict=True)):
            rules.same_size(a, b, problem)
        return [q, k, v]

    def _batch_first(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return x.unsqueeze(0)
        return x if self.batch_first else x.transpose(0, 1)

    def _mask(
        self, q: Tensor, k: Tensor, pairs: Tensor | None, padding: Tensor | None, is_batched: bool
    ) -> Tensor | None:
        """Both masks as one, to add to scores of (batch, heads, queries, keys)."""
        (batch, queries, _), keys = q.shape, k.shape[1]
        mask = None
        if pairs is not None:
            each_head = (batch * self.num_heads,) if pairs.ndim > 2 else ()
            _require_mask("attn_mask", pairs, (*each_head, queries, keys))
            mask = additive_mask(pairs, q.dtype, hides=True)
            mask = mask.reshape(batch, self.num_heads, queries, keys) if each_head else mask
        if padding is not None:
            _require_mask("key_padding_mask", padding, (batch, keys) if is_batched else (keys,))
            hidden = additive_mask(padding, q.dtype, hides=True).reshape(batch, 1, 1, keys)
            mask = hidden if mask is None else mask + hidden
        return mask

    def _extra_keys(self, k: Tensor) -> list[tuple[Tensor, Tensor]]:
        """A learned key and a blank one, with their values, that every query may attend to."""
        shape, extra = (k.shape[0], 1, self.embed_dim), []
        if self.bias_k is not None:
            extra.append((self.bias_k.expand(shape), self.bias_v.expand(shape)))
        if self.add_zero_attn:
            extra.append((k.new_zeros(shape), k.new_zeros(shape)))
        return extra


def _require_mask(name: str, mask: Tensor, shape: Shape) -> None:
    problem = f"{name} must be {shape}, not {mask.shape}."
    if mask.ndim != len(shape):
        raise ShapeError(problem)
    for size, wanted in zip(mask.shape, shape, strict=True):
        rules.same_size(size, wanted, problem)
