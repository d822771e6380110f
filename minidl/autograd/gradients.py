"""`autograd.backward`, `autograd.grad` and `autograd.gradcheck`, with PyTorch's arguments."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from minidl import engine
from minidl.autograd.differences import measure_slopes
from minidl.autograd.functional import jacobian
from minidl.core.errors import ArgumentError, GradientError
from minidl.core.features.nested import leaves_of
from minidl.engine import Array, Tensor, wrap
from minidl.ops.join import concat


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """`backward()` from several tensors in one pass. Their gradients add up."""
    roots = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    given = [grad_tensors] if isinstance(grad_tensors, Tensor) else grad_tensors
    given = [None] * len(roots) if given is None else given
    if len(given) != len(roots):
        raise ArgumentError(f"There are {len(roots)} tensors but {len(given)} grad_tensors.")
    for root in roots:
        engine.array_of(root)  # refuses a symbolic one
    engine.backward_from(list(map(engine.seed, roots, given)), retain_graph, create_graph)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs with respect to each input. No `.grad` is touched."""
    if not only_inputs:
        raise ArgumentError("only_inputs=False is not supported. To fill .grad, call backward().")
    return engine.gradients_for(
        outputs, inputs, grad_outputs, retain_graph, create_graph, allow_unused, materialize_grads
    )


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether func's gradients match measured slopes. `md.gradcheck` also says what is wrong."""
    args = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    places = [i for i, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad]
    if not places:
        raise ArgumentError("gradcheck needs an input that has requires_grad=True.")
    for place in places:
        if (cell := _first_wrong_cell(func, args, place, eps, atol, rtol)) is not None:
            if not raise_exception:
                return False
            raise GradientError(
                f"The gradient of input {place}, which is {args[place].dtype}, differs from the "
                f"measured slope at {list(cell)}. md.gradcheck(func, *inputs) works in float64, "
                "and names the likely fault."
            )
    return True


def _first_wrong_cell(
    func: Callable[..., Any], args: list[Any], place: int, eps: float, atol: float, rtol: float
) -> tuple[int, ...] | None:
    def outputs(x: Tensor) -> Tensor:
        ys = leaves_of(func(*args[:place], x, *args[place + 1 :]))
        return concat([y.flatten() for y in ys if y.dtype.kind in "fc"])

    def rise(moved: Array) -> Any:
        return outputs(wrap(moved, lod=engine.lod_of(x))).numpy() - start

    x = args[place].detach()
    slopes, start = jacobian(outputs, x).numpy(), outputs(x).numpy()
    for cell in np.ndindex(x.shape):
        measured = measure_slopes(rise, x.numpy(), cell, eps).central
        if not np.allclose(slopes[:, *cell], measured, rtol, atol):
            return cell
    return None
