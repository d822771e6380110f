"""`backward` from several tensors at once, and a node whose gradient rule is any function."""

from collections.abc import Callable, Sequence
from typing import Any

from minidl import engine
from minidl.core.errors import ArgumentError
from minidl.engine import Array, Op, Tensor

__all__ = ["backward"]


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


def node_above(sources: list[Tensor], value: Array, rule: Callable[[], Any]) -> Tensor:
    """A tensor that holds `value`, and hands `sources` whatever `rule` returns."""

    def join(xs: list[Array], /) -> Array:
        return value

    op = Op(join)
    op.gradient("xs")(rule)
    return op(sources)
