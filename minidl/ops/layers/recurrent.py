"""A recurrent layer over a whole sequence as one op, and backpropagation through time.

Only the state must wait for the step before. So the inputs' share of every step is one tall matrix
product before the loop, and each weight's gradient is one after the loop backward.

All the inputs are one list, [x, *state, weight_ih, weight_hh, *biases], so that one call of the
gradient rule, and one loop, answers for all of them. The plain definitions are in nn/unrolled.py.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Array, Spec, Tensor, dt, op, rules, state
from minidl.ops.join import concat
from minidl.ops.layers.gates import CELLS, Cell, Parts
from minidl.ops.layers.linear import linear, linear_weight_grad
from minidl.ops.layers.weights import require_one_dtype
from minidl.ops.linalg import mmul

__all__: list[str] = []

Kind = Literal["tanh", "relu", "gru", "lstm"]
_BLOCK = 1 << 17  # this many of the inputs' weighted sums are made at a time, to stay in the cache


class Inputs(NamedTuple):
    x: Any  # (time, batch, features)
    start: Parts  # the state before the first step
    weight_ih: Any
    weight_hh: Any
    bias_ih: Any = None
    bias_hh: Any = None

    @staticmethod
    def of(tensors: Sequence[Any], states: int) -> "Inputs":
        return Inputs(tensors[0], tensors[1 : 1 + states], *tensors[1 + states :])


def _states_spec(tensors: list[Spec], kind: Kind) -> Spec:
    cell = CELLS[kind]
    if len(tensors) - cell.states not in (3, 5):
        names = ", ".join(["x", *"hc"[: cell.states], "weight_ih", "weight_hh"])
        raise ArgumentError(f"It takes [{names}], and then both biases or neither.")
    x, start, *_ = Inputs.of(tensors, cell.states)
    if x.ndim != 3 or x.lod_level or start[0].ndim != 2:
        raise ShapeError("It takes x as (time, batch, features), and a state of (batch, hidden).")
    (time, batch, features), hidden = x.shape, start[0].shape[1]
    rows = cell.parts * hidden
    shapes = [*[(batch, hidden)] * cell.states, (rows, features), (rows, hidden), (rows,), (rows,)]
    for place, (given, shape) in enumerate(zip(tensors[1:], shapes, strict=False), start=1):
        problem = f"Entry {place} must be {shape}, not {given.shape}."
        if given.ndim != len(shape):
            raise ShapeError(problem)
        for size, wanted in zip(given.shape, shape, strict=True):
            rules.same_size(size, wanted, problem)
    if time == 0:
        raise ShapeError("It needs at least one time step.")
    for data in (x, *start):
        require_one_dtype(data, *tensors[1 + cell.states :])
    return Spec((cell.states, time, batch, hidden), x.dtype)


def _flops(out: Spec, tensors: list[Spec], **_: Any) -> Any:
    states, time, batch, _ = out.shape
    return 2 * time * batch * sum(weight.numel for weight in tensors[1 + states : 3 + states])


def _inputs_share(x: Array, weight: Array, bias: Array | None, parts: int) -> Iterator[Array]:
    """from_x for each time step, as (parts, batch, hidden)."""
    steps = max(_BLOCK // max(x.shape[1] * len(weight), 1), 1)
    for first in range(0, len(x), steps):
        block = linear.kernel(x[first : first + steps], weight, bias)
        yield from block.reshape(*block.shape[:2], parts, len(weight) // parts).swapaxes(1, 2)


def _steps(cell: Cell, tensors: list[Array], gates: Array | None) -> Array:
    """The state after each step. If there is room for the gates, they are written there."""
    x, now, weight_ih, weight_hh, bias_ih, bias_hh = Inputs.of(tensors, cell.states)
    if bias_hh is not None and cell.sums == cell.parts:  # they are only added, so do that once
        bias_ih, bias_hh = bias_ih + bias_hh, None
    hidden = weight_hh.shape[1]
    matrices = weight_hh.reshape(cell.parts, hidden, hidden).mT
    states = np.empty((cell.states, *x.shape[:2], hidden), x.dtype)
    for time, from_x in enumerate(_inputs_share(x, weight_ih, bias_ih, cell.parts)):
        from_h = now[0] @ matrices
        if bias_hh is not None:
            from_h += bias_hh.reshape(cell.parts, 1, hidden)
        own, now = cell.step(from_x, from_h, now)
        for part, value in enumerate(now):
            states[part, time] = value
        if gates is not None:
            for part, value in enumerate(own):
                gates[time, part] = value
    return states


def _room_for_gates(cell: Cell, tensors: list[Array]) -> Array:
    """As large as the result of `recurrent_grad`, which will overwrite it step by step."""
    x, h = tensors[:2]
    return np.empty((len(x) + 1, cell.sums, *h.shape), x.dtype)


# An op has one result, but working the gates out again would make a training step a third slower.
# So they wait here, under the id of that result, until backward takes them or the result is freed.
_waiting_gates: dict[int, Array] = {}


def _over_time(tensors: list[Array], kind: Kind) -> Array:
    cell = CELLS[kind]
    if not state.grad_enabled:
        return _steps(cell, tensors, None)
    gates = _room_for_gates(cell, tensors)
    states = _steps(cell, tensors, gates)
    _waiting_gates[id(states)] = gates
    weakref.finalize(states, _waiting_gates.pop, id(states), None)
    return states


_recurrent_op = op(
    dtypes=dt.FLOATS,
    flops=_flops,
    fresh=True,
    activation=True,
    loops=True,
    result="states",
    axes={"out": "_ time batch _"},
)


@_recurrent_op(
    infer=lambda tensors, nonlinearity: _states_spec(tensors, nonlinearity), notation="rnn({0})"
)
def rnn(tensors: list[Array], /, nonlinearity: Literal["tanh", "relu"] = "tanh") -> Array:
    """At each time step, the new h is the nonlinearity of a weighted sum of x and the old h. Row 0
    of the result is h after each step.

    >>> x, h, weight = md.ones(3, 1, 1), md.zeros(1, 1), md.ones(1, 1)
    >>> md.registry["rnn"]([x, h, weight, weight], nonlinearity="relu").flatten()
    tensor([1., 2., 3.])
    """
    return _over_time(tensors, nonlinearity)


@_recurrent_op(infer=lambda tensors: _states_spec(tensors, "gru"), notation="gru({0})")
def gru(tensors: list[Array], /) -> Array:
    """At each time step, h = keep * h + (1 - keep) * new, with gates worked out from x and h. Row 0
    of the result is h after each step.

    >>> x, h, weight = md.ones(2, 1, 1), md.ones(1, 1), md.zeros(3, 1)
    >>> md.registry["gru"]([x, h, weight, weight]).flatten()
    tensor([0.5 , 0.25])
    """
    return _over_time(tensors, "gru")


@_recurrent_op(infer=lambda tensors: _states_spec(tensors, "lstm"), notation="lstm({0})")
def lstm(tensors: list[Array], /) -> Array:
    """At each time step, c = keep * c + write * new and h = show * tanh(c), with gates worked out
    from x and h. Row 0 of the result is h after each step, and row 1 is c.

    >>> x, c, weight = md.ones(2, 1, 1), md.ones(1, 1), md.zeros(4, 1)
    >>> md.registry["lstm"]([x, 0 * c, c, weight, weight])[1].flatten()
    tensor([0.5 , 0.25])
    """
    return _over_time(tensors, "lstm")


def steps_back(
    cell: Cell,
    given: Inputs,
    states: Any,
    incoming: Any,
    gates_at: Callable[[int, Parts], Parts],
    lay_out: Callable[[int, Parts], Any],
) -> None:
    """Backpropagation through time, on arrays or on tensors.

    `gates_at(time, old state)` gives a step's gates, and `lay_out(row, parts)` makes one row of the
    result of `recurrent_grad`.
    """
    length, rows = states.shape[1], given.weight_hh.shape[0]
    grads, new = incoming[:, -1], states[:, -1]
    for time in reversed(range(length)):
        old = states[:, time - 1] if time else given.start
        parts, (to_h, *others) = cell.step_back(gates_at(time, old), old, new, grads)
        through_weights = lay_out(time, parts)[:, -rows:] @ given.weight_hh
        grads = [through_weights if to_h is None else through_weights + to_h, *others]
        if time:  # the old state was also a result of its own step
            grads = [a + b for a, b in zip(grads, incoming[:, time - 1], strict=True)]
        new = old
    lay_out(length, [*grads, *grads[:1] * (cell.sums - cell.states)])


def _sums_spec(incoming: Spec, states: Spec, tensors: list[Spec], kind: Kind) -> Spec:
    _, time, batch, hidden = _states_spec(tensors, kind).shape
    return Spec((time + 1, batch, CELLS[kind].sums * hidden), states.dtype)


@op(
    infer=_sums_spec,
    result="δ",
    notation="{incoming}, carried back through time to each step's weighted sums",
    dtypes=dt.FLOATS,
    fresh=True,
    flops=lambda out, incoming, states, tensors, kind: _flops(states, tensors),
)
def recurrent_grad(incoming: Array, states: Array, tensors: list[Array], /, kind: Kind) -> Array:
    """Walk back through time. Each row is the gradient of one step's weighted sums, and one more
    row begins with that of the starting state.

    >>> x, h, weight = md.ones(2, 1, 1), md.zeros(1, 1), md.ones(1, 1)
    >>> states = md.registry["rnn"]([x, h, weight, weight], nonlinearity="relu")
    >>> ones = md.ones_like(states)
    >>> md.registry["recurrent_grad"](ones, states, [x, h, weight, weight], kind="relu").flatten()
    tensor([2., 1., 2.])
    """
    cell, gates = CELLS[kind], _waiting_gates.pop(id(states), None)
    if gates is None:  # a second pass, say
        _steps(cell, tensors, gates := _room_for_gates(cell, tensors))
    length, sums, batch, hidden = gates.shape
    out = gates.reshape(length, batch, sums * hidden)
    steps_back(
        cell,
        Inputs.of(tensors, cell.states),
        states,
        np.ascontiguousarray(incoming),
        gates_at=lambda time, old: gates[time, :4],
        lay_out=lambda row, parts: np.concatenate(parts, 1, out=out[row]),
    )
    return out


def _through_time(
    grad: Tensor, out: Tensor, tensors: list[Tensor], wanted: list[bool], kind: Kind
) -> list[Tensor | None]:
    """Given the gradients of the weighted sums, the rest is that of two linear layers."""
    cell = CELLS[kind]
    x, start, weight_ih, weight_hh, *_ = Inputs.of(tensors, cell.states)
    hidden = weight_hh.shape[1]
    found = recurrent_grad(grad, out, tensors, kind=kind)
    sums = found[:-1]

    def both_sides(whole: Tensor) -> Sequence[Tensor]:
        return (whole, whole) if cell.sums == cell.parts else whole.chunk(2, -1)

    from_x, from_h = both_sides(sums)
    biases = both_sides(sums.sum((0, 1))) if any(wanted[3 + cell.states :]) else ()
    pieces: list[Callable[[], Tensor]] = [
        lambda: mmul(from_x, weight_ih),
        lambda: found[-1, :, :hidden],
        *[lambda: found[-1, :, hidden : 2 * hidden]] * (cell.states - 1),
        lambda: linear_weight_grad(from_x, x),
        lambda: linear_weight_grad(from_h, concat([start[0][None], out[0, :-1]])),
        lambda: biases[0],
        lambda: biases[1],
    ]
    return [make() if is_wanted else None for make, is_wanted in zip(pieces, wanted, strict=False)]


@rnn.gradient("tensors")
def _(grad: Tensor, out: Tensor, tensors: Any, wanted: Any, nonlinearity: Kind) -> Any:
    """The gradient goes back a step at a time. The weights served every step, so theirs add up."""
    return _through_time(grad, out, tensors, wanted, nonlinearity)


@gru.gradient("tensors")
def _(grad: Tensor, out: Tensor, tensors: Any, wanted: Any) -> Any:
    """The gradient goes back a step at a time, and farthest where the cell kept its state. The
    weights served every step, so theirs add up."""
    return _through_time(grad, out, tensors, wanted, "gru")


@lstm.gradient("tensors")
def _(grad: Tensor, out: Tensor, tensors: Any, wanted: Any) -> Any:
    """The gradient goes back a step at a time, and farthest along the memory c. The weights served
    every step, so theirs add up."""
    return _through_time(grad, out, tensors, wanted, "lstm")
