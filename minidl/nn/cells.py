"""One time step of a recurrent network: from an input and the old state to the new state.

The state is a tuple, (h,) or an LSTM's (h, c), and h is also the step's output. All the gates of a
cell come from one matrix product, which is then cut into equal parts.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Shape, Tensor
from minidl.nn import init
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter
from minidl.ops.called import called
from minidl.ops.creation import as_tensor, zeros
from minidl.ops.layers.linear import linear
from minidl.ops.layers.weights import as_data

__all__ = ["GRUCell", "LSTMCell", "RNNCell"]

State = tuple[Tensor, ...]


def tanh_step(from_x: Tensor, from_h: Tensor, state: State) -> State:
    return ((from_x + from_h).tanh(),)


def relu_step(from_x: Tensor, from_h: Tensor, state: State) -> State:
    return ((from_x + from_h).relu(),)


def gru_gates(from_x: Tensor, from_h: Tensor) -> tuple[Tensor, ...]:
    x_reset, x_keep, x_new = from_x.chunk(3, -1)
    h_reset, h_keep, h_new = from_h.chunk(3, -1)
    reset = called("reset", (x_reset + h_reset).sigmoid())
    keep = called("keep", (x_keep + h_keep).sigmoid())
    return reset, keep, called("new", (x_new + reset * h_new).tanh()), h_new


def gru_step(from_x: Tensor, from_h: Tensor, state: State) -> State:
    (h,) = state
    _, keep, new, _ = gru_gates(from_x, from_h)
    return (new + keep * (h - new),)


def lstm_gates(from_x: Tensor, from_h: Tensor) -> tuple[Tensor, ...]:
    write, keep, new, show = called("sums", from_x + from_h).chunk(4, -1)
    keep, write = called("keep", keep.sigmoid()), called("write", write.sigmoid())
    return write, keep, called("new", new.tanh()), called("show", show.sigmoid())


def lstm_step(from_x: Tensor, from_h: Tensor, state: State) -> State:
    _, c = state
    write, keep, new, show = lstm_gates(from_x, from_h)
    # The memory c is only scaled and added to, so a gradient can travel far back along it.
    c = called("c", keep * c + write * new)
    return called("h", show * c.tanh()), c


class Rule(NamedTuple):
    """What sets one kind of cell apart."""

    update: Callable[[Tensor, Tensor, State], State]
    gates: int
    states: int

    def step(self, x: Tensor, state: State, weights: list[Any]) -> State:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        from_x, from_h = linear(x, weight_ih, bias_ih), linear(state[0], weight_hh, bias_hh)
        return self.update(from_x, from_h, state)


GRU_RULE, LSTM_RULE = Rule(gru_step, gates=3, states=1), Rule(lstm_step, gates=4, states=2)


def plain_rule(nonlinearity: str) -> Rule:
    if nonlinearity not in ("tanh", "relu"):
        raise ArgumentError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}.")
    return Rule(tanh_step if nonlinearity == "tanh" else relu_step, gates=1, states=1)


class Recurrent(Module):
    """What the cells share with the layers that run them over a sequence."""

    _NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    _usual: ClassVar[dict[str, Any]] = {"bias": True}  # a setting is printed if it differs

    def __init__(self, rule: Rule, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ArgumentError(f"hidden_size must be at least 1, not {hidden_size}.")
        self._rule, self.input_size, self.hidden_size = rule, input_size, hidden_size
        self.bias = bias

    def _add_weights(self, suffix: str, inputs: int, device: Any, dtype: Any) -> None:
        rows = self._rule.gates * self.hidden_size
        shapes = [(rows, inputs), (rows, self.hidden_size), (rows,), (rows,)]
        for name, shape in zip(self._NAMES, shapes, strict=True):
            wanted = self.bias or name.startswith("weight")
            value = Parameter(zeros(shape, dtype=dtype, device=device)) if wanted else None
            self.register_parameter(name + suffix, value)

    def _weights(self, suffix: str = "") -> list[Any]:
        return [getattr(self, name + suffix) for name in self._NAMES]

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _as_data(self, value: Any) -> Tensor:
        """A NumPy array takes the weights' dtype, as it does in any other layer."""
        if isinstance(value, Tensor):
            return value
        return as_tensor(as_data(value, *self.parameters()))

    def _given_state(self, given: Any, shape: Shape, axes: str) -> State:
        """The caller's state, checked. Left to broadcast, a wrong one would go unnoticed."""
        name, is_pair = type(self).__name__, isinstance(given, tuple | list) and len(given) == 2
        if self._rule.states == 2 and not is_pair:
            raise ArgumentError(f"The state of an {name} is a pair: pass (h, c).")
        if self._rule.states == 1 and isinstance(given, tuple):
            raise ArgumentError(f"The state of {name} is one tensor, not a tuple as an LSTM's is.")
        state = tuple(map(self._as_data, given if self._rule.states == 2 else [given]))
        for part in state:
            sizes = zip(part.shape, shape, strict=False)
            known = [(a, b) for a, b in sizes if isinstance(a, int) and isinstance(b, int)]
            if part.ndim != len(shape) or any(a != b for a, b in known):
                raise ShapeError(f"{name} needs a state of ({axes}) = {shape}, not {part.shape}.")
        return state

    def _returned(self, state: State) -> Any:
        return state if self._rule.states == 2 else state[0]

    def extra_repr(self) -> str:
        changed = [f"{n}={vars(self)[n]}" for n, x in self._usual.items() if vars(self)[n] != x]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class _Cell(Recurrent):
    def __init__(
        self, rule: Rule, input_size: int, hidden_size: int, bias: bool, device: Any, dtype: Any
    ) -> None:
        super().__init__(rule, input_size, hidden_size, bias)
        self._add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        x = self._as_data(input)
        if x.ndim not in (1, 2):
            raise ShapeError(
                f"{type(self).__name__} takes one time step, (batch, features), not {x.shape}."
            )
        shape = (*x.shape[:-1], self.hidden_size)
        if hx is None:
            state = (zeros(shape, dtype=self.weight_ih.dtype),) * self._rule.states
        else:
            axes = "batch, hidden_size" if x.ndim == 2 else "hidden_size"
            state = self._given_state(hx, shape, axes)
        return self._returned(self._rule.step(x, state, self._weights()))


class RNNCell(_Cell):
    """h = cell(x, h), where the new h is tanh of a weighted sum of both."""

    _usual: ClassVar = {"bias": True, "nonlinearity": "tanh"}

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(plain_rule(nonlinearity), input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity


class GRUCell(_Cell):
    """h = cell(x, h), where a gate chooses how much of the old h to keep."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(GRU_RULE, input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Cell):
    """h, c = cell(x, (h, c)), where gates choose what the memory c keeps, takes in and shows."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(LSTM_RULE, input_size, hidden_size, bias, device, dtype)
