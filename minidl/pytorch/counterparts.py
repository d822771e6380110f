"""Which of minidl's functions does the same as one of PyTorch's.

Nearly always it is the one of the same name. A wrong match does no harm, since repeating.py checks
every result. The functions here are for the rest: PyTorch's inner functions, which its layers call,
and those that minidl has only as an edit in place.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from minidl import linalg, nn, ops
from minidl.compat import functions
from minidl.core.features.nested import map_leaves
from minidl.engine import Tensor, registry, using
from minidl.nn import cells
from minidl.nn import functional as F
from minidl.nn.utils import rnn
from minidl.ops.index import put, select
from minidl.ops.layers.batch_norm import batch_statistics
from minidl.pytorch.numbers import dtype_for

Function = Callable[..., Any]

# These say where or how PyTorch computes, and not what.
_WITHOUT_EFFECT = frozenset((
    "device", "layout", "pin_memory", "memory_format", "non_blocking", "generator", "sparse",
    "_stacklevel",
))  # fmt: skip
_OTHER_SPELLINGS = {
    "__rdiv__": "__rtruediv__", "true_divide": "div", "log_sigmoid": "logsigmoid",
    "data": "detach", "negative": "neg", "absolute": "abs", "expit": "sigmoid",
    "swapdims": "transpose", "not_equal": "ne", "greater": "gt", "less": "lt",
}  # fmt: skip


def name_of(func: Function) -> str:
    """Such as "add_". A property, such as `x.T`, is called through its `__get__`."""
    name: str = getattr(func, "__name__", type(func).__name__)
    if name in ("__get__", "__set__"):
        held = func.__self__  # type: ignore[attr-defined]
        return str(getattr(held, "fget", held).__name__) + ("=" if name == "__set__" else "")
    return name


def without_edit(name: str) -> str:
    """The function whose result an edit in place stores: "add" for "add_" or "__iadd__"."""
    if name.startswith("__i") and hasattr(Tensor, plain := f"__{name[3:]}"):
        return plain
    return name if name.endswith("__") else name.removesuffix("_")


def counterpart(func: Function) -> Function | None:
    name = without_edit(name_of(func)).removeprefix("special_")
    name = _OTHER_SPELLINGS.get(name, name)
    if name in _SPELLED_OUT:
        return _SPELLED_OUT[name]
    is_method = getattr(func, "__qualname__", "").startswith(("Tensor", "method-wrapper", "getset"))
    homes = [Tensor, F, ops] if is_method else [F, ops, functions, Tensor]
    if name.startswith("linalg_"):
        name, homes = name.removeprefix("linalg_"), [linalg]
    for found in (getattr(home, name, None) for home in homes):
        if callable(found) or isinstance(found, property):
            return found if callable(found) else attrgetter(name)
    return None


def our_arguments(
    func: Function, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """PyTorch's Python functions hand on every default by name, even those that minidl lacks."""
    defaults = {} if name_of(func) in _SPELLED_OUT else _defaults_of(func)
    chosen = {
        name: x
        for name, x in keywords.items()
        if name not in _WITHOUT_EFFECT
        and not (type(x) is type(defaults.get(name, ...)) and x == defaults[name])
    }
    given = map_leaves(lambda x: dtype_for(x) if isinstance(x, torch.dtype) else x, [args, chosen])
    return given[0], given[1]


@lru_cache(maxsize=512)
def _defaults_of(func: Function) -> dict[str, Any]:
    if not inspect.isfunction(inspect.unwrap(func)):
        return {}
    return {name: p.default for name, p in inspect.signature(func).parameters.items()}


# Edits in place, as functions.


def _setitem(x: Tensor, key: Any, value: Any) -> Tensor:
    view, indices, axes = select(x.shape, key)
    value = value.to(x.dtype) if isinstance(value, Tensor) else ops.tensor(value, dtype=x.dtype)
    while value.shape[:1] == (1,):  # leading 1s may be more than the place has axes for
        value = value[0]
    return put(x, value, indices, view, axes)


def _copy(x: Tensor, value: Any, non_blocking: bool = False) -> Tensor:
    return _setitem(x, ..., value)


# Layers. minidl's own are built without numbers of their own, and lent the twins.


def _batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """PyTorch has updated the running statistics, so this must not."""
    statistics = batch_statistics(x, running_mean, running_var, training=training)
    return registry["batch_norm"](x, statistics, weight, bias, eps=eps)


