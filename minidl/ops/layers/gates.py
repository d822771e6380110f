"""One time step of each recurrent cell, tuned for arrays, and the same step backward.

Read nn/cells.py first: it has the cells in plain ops. Here the parts of a step lie side by side in
memory, as (parts, batch, hidden). A step backward uses only arithmetic, so it serves tensors too.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minidl.engine import Array, Tensor

__all__: list[str] = []

Parts: TypeAlias = Sequence[Any] | Array  # arrays or tensors, each (batch, hidden)


class Cell(NamedTuple):
    """`step(from_x, from_h, state)` gives the gates and the new state. It may overwrite from_h.

    `step_back(gates, old state, new state, its gradient)` gives the gradients of the weighted sums,
    and what each part of the old state gets by another road than those sums, or None.
    """

    step: Callable[[Array, Array, Parts], tuple[Parts, Parts]]
    step_back: Callable[[Parts, Parts, Parts, Parts], tuple[Parts, Parts]]
    parts: int  # how many parts from_x has, and from_h
    states: int
    sums: int  # the same as `parts` if a step only adds from_x to from_h, and otherwise twice that


def _tanh_step(from_x: Array, from_h: Array, state: Parts) -> tuple[Parts, Parts]:
    return (), np.tanh(from_x + from_h)


def _tanh_back(gates: Parts, old: Parts, new: Parts, grads: Parts) -> tuple[Parts, Parts]:
    return [grads[0] * (1 - new[0] * new[0])], [None]


def _relu_step(from_x: Array, from_h: Array, state: Parts) -> tuple[Parts, Parts]:
    return (), np.maximum(from_x + from_h, 0)


def _relu_back(gates: Parts, old: Parts, new: Parts, grads: Parts) -> tuple[Parts, Parts]:
    return [grads[0] * (new[0] > 0)], [None]


def _sigmoid_in_place(sums: Array) -> None:
    np.exp(np.negative(sums, out=sums), out=sums)  # an overflow to inf ends as 0, which is right
    sums += 1
    np.divide(1, sums, out=sums)


def _gru_step(from_x: Array, from_h: Array, state: Parts) -> tuple[Parts, Parts]:
    from_h[:2] += from_x[:2]
    _sigmoid_in_place(from_h[:2])
    reset, keep, h_new = from_h
    new = np.tanh(from_x[2] + reset * h_new)
    return (reset, keep, new, h_new), [new + keep * (state[0] - new)]


def _gru_back(gates: Parts, old: Parts, _: Parts, grads: Parts) -> tuple[Parts, Parts]:
    reset, keep, new, h_new = gates
    kept = grads[0] * keep
    to_new = (grads[0] - kept) * (1 - new * new)
    to_h_new = to_new * reset
    to_reset = to_h_new * h_new * (1 - reset)
    to_keep = kept * (old[0] - new) * (1 - keep)
    return [to_reset, to_keep, to_new, to_reset, to_keep, to_h_new], [kept]


def _lstm_step(from_x: Array, from_h: Array, state: Parts) -> tuple[Parts, Parts]:
    from_h += from_x
    write, keep, new, show = gates = from_h
    _sigmoid_in_place(gates[:2])
    _sigmoid_in_place(show)
    np.tanh(new, out=new)
    c = keep * state[1] + write * new
    return gates, [show * np.tanh(c), c]


def _lstm_back(gates: Parts, old: Parts, state: Parts, grads: Parts) -> tuple[Parts, Parts]:
    (write, keep, new, show), (h, c), (to_h, to_c) = gates, state, grads
    squashed = c.tanh() if isinstance(c, Tensor) else np.tanh(c)
    to_c = to_c + to_h * (show - h * squashed)
    written, kept = to_c * write, to_c * keep
    to_write = written * new * (1 - write)
    to_keep = kept * old[1] * (1 - keep)
    to_new = written * (1 - new * new)
    to_show = to_h * h * (1 - show)
    return [to_write, to_keep, to_new, to_show], [None, kept]


CELLS = {
    "tanh": Cell(_tanh_step, _tanh_back, parts=1, states=1, sums=1),
    "relu": Cell(_relu_step, _relu_back, parts=1, states=1, sums=1),
    "gru": Cell(_gru_step, _gru_back, parts=3, states=1, sums=6),
    "lstm": Cell(_lstm_step, _lstm_back, parts=4, states=2, sums=4),
}
