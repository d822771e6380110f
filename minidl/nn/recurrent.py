"""RNN, GRU and LSTM: layers of cells, each run along a whole sequence by one op.

That op takes a rectangle, (time, batch, features). Packed sequences are several rectangles: a new
one begins wherever a sequence has ended, and the state is handed on from each to the next.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, ClassVar

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Shape, Tensor, dt
from minidl.nn.cells import GRU_RULE, LSTM_RULE, Recurrent, Rule, State, plain_rule, tanh_step
from minidl.nn.dropout import checked_probability, dropout
from minidl.nn.unrolled import TimeStep, unrolled
from minidl.nn.utils import packed
from minidl.nn.utils.packed import PackedSequence
from minidl.ops.casts import with_lod
from minidl.ops.creation import zeros
from minidl.ops.join import concat, stack
from minidl.ops.layers.recurrent import gru, lstm, rnn
from minidl.ops.shape import copy_in_order

__all__ = ["GRU", "LSTM", "RNN"]

_MOST_AT_ONCE = 1 << 18  # with no gradient to find, only this many of the past states are held


class _OverTime(Recurrent):
    _op: Callable[[list[Tensor]], Tensor]  # one layer in one direction, over all the steps
    _usual: ClassVar = dict(
        num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
    )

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

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's h at every step, and every layer's state after the last step."""
        if isinstance(input, PackedSequence):
            return self._over_packed(input, hx)
        x = self._as_data(input)
        if x.spec.lod_level:
            return self._over_ragged(x, hx)
        is_turned, is_alone = self.batch_first and x.ndim == 3, x.ndim == 2
        self._check_sequence(x, time_axis=int(is_turned))
        x = x.transpose(0, 1) if is_turned else x[:, None] if is_alone else x
        start = self._checked_start(hx, () if is_alone else x.shape[1:2])
        if is_alone and start:
            start = tuple(part[:, None] for part in start)
        outputs, end = self._layers(self._stretches(x), start, x.shape[1])
        x = concat(outputs) if len(outputs) > 1 else outputs[0]
        del outputs  # or they would be held beside both copies
        x = x.transpose(0, 1) if is_turned else x[:, 0] if is_alone else x
        end = tuple(part[:, 0].clone() for part in end) if is_alone else end
        return copy_in_order(x), self._returned(end)  # backward needs the original unedited

    def _stretches(self, x: Tensor) -> list[Tensor]:
        if engine.state.grad_enabled or not x.spec.is_known:
            return [x]
        steps = max(_MOST_AT_ONCE // max(x.shape[1] * self.hidden_size, 1), 1)
        return list(x.split(steps)) if len(x) > steps else [x]

    def _over_packed(self, x: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        sizes, rows = packed.checked_sizes(x).tolist(), self._as_data(x.data)
        if rows.shape[1:] != (self.input_size,):
            raise ShapeError(
                f"{type(self).__name__} takes sequences of (time, {self.input_size} features), but "
                f"their rows together are {rows.shape}."
            )
        batch = sizes[0] if x.sorted_indices is None else len(x.sorted_indices)
        start = self._checked_start(hx, (batch,))
        if start and x.sorted_indices is not None:
            start = tuple(part[:, x.sorted_indices] for part in start)
        shapes = [(len(list(steps)), size) for size, steps in groupby(sizes)]
        pieces = zip(rows.split([time * size for time, size in shapes]), shapes, strict=True)
        stretches = [piece.reshape(*shape, self.input_size) for piece, shape in pieces]
        outputs, end = self._layers(stretches, start, batch)
        if x.unsorted_indices is not None:
            end = tuple(part[:, x.unsorted_indices] for part in end)
        return x._replace(data=concat([y.flatten(0, 1) for y in outputs])), self._returned(end)

    def _over_ragged(self, x: Tensor, hx: Any) -> tuple[Tensor, Any]:
        lengths = packed.innermost_lengths(x)
        if not np.any(lengths):
            raise ShapeError(f"{type(self).__name__} needs at least one time step, and has none.")
        outputs, end = self._over_packed(packed.pack_rows(with_lod(x, ()), lengths), hx)
        return with_lod(packed.unpack_rows(outputs), engine.lod_of(x)), end

    def _layers(
        self, stretches: list[Tensor], start: State | None, batch: Any
    ) -> tuple[list[Tensor], State]:
        """The outputs for each stretch, and the last state of each layer and direction."""
        ends: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                stretches = [dropout(x, self.dropout, self._mode_for(x)) for x in stretches]
            outputs = []
            for direction in self._directions:
                if start is None:
                    blank = zeros(batch, self.hidden_size, dtype=self.weight_ih_l0.dtype)
                    state = (blank,) * self._rule.states
                else:
                    state = tuple(part[len(ends)] for part in start)
                hs, end = self._scan(f"_l{layer}{direction}", stretches, state)
                outputs.append(hs)
                ends.append(end)
            stretches = [
                concat(hs, -1) if len(hs) > 1 else hs[0] for hs in zip(*outputs, strict=True)
            ]
        return stretches, tuple(stack(parts) for parts in zip(*ends, strict=True))

    def _scan(
        self, suffix: str, stretches: list[Tensor], state: State
    ) -> tuple[list[Tensor], State]:
        """One layer in one direction: h for each stretch, and the last state."""
        is_reverse, hs = suffix.endswith("reverse"), []
        for x in stretches[::-1] if is_reverse else stretches:
            running, batch = x.shape[1], state[0].shape[0]
            some_wait = isinstance(running, int) and isinstance(batch, int) and running < batch
            own = [part[:running] for part in state] if some_wait else state
            states = self._run(suffix, x[::-1] if is_reverse else x, own)
            h = states[0, ::-1] if is_reverse else states[0]
            hs.append(h.clone() if len(stretches) > 1 else h)  # a view would keep every c alive
            last = [states[part, -1] for part in range(len(state))]
            if some_wait:
                last = [concat([new, old[running:]]) for new, old in zip(last, state, strict=True)]
            state = tuple(last)
        return hs[::-1] if is_reverse else hs, state

    def _run(self, suffix: str, x: Tensor, state: Sequence[Tensor]) -> Tensor:
        step, weights = getattr(self, f"step{suffix}"), self._weights(suffix)
        tensors = [x, *state, *(weight for weight in weights if weight is not None)]
        if step._has_hooks() or x.dtype not in dt.FLOATS:
            return unrolled(step, self._rule, tensors)
        return self._op(tensors)

    def _check_sequence(self, x: Tensor, time_axis: int) -> None:
        name = type(self).__name__
        layout = "(batch, time, features)" if self.batch_first else "(time, batch, features)"
        if x.ndim not in (2, 3):
            raise ShapeError(f"{name} takes {layout}, or (time, features), not {x.shape}.")
        if isinstance(x.shape[-1], int) and x.shape[-1] != self.input_size:
            is_column = self.input_size == 1 and x.ndim == 2
            hint = " For one number a step, call .unsqueeze(-1)." if is_column else ""
            raise ShapeError(
                f"{name} takes {layout} with {self.input_size} features, not {x.shape}.{hint}"
            )
        if x.shape[time_axis] == 0:
            raise ShapeError(f"{name} needs at least one time step, and {x.shape} has none.")

    def _checked_start(self, given: Any, batch: Shape) -> State | None:
        if given is None:
            return None
        count = self.num_layers * len(self._directions)
        axes = f"layers * directions, {'batch, ' if batch else ''}hidden_size"
        return self._given_state(given, (count, *batch, self.hidden_size), axes)

    def flatten_parameters(self) -> None:
        """Nothing to do: it is only on a GPU that PyTorch wants the weights side by side."""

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

    def _op(self, tensors: list[Tensor]) -> Tensor:
        return rnn(tensors, nonlinearity="tanh" if self._rule.update is tanh_step else "relu")


class GRU(_OverTime):
    """outputs, h = gru(x, h). After the two sizes come the options num_layers, bias, batch_first,
    dropout (between layers) and bidirectional."""

    _op = gru

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **options: Any) -> None:
        super().__init__(GRU_RULE, input_size, hidden_size, *args, **options)


class LSTM(_OverTime):
    """outputs, (h, c) = lstm(x, (h, c)). After the two sizes come the options num_layers, bias,
    batch_first, dropout (between layers) and bidirectional."""

    _op = lstm

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **options: Any) -> None:
        super().__init__(LSTM_RULE, input_size, hidden_size, *args, **options)