def _multi_head_attention(*args: Any, **keywords: Any) -> Any:
    call = inspect.signature(torch.nn.functional.multi_head_attention_forward).bind(
        *args, **keywords
    )
    call.apply_defaults()
    given = call.arguments
    layer = object.__new__(nn.MultiheadAttention)
    nn.Module.__init__(layer)
    width, weights = given["embed_dim_to_check"], (given["out_proj_weight"], given["out_proj_bias"])
    vars(layer).update(
        given,
        embed_dim=width,
        head_dim=width // given["num_heads"],
        dropout=given["dropout_p"],
        batch_first=False,
        out_proj=lambda x: F.linear(x, *weights),
    )
    layer.training = given["training"]
    taken = inspect.signature(layer.forward).parameters
    return layer.forward(**{name: given[name] for name in taken})


def _over_time(kind: Callable[..., nn.Module], x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    """PyTorch's `lstm` and its kin, which take a rectangle or else packed rows and their counts."""
    is_packed = isinstance(rest[2], list)
    given = rnn.PackedSequence(x, rest[0]) if is_packed else x
    start, weights, bias, layers, dropout, training, both, *batch_first = rest[is_packed:]
    hidden = weights[1].shape[1]
    with using(recorder=None):
        layer = kind(1, 1, layers, bias=bias, dropout=dropout, bidirectional=both)
    names = [name for name, _ in layer.named_parameters()]
    vars(layer).update(zip(names, weights, strict=True))
    vars(layer).update(input_size=x.shape[-1], hidden_size=hidden, batch_first=any(batch_first))
    out, end = layer.train(training).forward(given, start)
    return out.data if is_packed else out, *(end if isinstance(end, tuple) else [end])


def _unpacked(rows: Tensor, sizes: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    return rnn.pad_packed_sequence(rnn.PackedSequence(rows, sizes), *options)


def _cell(rule: cells.Rule, x: Tensor, old: Any, *weights: Any) -> tuple[Tensor, ...]:
    start = (old,) if isinstance(old, Tensor) else tuple(old)
    return rule.step(x, start, [*weights, None, None][:4])


def _hardtanh(x: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    """Unlike `clamp`, it passes no gradient at the limits themselves."""
    return ops.where((x > min_val) & (x < max_val), x, x.detach().clamp(min_val, max_val))


def _cat(tensors: Sequence[Tensor], *args: Any, **keywords: Any) -> Tensor:
    """A cache starts as `tensor([])`, which would be one more box in every block."""
    return ops.concat(
        [x for x in tensors if x.shape != (0,) or x.requires_grad] or tensors, *args, **keywords
    )


def _baddbmm(start: Tensor, batch1: Tensor, batch2: Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    product = batch1 @ batch2 if alpha == 1 else batch1 @ batch2 * alpha
    return product + (start if beta == 1 else start * beta) if beta else product


def _diff(x: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if prepend is not None or append is not None:
        x = ops.concat([part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(n):
        x = x.narrow(dim, 1, x.shape[dim] - 1) - x.narrow(dim, 0, x.shape[dim] - 1)
    return x


_SPELLED_OUT: dict[str, Function] = {
    "__setitem__": _setitem,
    "copy": _copy,
    "fill": _copy,
    "zero": partial(_copy, value=0),
    "batch_norm": _batch_norm,
    "multi_head_attention_forward": _multi_head_attention,
    "lstm": partial(_over_time, nn.LSTM),
    "gru": partial(_over_time, nn.GRU),
    "rnn_tanh": partial(_over_time, nn.RNN),
    "rnn_relu": partial(_over_time, partial(nn.RNN, nonlinearity="relu")),
    "pad_sequence": rnn.pad_sequence,
    "_pack_padded_sequence": rnn.pack_padded_sequence,
    "_pad_packed_sequence": _unpacked,
    "lstm_cell": partial(_cell, cells.LSTM_RULE),
    "gru_cell": partial(_cell, cells.GRU_RULE),
    "rnn_tanh_cell": partial(_cell, cells.plain_rule("tanh")),
    "rnn_relu_cell": partial(_cell, cells.plain_rule("relu")),
    "hardtanh": _hardtanh,
    "relu6": partial(_hardtanh, min_val=0.0, max_val=6.0),
    "adaptive_avg_pool1d": lambda x, size: F.adaptive_avg_pool2d(
        x.unsqueeze(-2), (1, *np.atleast_1d(size).tolist())
    ).squeeze(-2),
    "cat": _cat,
    "baddbmm": _baddbmm,
    "diff": _diff,
}
