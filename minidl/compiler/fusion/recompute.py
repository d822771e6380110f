"""Gradients by recomputing: run some ops again, this time recorded, and walk back through them."""

from collections.abc import Callable, Sequence

from minidl.engine import Tensor, state, using, walk


def pull_back(
    compute: Callable[[list[Tensor]], list[tuple[Tensor, Tensor]]],
    xs: Sequence[Tensor],
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """What a gradient rule hands to each of `xs`. `compute(xs)` gives (result, its gradient) pairs.

    All of it is ordinary ops, so it can be differentiated again, and works without data.
    """
    create_graph = state.grad_enabled
    with using(grad_enabled=True, expanding=True):
        # The walk must stop at each input, even at one that was computed from another. A view that
        # changes nothing gives each a node of its own to stop at.
        own = [
            x.expand(x.shape) if is_wanted else x for x, is_wanted in zip(xs, wanted, strict=True)
        ]
        seeds = [(result.node, grad) for result, grad in compute(own) if result.requires_grad]
    stops = [x.node if is_wanted else None for x, is_wanted in zip(own, wanted, strict=True)]
    found = walk(seeds, {stop for stop in stops if stop}, create_graph=create_graph)
    return [found.get(stop) if stop else None for stop in stops]
