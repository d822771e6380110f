"""RNN, GRU and LSTM: a cell in a loop over time, with the same weights at every step.

Backpropagation through time needs no code of its own. The loop leaves a long graph, and backward
walks it like any other.
"""

from typing import Any

from minidl.core.errors import ArgumentError, NoValueError, ShapeError
from minidl.engine import Tensor
from minidl.nn.cells import GRU_RULE, LSTM_RULE, Recurrent, Rule, State, plain_rule
from minidl.nn.dropout import checked_probability, dropout
from minidl.nn.module import Module
from minidl.ops.creation import zeros
from minidl.ops.index import along
from minidl.ops.join import concat, stack

__all__ = ["GRU", "LSTM", "RNN"]

_LONGEST_STRETCH = 16


def _moments(x: Tensor, axis: int) -> list[tuple[Tensor, Any]]:
    """Each time step, as a short stretch of x and the key that picks the step from it.

    The gradient of a slice is as large as what it was cut from. Cutting every step from the whole
    sequence would make backward cost time * time, so the sequence is first halved until short.
    """
    length = x.shape[axis]
    if length <= _LONGEST_STRETCH:
        return [(x, along(axis, time)) for time in range(length)]
    halves = slice(None, length // 2), slice(length // 2, None)
    return [moment for half in halves for moment in _moments(x[along(axis, half)], axis)]


class TimeStep(Module):
    """One step of one layer. It is a Module so that a drawing can fold the repeats into one box."""

    def forward(self, rule: Rule, x: Tensor, key: Any, state: State, weights: list[Any]) -> State:
        return rule.step(x[key], state, weights)


class _OverTime(Recurrent):
    def __init__(
        self,
        rule: Rule,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(rule, input_size, hidden_size, bias)
        if num_layers < 1:
            raise ArgumentError(f"num_layers must be at least 1, not {num_layers}.")
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = checked_probability(dropout), bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer in range(num_layers):
            inputs = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                self._add_weights(f"_l{layer}{direction}", inputs, device, dtype)
                self.add_module(f"step_l{layer}{direction}", TimeStep())
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        """The last layer's h at every step, and every layer's state after the last step."""
        x = self._as_data(input)
        time_axis = 1 if self.batch_first and x.ndim == 3 else 0
        self._check_sequence(x, time_axis)
        starts = self._starting_states(x, time_axis, hx)
        ends: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                x = dropout(x, self.dropout, self._mode_for(x))
            moments, outputs = _moments(x, time_axis), []
            for direction in self._directions:
                hs, end = self._scan(f"_l{layer}{direction}", moments, starts[len(ends)])
                # The same as stack, but in two nodes rather than one more for every step.
                outputs.append(concat(hs, time_axis).reshape(*x.shape[:-1], self.hidden_size))
                ends.append(end)
            x = concat(outputs, -1) if self.bidirectional else outputs[0]
        return x, self._returned(tuple(stack(parts) for parts in zip(*ends, strict=True)))

    def _scan(
        self, suffix: str, moments: list[tuple[Tensor, Any]], state: State
    ) -> tuple[list[Tensor], State]:
        step, weights = getattr(self, f"step{suffix}"), self._weights(suffix)
        order = -1 if suffix.endswith("reverse") else 1
        hs = []
        for stretch, key in moments[::order]:
            state = step(self._rule, stretch, key, state, weights)
            hs.append(state[0])
        return hs[::order], state

    def _check_sequence(self, x: Tensor, time_axis: int) -> None:
        name = type(self).__name__
        layout = "(batch, time, features)" if self.batch_first else "(time, batch, features)"
        if x.spec.lod_level:
            raise ShapeError(
                f"{name} would run on from one ragged sequence into the next. Pad them to {layout}."
            )
        if x.ndim not in (2, 3):
            raise ShapeError(f"{name} takes {layout}, or (time, features), not {x.shape}.")
        if isinstance(x.shape[-1], int) and x.shape[-1] != self.input_size:
            is_column = self.input_size == 1 and x.ndim == 2
            hint = " For one number a step, call .unsqueeze(-1)." if is_column else ""
            raise ShapeError(
                f"{name} takes {layout} with {self.input_size} features, not {x.shape}.{hint}"
            )
        if not isinstance(x.shape[time_axis], int):
            raise NoValueError(
                f"{name} loops over time, so its graph needs a fixed length on axis {time_axis} of "
                f"{x.shape}. Only the batch may be unknown."
            )
        if x.shape[time_axis] == 0:
            raise ShapeError(f"{name} needs at least one time step, and {x.shape} has none.")

    def _starting_states(self, x: Tensor, time_axis: int, given: Any) -> list[State]:
        """One for each layer and direction."""
        count = self.num_layers * len(self._directions)
        batch = (x.shape[1 - time_axis],) if x.ndim == 3 else ()
        if given is None:
            blank = zeros(*batch, self.hidden_size, dtype=self.weight_ih_l0.dtype)
            return [(blank,) * self._rule.states] * count
        axes = f"layers * directions, {'batch, ' if batch else ''}hidden_size"
        state = self._given_state(given, (count, *batch, self.hidden_size), axes)
        return [tuple(part[index] for part in state) for index in range(count)]

    def flatten_parameters(self) -> None:
        """Nothing to do: it is only on a GPU that PyTorch wants the weights side by side."""

    def _settings(self) -> dict[str, tuple[Any, Any]]:
        usual = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}
        usual["bidirectional"] = False
        return {name: (getattr(self, name), value) for name, value in usual.items()}

    def _member_lines(self) -> list[str]:
        return []


class RNN(_OverTime):
    """outputs, h = rnn(x, h), for x of (time, batch, features), or the batch first if so set.

    >>> outputs, h = nn.RNN(3, 8)(md.ones(10, 2, 3))
    >>> outputs.shape, h.shape
    ((10, 2, 8), (1, 2, 8))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        rule = plain_rule(nonlinearity)
        super().__init__(rule, input_size, hidden_size, num_layers, *args, **options)
        self.nonlinearity = nonlinearity


class GRU(_OverTime):
    """outputs, h = gru(x, h). After the two sizes come the options num_layers, bias, batch_first,
    dropout (between layers) and bidirectional."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **options: Any) -> None:
        super().__init__(GRU_RULE, input_size, hidden_size, *args, **options)


class LSTM(_OverTime):
    """outputs, (h, c) = lstm(x, (h, c)). After the two sizes come the options num_layers, bias,
    batch_first, dropout (between layers) and bidirectional."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **options: Any) -> None:
        super().__init__(LSTM_RULE, input_size, hidden_size, *args, **options)
