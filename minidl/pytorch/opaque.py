"""One box for a function that minidl lacks. Its kernel and its gradient rule both ask PyTorch.

The box keeps the call, with gaps where the tensors were. So it can be run again on other numbers,
as `md.why` does when it nudges one, and it draws the random numbers that it drew the first time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from minidl.core.errors import DTypeError, NoValueError
from minidl.core.features.nested import leaves_of, map_leaves, with_leaves
from minidl.engine import Array, Op, Spec, Tensor, dt, state, using, wrap
from minidl.pytorch.numbers import RandomState, numbers_of, tensors_in, widened

Compute = Callable[[list[torch.Tensor]], torch.Tensor]


class _Gap:
    def __init__(self, x: torch.Tensor) -> None:
        self.device, self.layout = x.device, x.layout

    def filled(self, x: torch.Tensor) -> torch.Tensor:
        x = x.to(self.device, copy=True)  # the function may edit it
        return x if self.layout == torch.strided else x.to_sparse(layout=self.layout)


def again(
    func: Callable[..., Any], given: Any, random: RandomState, place: int, is_edit: bool
) -> Compute:
    """A function that makes this call on other tensors, and returns the result at `place`."""

    def emptied(x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            return _Gap(x)
        if isinstance(x, torch.Generator):  # the learner's own stream must not move
            return x.clone_state()
        return widened(x) if isinstance(x, torch.dtype) else x

    form = map_leaves(emptied, given)

    def compute(tensors: list[torch.Tensor]) -> torch.Tensor:
        left = iter(tensors)
        filled = [x.filled(next(left)) if isinstance(x, _Gap) else x for x in leaves_of(form)]
        args, keywords = with_leaves(form, filled)
        with random.rewound():
            result = func(*args, **keywords)
        out = tensors_in(args[0] if is_edit else result)[place]
        return out.to_dense().cpu()

    return compute


@dataclass(eq=False)
class Box:
    """One result of one call. It is the op's only attribute."""

    __hash__ = None  # type: ignore[assignment]  # so that no cache of plans keeps it alive

    name: str
    compute: Compute
    spec: Spec
    dtypes: list[dt.DType]  # of the inputs
    ready: Array | None = None  # the real result, until the kernel has handed it over
    seen: list[Array | None] | None = None  # during a backward pass: what PyTorch's own handed on

    def __repr__(self) -> str:
        return "computed by PyTorch"

    def apply(self, xs: Sequence[Tensor]) -> Tensor:
        return _op_named(self.name)(list(xs), result=self)

    def value(self, xs: list[Array]) -> Array:
        array, self.ready = self.ready, None
        if array is None:
            with torch._C.DisableTorchFunction(), using(recorder=None), torch.no_grad():
                try:
                    array = numbers_of(self.compute([torch.from_numpy(np.array(x)) for x in xs]))
                except Exception as error:
                    is_widened = [x.dtype for x in xs] != self.dtypes  # not all take float64
                    kind = DTypeError if is_widened else NoValueError
                    raise kind(f"PyTorch could not compute this again: {error}") from error
        return array.astype(_spec(xs, self).dtype, copy=False)

    def gradient(self, place: int, x: Tensor, inputs: Sequence[Tensor]) -> Box:
        """The box that computes one input's gradient, from the incoming one and all inputs."""

        def compute(tensors: list[torch.Tensor]) -> torch.Tensor:
            grad, *given = tensors
            if not given[place].requires_grad:
                given[place] = given[place].detach().requires_grad_()
            is_watched = torch.is_grad_enabled()  # this gradient is being differentiated too
            with torch.enable_grad():
                out = self.compute(given)
                if not out.requires_grad:
                    return torch.zeros_like(given[place])
                return torch.autograd.grad(
                    out, given[place], grad.to(out.dtype), create_graph=is_watched,
                    materialize_grads=True,
                )[0]  # fmt: skip

        dtypes = [y.dtype for y in inputs]
        name = f"{self.name}_backward"
        return replace(self, name=name, compute=compute, spec=x.spec, dtypes=dtypes, seen=None)


def _spec(xs: Sequence[Any], result: Box) -> Spec:
    if [x.dtype for x in xs] == result.dtypes or result.spec.dtype not in dt.INEXACT:
        return result.spec
    return result.spec._replace(dtype=dt.promote(result.spec.dtype, dt.float64))  # as a replay is


def _rule(grad: Tensor, xs: list[Tensor], result: Box, wanted: list[bool]) -> list[Tensor | None]:
    """Computed by PyTorch: minidl has no rule for this function, so PyTorch's own is used."""
    if result.seen is not None and not state.grad_enabled:
        return [None if piece is None else wrap(piece) for piece in result.seen]
    inputs = [grad, *xs]
    return [
        result.gradient(place, x, inputs).apply(inputs) if wanted[place] else None
        for place, x in enumerate(xs)
    ]


@lru_cache(maxsize=512)
def _op_named(name: str) -> Op:
    """It is not in the registry, so it cannot be saved or compiled."""

    def kernel(xs: list[Array], /, result: Any) -> Any:
        """Computed by PyTorch: minidl has no op for this function, so it stays one box."""
        return result.value(xs)

    op = Op(kernel, name=name, infer=_spec, fresh=True)
    op.builtin = False
    op.gradient("xs")(_rule)
    return op
