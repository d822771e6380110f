"""The two ways to ask for gradients: `backward` adds them to `.grad`, and `grad` returns them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from minidl.core.apply import as_operands
from minidl.core.autodiff import walk
from minidl.core.errors import ArgumentError, GradientError, NoValueError, ShapeError
from minidl.core.features.messages import name_of
from minidl.core.node import Leaf, Node
from minidl.core.registry import by_name, functions
from minidl.core.stale import watch_for_stale_gradient
from minidl.core.state import state, tick
from minidl.core.tensor import Tensor, refresh

LARGE_LEAF_BYTES = 1024
_latest_data: list[Tensor] = []  # the last pass's batch, so that its loss can still be replayed


@by_name
def backward(
    loss: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add the gradient of `loss` to the `.grad` of every leaf that it depends on."""
    if loss._array is None:
        raise NoValueError(
            "backward() fills .grad with numbers, and this tensor has none yet. Call it on the "
            "result of running the graph, or build the backward program with graph.gradient()."
        )
    started = tick()
    found = _walk([seed(loss, gradient)], None, retain_graph, create_graph)
    # Only now, so that a pass that fails leaves every .grad as it was.
    taken: set[int] = set()
    for node, piece in found.items():
        tensor = node.retained() if node.retained else None
        if tensor is not None and tensor._requires_grad:
            is_spare = piece._born > started and piece._version is None and id(piece) not in taken
            taken.add(id(piece))
            _accumulate(tensor, piece, is_spare, create_graph)


def _accumulate(tensor: Tensor, piece: Tensor, is_spare: bool, create_graph: bool) -> None:
    old = tensor._grad
    if old is not None:
        watch_for_stale_gradient(tensor, old)
    elif tensor._version is not None:
        tensor._version.on_edit = None
    if create_graph:
        tensor.grad = piece.clone() if old is None else old + piece
    elif old is not None and not old._requires_grad:
        total = old._edit()
        np.add(total, piece._array, out=total)
    elif old is not None:
        tensor.grad = Tensor._of(np.asarray(old._array + piece._array), lod=tensor._lod)
    else:
        # `.grad` must be an ordinary array of its own, laid out like the tensor.
        array = piece._array
        is_ordinary = array.flags.writeable and array.strides == tensor._array.strides
        if not (is_spare and is_ordinary and piece._node is None):
            piece = Tensor._of(np.empty_like(tensor._array), tensor.spec, tensor._lod)
            piece._array[...] = array
        tensor._set_grad(piece)
    if tensor._grad is not None:
        tensor._grad._filled = tick()


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs with respect to each input. No `.grad` is touched."""
    outputs, inputs = _listed(outputs), _listed(inputs)
    given = [None] * len(outputs) if grad_outputs is None else _listed(grad_outputs)
    if len(given) != len(outputs):
        raise ArgumentError(f"There are {len(outputs)} outputs but {len(given)} grad_outputs.")
    for x in inputs:
        refresh(x)
        if not x.requires_grad:
            raise GradientError(f"{name_of(x) or 'An input'} does not have requires_grad=True.")
    nodes = [x.node for x in inputs]
    found = _walk(list(map(seed, outputs, given)), set(nodes), retain_graph, create_graph)

    def result(x: Tensor, node: Node) -> Tensor | None:
        if node in found:  # with data, a copy: it may be the seed, a view or another's gradient
            piece = found[node]
            if piece.is_symbolic or state.tape:
                return piece
            return piece.clone() if create_graph else piece.detach().clone()
        if materialize_grads:
            zeros: Tensor = functions["zeros_like"](x)
            return zeros
        if not allow_unused:
            raise GradientError(
                f"The outputs do not depend on {name_of(x) or 'one of the inputs'}. "
                "Pass allow_unused=True to get None for it."
            )
        return None

    return tuple(map(result, inputs, nodes))


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, Tensor | np.ndarray) else list(value)


def seed(output: Tensor, gradient: Any = None) -> tuple[Node, Tensor]:
    """Where the walk starts. A loss changes by 1 for each unit that it changes, so that is 1."""
    if not output.requires_grad:
        raise GradientError(
            f"{name_of(output) or 'This tensor'} does not depend on anything that wants a "
            "gradient. Create the weights with requires_grad=True, and look for a no_grad(), "
            ".detach(), .item() or argmax on the way here."
        )
    shape, dtype, lod_level = output.spec
    if gradient is None:
        if math.prod(shape) != 1 or dtype.kind == "c":
            raise GradientError(
                f"backward() starts from one real number, but {name_of(output) or 'this tensor'} "
                f"is {output.spec}. Reduce it with .sum() or .mean(), or pass gradient=."
            )
        if output._array is None or state.tape:
            gradient = functions["full"](shape, 1, dtype=dtype)
        else:
            gradient = Tensor._of(np.array(1, dtype, ndmin=len(shape)))
    elif not isinstance(gradient, Tensor):
        gradient = as_operands([output, np.asarray(gradient)])[1]
    if gradient.spec != output.spec or lod_level:
        if gradient.shape != output.shape and gradient.spec.is_known and output.spec.is_known:
            raise ShapeError(f"The gradient is {gradient.shape}, but its tensor is {output.shape}.")
        gradient = functions["match"](gradient, output.node)
    return output.node, gradient


def _walk(
    seeds: list[tuple[Node, Tensor]],
    targets: set[Node] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> dict[Node, Tensor]:
    """Walk, and then let go of large data, so that keeping a loss does not keep its batch."""
    keeps_graph = create_graph if retain_graph is None else retain_graph
    if keeps_graph or not seeds or seeds[0][1]._array is None:
        return walk(seeds, targets, create_graph=create_graph)
    visited: list[Node] = []
    found = walk(seeds, targets, create_graph=create_graph, visited=visited)
    data = []
    for node in visited:
        for leaf in node.inputs:
            x = leaf._held if type(leaf) is Leaf else None
            if x is not None and not x._from_parameters and _is_large(x._array):
                data.append(x)
                leaf.let_go()
    _latest_data[:] = data
    return found


def _is_large(array: Any) -> bool:
    whole = array.base if type(array.base) is np.ndarray else array  # a view keeps all of it alive
    return bool(whole.nbytes > LARGE_LEAF_BYTES)
