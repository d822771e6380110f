"""Putting tensors together, and taking them apart."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.core.features import lod as lods
from minidl.core.features.sizes import Unknown, derive
from minidl.engine import Array, LoD, Shape, Spec, Tensor, function, op, rules
from minidl.ops.creation import as_tensor
from minidl.ops.index import along, getitem, take_slice
from minidl.ops.shape import unsqueeze

__all__ = [
    "cat", "chunk", "column_stack", "concat", "concatenate", "hstack", "split", "stack",
    "tensor_split", "unbind", "vstack",
]  # fmt: skip


def _counted(shapes: list[Shape]) -> list[int]:
    """The pieces that count. As in PyTorch, `tensor([])` can start a collection of any shape."""
    has_matrix = any(len(shape) > 1 for shape in shapes)
    return [place for place, shape in enumerate(shapes) if not (has_matrix and shape == (0,))]


def _concat_spec(xs: list[Spec], axis: int) -> Spec:
    if not xs:
        raise ShapeError("It needs at least one tensor.")
    places = _counted([x.shape for x in xs])
    first, pieces = xs[places[0]], [xs[place] for place in places]
    if len(ranks := {x.ndim for x in pieces}) > 1:
        raise ShapeError(f"The pieces must have equally many axes, not {sorted(ranks)}.")
    axis = rules.axis(axis, first.ndim)
    shape = list(first.shape)
    for place in places[1:]:
        for other, size in enumerate(xs[place].shape):
            if other == axis:
                shape[axis] += size
            elif size != shape[other]:
                problem = (
                    f"Pieces joined along axis {axis} must match on every other axis, "
                    f"but on axis {other} they have {shape[other]} and {size}."
                )
                clash = [(places[0], other), (place, other)]
                shape[other] = rules.same_size(shape[other], size, problem, clash)
    # Side by side, a plain piece adopts the others' LoD. End to end, its rows would have none.
    depths = {x.lod_level for x in pieces if x.lod_level or axis == 0}
    if len(depths) > 1:
        raise ShapeError(f"The pieces' LoDs have different depths: {sorted(depths)}.")
    return Spec(tuple(shape), xs[0].dtype, max(depths, default=0))


def _concat_lod(xs: list[Array], xs_lod: list[LoD], axis: int) -> LoD:
    places = _counted([x.shape for x in xs])
    if axis % xs[places[0]].ndim:
        return lods.shared(xs_lod[place] for place in places)
    levels = zip(*(lods.lengths(xs_lod[place]) for place in places), strict=True)
    return tuple((0, *accumulate(n for piece in level for n in piece)) for level in levels)


@op(infer=_concat_spec, promote="common", lod=_concat_lod, picture="pieces")
def concat(xs: list[Array], /, axis: int = 0) -> Array:
    """Join tensors end to end along one axis.

    >>> md.concat([md.tensor([1, 2]), md.tensor([3])])
    tensor([1, 2, 3])
    """
    return np.concatenate([xs[place] for place in _counted([x.shape for x in xs])], axis)


@concat.gradient("xs")
def _(grad: Tensor, xs_shape: list[Shape], axis: int, wanted: list[bool]) -> list[Tensor | None]:
    """Each input gets back the part that it gave."""
    pieces: list[Tensor | None] = [None] * len(xs_shape)
    start = 0
    for place in _counted(xs_shape):
        stop = start + xs_shape[place][axis]
        if wanted[place]:
            pieces[place] = take_slice(grad, key=along(axis % grad.ndim, slice(start, stop)))
        start = stop
    return pieces


cat = concatenate = concat


def _pieces(name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(tensors, list | tuple) or not tensors:
        raise ArgumentError(f"{name} takes a list of one tensor or more, as in {name}([a, b]).")
    return [as_tensor(x) for x in tensors]


@function
def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    pieces = _pieces("stack", tensors)
    first = pieces[0]
    for place, x in enumerate(pieces):
        if x.shape != first.shape and (
            x.ndim != first.ndim or (x.spec.is_known and first.spec.is_known)
        ):
            raise ShapeError(
                f"stack needs tensors of one shape, but entry 0 is {first.shape} and entry {place} "
                f"is {x.shape}. To join along an axis that they already have, use cat."
            )
    return concat([unsqueeze(x, axis) for x in pieces], axis)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join matrices side by side, or vectors end to end."""
    pieces = [x if x.ndim else x[None] for x in _pieces("hstack", tensors)]
    return concat(pieces, min(pieces[0].ndim - 1, 1))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors one below another. A vector counts as one row."""
    return concat([x if x.ndim > 1 else x.flatten()[None] for x in _pieces("vstack", tensors)])


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors side by side. A vector counts as one column."""
    pieces = _pieces("column_stack", tensors)
    return concat([x if x.ndim > 1 else x.flatten()[:, None] for x in pieces], axis=1)


