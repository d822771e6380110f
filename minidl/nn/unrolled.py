"""The plain definitions of the recurrent ops: a cell in a loop, with the same weights every time.

Written this way, backpropagation through time needs no code of its own. The loop leaves a long
graph, and backward walks it like any other. ops/layers/recurrent.py does the same, only faster.
"""

from typing import Any

from minidl.core.errors import NoValueError
from minidl.engine import Tensor
from minidl.nn.cells import GRU_RULE, LSTM_RULE, Rule, State, gru_gates, lstm_gates, plain_rule
from minidl.nn.module import Module
from minidl.ops.join import concat, stack
from minidl.ops.layers.gates import CELLS, Parts
from minidl.ops.layers.linear import linear
from minidl.ops.layers.recurrent import Inputs, Kind, gru, lstm, recurrent_grad, rnn, steps_back

__all__: list[str] = []

_LONGEST_STRETCH = 16


def _length(x: Tensor) -> int:
    if not isinstance(x.shape[0], int):
        raise NoValueError(
            f"To write out each time step, the length of {x.shape} must be known. Give the Input a "
            "fixed size on that axis."
        )
    return x.shape[0]


def _moments(x: Tensor) -> list[tuple[Tensor, int]]:
    """Each time step, as a short stretch of x and the step's place in it.

    The gradient of a slice is as large as what it was cut from. Cutting every step from the whole
    sequence would make backward cost time * time, so the sequence is first halved until short.
    """
    length = _length(x)
    if length <= _LONGEST_STRETCH:
        return [(x, time) for time in range(length)]
    return [*_moments(x[: length // 2]), *_moments(x[length // 2 :])]


class TimeStep(Module):
    """One step of one layer. It is a Module so that a drawing can fold the repeats into one box."""

    def forward(self, rule: Rule, x: Tensor, key: Any, state: State, weights: list[Any]) -> State:
        return rule.step(x[key], state, weights)


def unrolled(step: TimeStep, rule: Rule, tensors: list[Tensor]) -> Tensor:
    """The state after each step: (states, time, batch, hidden)."""
    x, start, *weights = Inputs.of(tensors, rule.states)
    state, states = tuple(start), []
    for stretch, time in _moments(x):
        state = step(rule, stretch, time, state, weights)
        states.append(state)
    # The same as stacking twice, but in two nodes rather than more for every step.
    rows = concat([part for parts in zip(*states, strict=True) for part in parts])
    return rows.reshape(rule.states, len(states), *start[0].shape)


@rnn.definition
def _(tensors: list[Tensor], nonlinearity: str) -> Tensor:
    return unrolled(TimeStep(), plain_rule(nonlinearity), tensors)


@gru.definition
def _(tensors: list[Tensor]) -> Tensor:
    return unrolled(TimeStep(), GRU_RULE, tensors)


@lstm.definition
def _(tensors: list[Tensor]) -> Tensor:
    return unrolled(TimeStep(), LSTM_RULE, tensors)


@recurrent_grad.definition
def _(incoming: Tensor, states: Tensor, tensors: list[Tensor], kind: Kind) -> Tensor:
    cell, gates_of = CELLS[kind], {"gru": gru_gates, "lstm": lstm_gates}.get(kind)
    given = Inputs.of(tensors, cell.states)
    moments, rows = _moments(given.x), dict[int, Tensor]()

    def gates_at(time: int, old: Parts) -> Parts:
        if gates_of is None:
            return ()
        stretch, place = moments[time]
        from_x = linear(stretch[place], given.weight_ih, given.bias_ih)
        return gates_of(from_x, linear(old[0], given.weight_hh, given.bias_hh))

    def lay_out(row: int, parts: Parts) -> Tensor:
        return rows.setdefault(row, concat(parts, 1))

    steps_back(cell, given, states, incoming, gates_at, lay_out)
    return stack([rows[row] for row in sorted(rows)])
