"""L-BFGS: learn how the loss curves from how its gradient changed over the last few steps.

It treats all parameters as one long vector, and needs the same data for each loss that it asks for.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.grad_mode import enable_grad
from minidl.engine import Array, Tensor, array_of, wrap
from minidl.optim.line_search import Trial, strong_wolfe
from minidl.optim.optimizer import Group, Memory, Optimizer

__all__ = ["LBFGS"]


def _joined(arrays: Iterable[Array]) -> Array:
    """One vector, in which a complex number is two real ones."""
    return np.concatenate([array.ravel().view(array.real.dtype) for array in arrays])


def _remember_curvature(memory: Memory, grad: Array, most: int) -> None:
    """Keep the last move, and how it changed the gradient. The names are PyTorch's."""
    move = array_of(memory["d"]) * float(memory["t"])
    change = grad - array_of(memory["prev_flat_grad"])
    if (curving := float(move @ change)) > 1e-10:  # only a bowl has a bottom to aim for
        news = {"old_stps": wrap(move), "old_dirs": wrap(change), "ro": 1 / curving}
        memory |= {name: [*memory[name], new][-most:] for name, new in news.items()}
        memory["H_diag"] = curving / float(change @ change)


def _direction(memory: Memory, grad: Array) -> Array:
    """Minus the gradient, divided by the remembered curvature without ever forming its matrix."""
    moves, changes = (map(array_of, memory[name]) for name in ("old_stps", "old_dirs"))
    history = list(zip(moves, changes, map(float, memory["ro"]), strict=True))
    direction, shares = -grad, []
    for move, change, scale in reversed(history):
        shares.append(scale * (move @ direction))
        direction -= shares[-1] * change
    direction *= float(memory["H_diag"])
    for move, change, scale in history:
        direction += (shares.pop() - scale * (change @ direction)) * move
    return direction


class LBFGS(Optimizer):
    """Aim for the bottom of the bowl that recent gradients suggest, up to `max_iter` times a step.

    `step` takes a closure, which clears the gradients, computes the loss, calls backward, and
    returns the loss.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        limits = dict(lr=lr, max_iter=max_iter, max_eval=max_eval, history_size=history_size)
        tolerances = dict(tolerance_grad=tolerance_grad, tolerance_change=tolerance_change)
        super().__init__(params, limits | tolerances | dict(line_search_fn=line_search_fn))

    def add_param_group(self, param_group: Group) -> None:
        if self.param_groups:
            raise ArgumentError("LBFGS moves all its parameters together, so it takes one group.")
        super().add_param_group(param_group)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ArgumentError(f"line_search_fn is 'strong_wolfe' or None, not {search!r}.")
        if group["history_size"] < 1:
            raise ArgumentError(f"history_size must be at least 1, not {group['history_size']}.")

    def _loaded(self, saved: Memory, parameter: Tensor, number: int) -> Memory:
        # The first parameter's memory holds the vectors for all of them.
        direction, shape = saved.get("d"), self._gradient().shape
        refuse_pytorch(direction)
        if direction is not None and direction.shape != shape:
            raise ShapeError(f"The saved vectors are {direction.shape}, but these are {shape}.")
        return copy.deepcopy(saved)

    def _gradient(self) -> Array:
        return _joined(
            np.zeros(p.shape, p.dtype) if p.grad is None else array_of(p.grad)
            for p in self._parameters()
        )

    def _move_to(self, place: Array) -> None:
        for p in self._parameters():
            value = engine.writable(p)
            part, place = np.split(place, [value.nbytes // value.real.itemsize])
            value[...] = part.astype(value.real.dtype).view(value.dtype).reshape(value.shape)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Improve the parameters, and return the loss that they had before."""
        if closure is None or (first_loss := enable_grad()(closure)()) is None:
            raise ArgumentError(
                "LBFGS computes the loss many times a step. Call step(closure), with a function "
                "that calls zero_grad, computes the loss, calls backward, and returns the loss."
            )
        (group,), memory = self.param_groups, self.state[self._parameters()[0]]
        memory |= {"func_evals": memory.get("func_evals", 0) + 1, "n_iter": memory.get("n_iter", 0)}
        budget = memory["func_evals"] - 1 + group["max_eval"]
        least_change = group["tolerance_change"]
        loss, grad = float(first_loss), self._gradient()

        def attempt(distance: float) -> Trial:
            self._move_to(origin + distance * direction)
            memory["func_evals"] += 1
            loss, grad = float(enable_grad()(closure)()), self._gradient()
            return Trial(distance, loss, float(grad @ direction), grad)

        for moves_left in reversed(range(group["max_iter"])):
            if np.abs(grad).max() <= group["tolerance_grad"]:
                break
            distance = float(group["lr"])
            if memory["n_iter"]:
                _remember_curvature(memory, grad, group["history_size"])
            else:  # nothing is known of the curvature, so start with care
                memory |= {"old_dirs": [], "old_stps": [], "ro": [], "H_diag": 1}
                distance *= min(1.0, 1 / float(np.abs(grad).sum()))
            origin = _joined(map(array_of, self._parameters()))
            direction = _direction(memory, grad)
            start, reach = Trial(0.0, loss, float(grad @ direction), grad), np.abs(direction).max()
            memory |= {"n_iter": memory["n_iter"] + 1, "d": wrap(direction), "t": distance}
            memory |= {"prev_flat_grad": wrap(grad), "prev_loss": loss}
            if start.slope > -least_change:
                break
            if group["line_search_fn"]:
                retries = budget - memory["func_evals"]
                distance, loss, _, grad = strong_wolfe(attempt, start, distance, reach, retries)
                self._move_to(origin + distance * direction)
            elif moves_left:
                _, loss, _, grad = attempt(distance)
            else:  # the loss after the last move is left to the next step
                self._move_to(origin + distance * direction)
            memory["t"] = distance
            has_stalled = distance * reach <= least_change or abs(loss - start.loss) < least_change
            if has_stalled or memory["func_evals"] >= budget:
                break
        return first_loss