def _between(x: Tensor, axis: int, edges: list[int]) -> tuple[Tensor, ...]:
    return tuple(
        [take_slice.apply((x,), {"key": along(axis, slice(*ends))}) for ends in pairwise(edges)]
    )


@function
def split(
    x: Tensor, split_size_or_sections: int | Sequence[int], axis: int = 0
) -> tuple[Tensor, ...]:
    """Cut into views of one size, of which the last may be shorter, or of the listed sizes."""
    axis, sizes = rules.axis(axis, x.ndim), split_size_or_sections
    total = x.shape[axis]
    if not isinstance(sizes, Sequence):
        if sizes < 0 or (sizes == 0 and total != 0):
            raise ShapeError(f"split: {total} elements cannot be cut into pieces of {sizes}.")
        return _between(x, axis, [0, *range(sizes, total, sizes or 1), total])
    edges = list(accumulate(sizes, initial=0))
    problem = f"split: axis {axis} of {x.shape} cannot be cut into the sizes {list(sizes)}."
    if any(not isinstance(size, Unknown) and size < 0 for size in sizes):
        raise ShapeError(problem)
    _, assumed = rules.with_assumptions(lambda: rules.same_size(total, edges[-1], problem))
    pieces = tuple(getitem(x, along(axis, slice(start, stop))) for start, stop in pairwise(edges))
    if assumed:
        for piece in pieces:
            engine.require_equal(piece.node, assumed)
    return pieces


@function
def chunk(x: Tensor, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` views of one size. The last may be shorter."""
    if chunks < 1:
        raise ArgumentError(f"chunk: chunks must be at least 1, not {chunks}.")
    total = x.shape[rules.axis(axis, x.ndim)]
    if isinstance(total, Unknown) or total == 0:  # an unknown size must prove to divide evenly
        return split(x, [total // chunks] * chunks, axis)
    return split(x, (total + chunks - 1) // chunks, axis)


@function
def tensor_split(
    x: Tensor, indices_or_sections: int | Sequence[int] | Tensor, axis: int = 0
) -> tuple[Tensor, ...]:
    """Cut into exactly so many views, of nearly one size, or else at the listed positions.

    >>> [len(piece) for piece in md.tensor_split(md.arange(7), 3)]
    [3, 2, 2]
    """
    axis, cuts = rules.axis(axis, x.ndim), indices_or_sections
    places: Any = cuts.tolist() if isinstance(cuts, Tensor | np.ndarray | np.generic) else cuts
    if not isinstance(places, Sequence):
        if not isinstance(places, int) or places < 1:
            raise ArgumentError(f"tensor_split needs 1 section or more, not {places!r}.")
        size, spare = x.shape[axis] // places, x.shape[axis] % places
        places = [i * size + derive("min", i, spare) for i in range(1, places)]
    return tuple(getitem(x, along(axis, slice(*ends))) for ends in pairwise([0, *places, None]))


@function
def unbind(x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    """One view for each position along an axis, which the views no longer have."""
    axis = rules.axis(axis, x.ndim)
    return tuple(take_slice(x, key=along(axis, place)) for place in range(x.shape[axis]))
