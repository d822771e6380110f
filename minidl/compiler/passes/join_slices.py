"""Joining slices: the gradient of a split is a concat.

A split is several slices. Each pads its gradient with zeros to the full shape, and these are then
added. Where the slices cover one axis exactly once, laying them side by side gives the same.
"""

from typing import Any

from minidl.compiler.graphs import readers, runs
from minidl.compiler.rewriting import New, rewrite
from minidl.engine import Node, Tensor
from minidl.graph.graph import Graph
from minidl.ops.join import concat


def join_slices(graph: Graph) -> Graph:
    read_by = readers(graph)
    terms: dict[Any, list[Node]] = {}  # for each sum of padded slices, the slices

    def join(node: Node, new: New) -> Tensor | None:
        is_plain = node.spec.is_known and not node.spec.lod_level and node.differentiable
        if is_plain and runs(node, "unslice") and node.inputs[0].spec.ndim == node.spec.ndim:
            terms[node] = [node]
        elif is_plain and runs(node, "add") and len(set(node.parents)) == 2:
            a, b = node.inputs
            if all(x in terms and x.spec == node.spec and read_by[x] == [node] for x in (a, b)):
                pieces = terms[node] = terms.pop(a) + terms.pop(b)
                if sum(piece.inputs[0].spec.numel for piece in pieces) == node.spec.numel:
                    return _side_by_side(pieces, node.shape, new)
        return None

    return rewrite(graph, join)


def _side_by_side(pieces: list[Node], shape: tuple[int, ...], new: New) -> Tensor | None:
    if not all(isinstance(part, slice) for piece in pieces for part in piece.attrs["key"]):
        return None
    places = {piece: _places(piece.attrs["key"], shape) for piece in pieces}
    cut = [
        axis
        for axis, size in enumerate(shape)
        if any(own[axis] != range(size) for own in places.values())
    ]
    if len(cut) != 1:
        return None
    axis = cut[0]
    in_order = sorted(pieces, key=lambda piece: places[piece][axis].start)
    if [index for piece in in_order for index in places[piece][axis]] != list(range(shape[axis])):
        return None
    return concat([new(piece.inputs[0]) for piece in in_order], axis=axis)


def _places(key: tuple[slice, ...], shape: tuple[int, ...]) -> list[range]:
    """For each axis, the indices that a key picks."""
    return [range(n)[key[axis] if axis < len(key) else slice(None)] for axis, n in enumerate(shape)]
