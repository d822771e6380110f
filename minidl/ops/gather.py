"""Indexing as functions. `gather` reads, and `scatter` writes, at one index for each element."""

from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError, BoundsError, DTypeError, ShapeError
from minidl.core.features.sizes import Unknown
from minidl.engine import Array, Shape, Spec, Tensor, dt, function, op, rules, unlink
from minidl.ops import index as indexing
from minidl.ops.creation import as_tensor, full, zeros
from minidl.ops.index import add_to_picked, along, getitem
from minidl.ops.join import unbind

__all__ = [
    "argwhere", "gather", "index_add", "index_fill", "index_select", "masked_select", "narrow",
    "nonzero", "scatter", "scatter_add", "select",
]  # fmt: skip


def _require_within(index: Shape, shape: Shape, but: int | None = None) -> None:
    for axis, (size, room) in enumerate(zip(index, shape, strict=True)):
        if axis != but and isinstance(size, int) and isinstance(room, int) and size > room:
            raise ShapeError(
                f"On axis {axis}, the index has size {size}, which is more than {room}."
            )


def _gather_spec(x: Spec, index: Spec, axis: int) -> Spec:
    if index.dtype not in dt.INTEGERS:
        raise DTypeError(f"Indices must be integers, not {index.dtype}. Call .long() on them.")
    if index.ndim != x.ndim:
        raise ShapeError(f"The index needs as many axes as the tensor: {x.ndim}, not {index.ndim}.")
    _require_within(index.shape, x.shape, but=rules.axis(axis, x.ndim or 1))
    return index._replace(dtype=x.dtype)


def _places(index: Array, axis: int, shape: Shape) -> tuple[Array, ...]:
    """Each element's own position, except that along `axis` it is what the index says."""
    size = shape[axis] if shape else 1
    for extreme in (index.min(), index.max()) if index.size else ():
        if not 0 <= extreme < size:
            raise BoundsError(f"Index {extreme} is outside axis {axis}, of size {size}.")
    own = np.indices(index.shape, sparse=True)
    return tuple(index if i == axis % len(shape) else own[i] for i in range(len(shape)))


def _add_to_gathered(whole: Array, part: Array, index: Array, axis: int) -> None:
    whole, part, index = np.atleast_1d(whole, part, index)
    add_to_picked(whole, part, *_places(index, axis, whole.shape), axes=tuple(range(whole.ndim)))


@op(
    name="gather",
    add_back=_add_to_gathered,
    infer=_gather_spec,
    selectors=["index"],
    keeps_values=True,
    lod=lambda index_lod: index_lod,
)
def _gather(x: Array, index: Array, /, axis: int) -> Any:
    """Pick along one axis. For axis 1, out[i, j] is x[i, index[i, j]].

    >>> md.tensor([[1, 2], [3, 4]]).gather(1, md.tensor([[1], [0]])).tolist()
    [[2], [3]]
    """
    return x[_places(index, axis, x.shape)]


@_gather.gradient("x")
def _(grad: Tensor, x_shape: Shape, index: Tensor, axis: int) -> Tensor:
    """Each gradient goes back to the element that was picked. One picked twice gets the sum."""
    return _scatter(zeros(x_shape, dtype=grad.dtype), index, grad, axis=axis, add=True)


def _scatter_spec(x: Spec, index: Spec, source: Spec, axis: int, add: bool) -> Spec:
    _gather_spec(x, index, axis)
    if source.dtype != x.dtype:
        raise DTypeError(f"The source must be {x.dtype}, as the tensor is, not {source.dtype}.")
    problem = f"The source, {source.shape}, has no element for part of the index, {index.shape}."
    if source.ndim != index.ndim:
        raise ShapeError(problem)
    for size, needed in zip(source.shape, index.shape, strict=True):
        rules.same_size(size, needed, problem)
    return x


@op(name="scatter", infer=_scatter_spec, selectors=["index"], lod=lambda x_lod: x_lod)
def _scatter(x: Array, index: Array, source: Array, /, axis: int, add: bool = False) -> Array:
    """A copy of x with `source` written, or added, along one axis at the places in `index`.

    >>> md.zeros(3).scatter(0, md.tensor([2]), 5.0)
    tensor([0., 0., 5.])
    """
    result, places = np.copy(x), _places(index, axis, x.shape)
    if add:
        np.add.at(result, places, source)
    else:
        result[places] = source
    return result


@_scatter.gradient("x")
def _(grad: Tensor, index: Tensor, axis: int, add: bool) -> Tensor:
    """The gradient passes to every element that was not overwritten."""
    return grad if add else scatter(grad, axis, index, 0)


@_scatter.gradient("source")
def _(grad: Tensor, index: Tensor, axis: int) -> Tensor:
    """Each element takes the gradient of the place that it was sent to."""
    return _gather(grad, index, axis=axis)


