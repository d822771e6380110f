"""Putting tensors together, and taking them apart."""

from itertools import accumulate, pairwise

import numpy as np

from minidl.core import lod as lods
from minidl.core import rules
from minidl.core.dtypes import Array
from minidl.core.errors import ShapeError
from minidl.core.lod import LoD
from minidl.core.op import op
from minidl.core.spec import Shape, Spec
from minidl.core.tensor import Tensor
from minidl.ops.index import along

__all__ = ["cat", "concat"]


def _concat_spec(xs: list[Spec], axis: int) -> Spec:
    if not xs:
        raise ShapeError("It needs at least one tensor.")
    if len(ranks := {x.ndim for x in xs}) > 1:
        raise ShapeError(f"The pieces must have equally many axes, not {sorted(ranks)}.")
    axis = rules.axis(axis, xs[0].ndim)
    shape = list(xs[0].shape)
    for index, x in enumerate(xs[1:], start=1):
        for other, size in enumerate(x.shape):
            if other == axis:
                shape[axis] += size
            elif size != shape[other]:
                problem = (
                    f"Pieces joined along axis {axis} must match on every other axis, "
                    f"but on axis {other} they have {shape[other]} and {size}."
                )
                clash = [(0, other), (index, other)]
                shape[other] = rules.same_size(shape[other], size, problem, clash)
    # Side by side, a plain piece adopts the others' LoD. End to end, its rows would have none.
    depths = {x.lod_level for x in xs if x.lod_level or axis == 0}
    if len(depths) > 1:
        raise ShapeError(f"The pieces' LoDs have different depths: {sorted(depths)}.")
    return Spec(tuple(shape), xs[0].dtype, max(depths, default=0))


def _concat_lod(xs: list[Array], xs_lod: list[LoD], axis: int) -> LoD:
    if axis % xs[0].ndim:
        return lods.shared(xs_lod)
    levels = zip(*map(lods.lengths, xs_lod), strict=True)
    return tuple((0, *accumulate(n for piece in level for n in piece)) for level in levels)


@op(infer=_concat_spec, promote="common", lod=_concat_lod)
def concat(xs: list[Array], /, axis: int = 0) -> Array:
    """Join tensors end to end along one axis.

    >>> md.concat([md.tensor([1, 2]), md.tensor([3])])
    tensor([1, 2, 3])
    """
    return np.concatenate(xs, axis)


@concat.gradient("xs")
def _(grad: Tensor, xs_shape: list[Shape], axis: int, wanted: list[bool]) -> list[Tensor | None]:
    """Each input gets back the part that it gave."""
    edges = pairwise(accumulate((shape[axis] for shape in xs_shape), initial=0))
    return [
        grad[along(axis % grad.ndim, slice(start, stop))] if is_wanted else None
        for (start, stop), is_wanted in zip(edges, wanted, strict=True)
    ]


cat = concat