@function
def gather(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """Pick along one axis. For axis 1, out[i, j] is x[i, index[i, j]]."""
    x, index = as_tensor(x), as_tensor(index)
    if {x.ndim, index.ndim} == {0, 1}:
        picked = _gather(_with_an_axis(x), _with_an_axis(index), axis=axis)
        return unlink(picked.reshape(index.shape))
    return _gather(x, index, axis=axis)


def _with_an_axis(x: Tensor) -> Tensor:
    """Here a single number counts as a vector of one."""
    return x if x.ndim else x[None]


def _one_for_each(index: Tensor, source: Any, dtype: dt.DType) -> Tensor:
    """A number is repeated, and a larger tensor is cut down to the shape of the index."""
    if np.isscalar(source):
        return full(index.shape, source, dtype=dtype)
    values = _with_an_axis(source if isinstance(source, Tensor) else as_tensor(source, dtype))
    return values if values.shape == index.shape else values[tuple(map(slice, index.shape))]


def _write(x: Tensor, axis: int, index: Tensor, source: Any, add: bool) -> Tensor:
    index = _with_an_axis(as_tensor(index))
    source = _one_for_each(index, source, x.dtype)
    result = _scatter(_with_an_axis(x), index, source, axis=axis, add=add)
    return result if x.ndim else unlink(result.reshape(()))


@function
def scatter(x: Tensor, axis: int, index: Tensor, src: Any = None, *, value: Any = None) -> Tensor:
    """A copy of x in which, for axis 1, [i, index[i, j]] is src[i, j], or else one `value`."""
    if (src is None) == (value is None):
        raise ArgumentError("scatter takes a src or a value, and only one of them.")
    return _write(x, axis, index, value if src is None else src, add=False)


@function
def scatter_add(x: Tensor, axis: int, index: Tensor, src: Tensor) -> Tensor:
    """As `scatter`, but adding to what is there. A place named twice gets both."""
    return _write(x, axis, index, src, add=True)


def _as_vector(name: str, index: Tensor) -> Tensor:
    index = as_tensor(index)
    if index.ndim > 1:
        raise ShapeError(f"{name} takes a vector of indices, not {index.shape}.")
    return _with_an_axis(index)


@function
def index_select(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """The rows, or the slices along another axis, that a vector of indices names."""
    return indexing.index(x, [_as_vector("index_select", index)], axes=(rules.axis(axis, x.ndim),))


@function
def index_add(x: Tensor, axis: int, index: Tensor, source: Tensor, *, alpha: Any = None) -> Tensor:
    """A copy of x, with slice i of `source` (times alpha) added to its slice index[i]."""
    axis, index = rules.axis(axis, x.ndim), _as_vector("index_add", index)
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    spread = index.reshape(*index.shape, *[1] * (x.ndim - axis - 1)).expand(shape)
    return _scatter(x, spread, source if alpha is None else source * alpha, axis=axis, add=True)


@function
def index_fill(x: Tensor, axis: int, index: Tensor, value: Any) -> Tensor:
    """A copy of x, with one value in the slices that a vector of indices names.

    >>> md.ones(3).index_fill(0, md.tensor([0, 2]), 5)
    tensor([5., 1., 5.])
    """
    axis, index = rules.axis(axis, x.ndim or 1), _as_vector("index_fill", index)
    if index.dtype not in dt.INTEGERS:
        raise DTypeError(f"index_fill takes integer indices, not {index.dtype}.")
    named = zeros(_with_an_axis(x).shape[axis], dtype=dt.bool_)
    named[index] = True
    return x.masked_fill(
        named.reshape([n if i == axis else 1 for i, n in enumerate(x.shape)]), value
    )


@function
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask is True, as a vector. The two broadcast together."""
    x, mask = as_tensor(x), as_tensor(mask)
    if mask.dtype != dt.bool_:
        raise DTypeError(f"masked_select takes a bool mask, not {mask.dtype}.")
    shape = rules.broadcast_shapes(x.shape, mask.shape)
    return x.expand(shape)[mask.expand(shape)]


@function
def select(x: Tensor, axis: int, index: int) -> Tensor:
    """The view at one position along an axis."""
    return getitem(x, along(rules.axis(axis, x.ndim), index))


@function
def narrow(x: Tensor, axis: int, start: Any, length: Any) -> Tensor:
    """The view of `length` positions along an axis, from `start` on."""
    axis = rules.axis(axis, x.ndim)
    size = x.shape[axis]
    first = start + size if not isinstance(start, Unknown) and start < 0 else start
    is_known = not any(isinstance(n, Unknown) for n in (size, first, length))
    if is_known and not 0 <= first <= first + length <= size:
        raise BoundsError(f"narrow: axis {axis}, of size {size}, has no {length} from {start} on.")
    return getitem(x, along(axis, slice(first, first + length)))


@function
def nonzero(x: Tensor, *, as_tuple: bool = False) -> Any:
    """The position of each element that is not 0: one a row, or as one tensor for each axis."""
    if as_tuple:
        return unbind(indexing.nonzero(_with_an_axis(x)), 1)
    return indexing.nonzero(x)


argwhere = nonzero
