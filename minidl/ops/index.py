"""The ops behind x[key]. Integers and slices make a view. Then arrays of indices pick from it.

A key may mix integers, slices, None, `...`, arrays of indices and masks. `select` sorts it into
those two steps. Going backward, both put the gradient where the elements came from, among zeros.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.core.errors import BoundsError, DTypeError, ShapeError
from minidl.core.features.convert import to_array
from minidl.core.features.sizes import Size, Unknown, derive, never_negative
from minidl.engine import Array, Node, Shape, Spec, Tensor, dt, op, rules, state, wrap
from minidl.ops.labelling import carry_rows

__all__: list[str] = []

EVERYTHING = slice(None)
Key = tuple[Any, ...]  # for each axis an integer or a slice; None adds an axis


def along(axis: int, part: Any) -> Key:
    """The key that applies `part` to one axis and keeps the others whole."""
    return (*[EVERYTHING] * axis, part)


def _slice_length(size: Size, part: slice) -> Size:
    bounds = part.start, part.stop, part.step
    if part.step == 0:
        raise ShapeError("A slice's step cannot be 0.")
    exact = derive("slice", size, *bounds)
    if isinstance(exact, int) or part.step not in (None, 1):
        return exact

    def position(bound: Size | None, default: Size) -> Size | None:
        """Where the bound falls, unless Python might well have to clip it to fit."""
        if bound is None:
            return default
        at = size + bound if bound != 0 and never_negative(-bound) else bound
        fits = never_negative(at) and never_negative(size - at)
        return at if fits or isinstance(bound, Unknown) or abs(bound) == 1 else None

    start, stop = position(part.start, 0), position(part.stop, size)
    if start is None or stop is None:
        return exact
    # `mask[:time]` is meant to be `time` long. That is checked when data arrives.
    rules.same_size(exact, stop - start, "")
    return stop - start


def slice_spec(x: Spec, key: Key) -> Spec:
    shape: list[Size] = []
    axis = 0
    for part in key:
        if part is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        if isinstance(part, slice):
            shape.append(size if part == EVERYTHING else _slice_length(size, part))
        elif isinstance(part, int) and isinstance(size, int) and not -size <= part < size:
            raise BoundsError(f"Index {part} is outside axis {axis}, of size {size}.", [(0, axis)])
        axis += 1
    keeps_rows = key[:1] in ((), (EVERYTHING,))
    return Spec((*shape, *x.shape[axis:]), x.dtype, x.lod_level if keeps_rows else 0)


def _with_slice(x: Tensor, new: Tensor, key: Key) -> Tensor:
    return put(x, new, [], key)


def _add_to_slice(whole: Array, part: Array, key: Key) -> None:
    whole[key] += part


@op(
    name="slice",
    infer=slice_spec,
    view=True,
    picture="part",
    notation="{x}[{*key}]",
    add_back=_add_to_slice,
    write_back=_with_slice,
)
def take_slice(x: Array, /, key: Key) -> Array:
    """A part of x, chosen with integers and slices.

    >>> md.tensor([1, 2, 3])[1:]
    tensor([2, 3])
    """
    return x[(*key, ...)]  # with `...`, even a single element is a view


@take_slice.gradient("x")
def _(grad: Tensor, x_shape: Shape, key: Key) -> Tensor:
    """The gradient goes back to the part that was taken. The rest gets 0."""
    return unslice(grad, shape=x_shape, key=key)


@op(
    infer=lambda part, shape, key: Spec(shape, part.dtype),
    notation="{part} at [{*key}], 0 elsewhere",
)
def unslice(part: Array, /, shape: tuple[int, ...], key: Key) -> Array:
    """Zeros, with `part` in the place that `key` names.

    >>> md.registry["unslice"](md.tensor([5]), shape=(3,), key=(slice(1, 2),))
    tensor([0, 5, 0])
    """
    whole = np.zeros(shape, part.dtype)
    whole[key] = part
    return whole


@unslice.gradient("part")
def _(grad: Tensor, key: Key) -> Tensor:
    """Only the place that was filled depends on the input."""
    return take_slice(grad, key)


def numpy_key(indices: list[Array], axes: tuple[int, ...], shape: Shape) -> Key:
    """The key that applies each array of indices to its axis, after checking its range."""
    key: list[Any] = [EVERYTHING] * len(shape)
    for axis, chosen in zip(axes, indices, strict=True):
        for extreme in (chosen.min(), chosen.max()) if chosen.size else ():
            if not -shape[axis] <= extreme < shape[axis]:
                problem = f"Index {extreme} is outside axis {axis}, of size {shape[axis]}."
                raise BoundsError(problem, [(0, axis)])
        key[axis] = chosen
    return tuple(key)


def _place_of_picked(axes: tuple[int, ...]) -> int:
    """The picked axes stay in place if they were neighbours, and otherwise go first."""
    return axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


def index_spec(x: Spec, indices: list[Spec], axes: tuple[int, ...]) -> Spec:
    for chosen in indices:
        if chosen.dtype not in dt.INTEGERS:
            raise DTypeError(f"Indices must be integers, not {chosen.dtype}. Call .long() on them.")
    try:
        picked = rules.broadcast(*indices)
    except ShapeError as error:
        raise BoundsError(f"The arrays of indices do not fit together. {error}") from None
    rest = [size for axis, size in enumerate(x.shape) if axis not in axes]
    place = _place_of_picked(axes)
    depth = x.lod_level if place else picked.lod_level
    return Spec((*rest[:place], *picked.shape, *rest[place:]), x.dtype, depth)


def _index_lod(x_lod: Any, indices_lod: list[Any], axes: tuple[int, ...]) -> Any:
    return x_lod if _place_of_picked(axes) else max(indices_lod, key=len)


def add_to_picked(whole: Array, part: Array, *indices: Array, axes: tuple[int, ...]) -> None:
    """As `whole += unindex(part, ...)`, to the last bit, at the cost of the part alone."""
    if not part.size:
        return
    whole = np.moveaxis(whole, axes, range(len(axes)))
    sizes, rest = whole.shape[: len(axes)], whole.shape[len(axes) :]
    rows = np.asarray(np.ravel_multi_index(indices, sizes, mode="wrap"))
    first = _place_of_picked(axes)
    part = np.moveaxis(part, range(first, first + rows.ndim), range(rows.ndim))
    distinct, which = np.unique(rows.reshape(-1), return_inverse=True)
    sums = unindex.kernel(part.reshape(-1, *rest), [which], (len(distinct), *rest), (0,))
    whole[np.unravel_index(distinct, sizes)] += sums


def _in_brackets(node: Node) -> str | None:
    """Such as x[:, ids]. Not if NumPy would then put the picked axes somewhere else."""
    axes: list[int] = list(node.attrs["axes"])
    if axes == list(range(len(axes))) or (len(axes) == 1 and axes[0] > 0):
        return "{x}[" + ":, " * axes[0] + "{indices}]"
    return None


@op(
    infer=index_spec,
    selectors=["indices"],
    add_back=add_to_picked,
    lod=_index_lod,
    axes="picks",
    keeps_values=True,
    notation=_in_brackets,
)
def index(x: Array, indices: list[Array], /, axes: tuple[int, ...]) -> Any:
    """Pick elements, with one array of indices for each of `axes`.

    >>> md.tensor([10, 20, 30])[[2, 0, 2]]
    tensor([30, 10, 30])
    """
    key = numpy_key(indices, axes, x.shape)
    if len(axes) == 1 and x.flags.c_contiguous:  # faster, but it would first copy any other x
        return x.take(indices[0], axes[0])
    return x[key]


@index.gradient("x")
def _(grad: Tensor, x_shape: Shape, indices: list[Tensor], axes: tuple[int, ...]) -> Tensor:
    """Each gradient goes back to the element that was picked. One picked twice gets the sum."""
    return unindex(grad, indices, shape=x_shape, axes=axes)


@op(
    infer=lambda picked, indices, shape, axes: Spec(shape, picked.dtype),
    selectors=["indices"],
    notation="{picked} added at [{indices}], 0 elsewhere",
)
def unindex(
    picked: Array, indices: list[Array], /, shape: tuple[int, ...], axes: tuple[int, ...]
) -> Array:
    """Zeros, with each element of `picked` added at its index.

    >>> md.registry["unindex"](md.tensor([1, 2]), [md.tensor([0, 0])], shape=(2,), axes=(0,))
    tensor([3, 0])
    """
    whole = np.zeros(shape, picked.dtype)
    places = np.arange(whole.size).reshape(shape)[numpy_key(indices, axes, shape)]
    np.add.at(whole.reshape(-1), places.reshape(-1), picked.reshape(-1))  # fast only when flat
    return whole


@unindex.gradient("picked")
def _(grad: Tensor, indices: list[Tensor], axes: tuple[int, ...]) -> Tensor:
    """Each element takes the gradient of the place that it was added to."""
    return index(grad, indices, axes)


def _nonzero_spec(x: Spec, within: Shape | None) -> Spec:
    if within is not None:
        problem = f"A mask must have the shape of the axes that it picks from, {within}."
        if len(within) != x.ndim:
            raise ShapeError(problem)
        for size, expected in zip(x.shape, within, strict=True):
            rules.same_size(size, expected, problem)
    return Spec((Unknown.fresh(), x.ndim), dt.int64)


@op(infer=_nonzero_spec)
def nonzero(x: Array, /, *, within: tuple[int, ...] | None = None) -> Array:
    """The position of each element that is not 0, one a row. `within` is the shape x must have.

    >>> md.registry["nonzero"](md.tensor([0, 7, 0, 7])).tolist()
    [[1], [3]]
    """
    return np.argwhere(x).astype(np.int64, copy=False)


class Selection(NamedTuple):
    """A key in its two steps: `key` makes the view, and `indices` pick along `axes` of that."""

    key: Key
    indices: list[Tensor]
    axes: tuple[int, ...]


def _bound(value: Any) -> Size | None:
    if value is None or type(value) is int or isinstance(value, Unknown):
        return value
    if not hasattr(value, "__index__"):
        raise DTypeError(f"A slice's bounds must be integers, not {value!r}. Divide with //.")
    return operator.index(value)


def _key_part(part: Any) -> Any:
    """An integer, slice, None or Ellipsis, or else a tensor of indices or a mask."""
    if type(part) is int or part is None or part is ... or isinstance(part, Unknown):
        return part
    if isinstance(part, slice):
        return slice(_bound(part.start), _bound(part.stop), _bound(part.step))
    if not isinstance(part, Tensor):
        array = to_array(part)
        is_index = array.dtype == dt.uint8 or (not array.size and array.dtype != dt.bool_)
        part = wrap(array.astype(np.int64) if is_index else array)
    elif part.dtype == dt.uint8 and part.ndim:
        raise DTypeError(
            "A uint8 tensor could be a mask or indices. Call .bool() or .long() on it."
        )
    if (
        part.ndim == 0
        and part.dtype in dt.INTEGERS
        and not (engine.history_of(part) or part.is_symbolic)
    ):
        return part if state.tape else int(part)
    return part


def select(shape: Shape, key: Any) -> Selection:
    """Split whatever can stand between square brackets into a Selection."""
    if type(key) is int and shape:  # the commonest key of all
        return Selection((key,), [], ())
    parts = [_key_part(part) for part in (key if isinstance(key, tuple) else (key,))]
    masks = [isinstance(part, Tensor) and part.dtype == dt.bool_ for part in parts]
    used = 0  # how many of x's axes the key speaks of
    for part, is_mask in zip(parts, masks, strict=True):
        if part is not None and part is not ...:
            used += part.ndim if is_mask else 1
    if used > len(shape) or sum(part is ... for part in parts) > 1:
        raise BoundsError(
            f"Too many indices for a tensor of shape {shape}, with {len(shape)} axes."
        )
    view: list[Any] = []
    picks: dict[int, Tensor] = {}  # by axis of the view
    for part, is_mask in zip(parts, masks, strict=True):
        if part is ...:
            view += [EVERYTHING] * (len(shape) - used)
        elif not isinstance(part, Tensor):
            view.append(part)
        else:
            axis = sum(p is None or isinstance(p, slice) for p in view)  # an integer drops its axis
            columns = [part]
            if is_mask:
                first = sum(p is not None for p in view)  # the axis of x where the mask starts
                within = shape[first : first + part.ndim] or (1,)
                found = nonzero(part if part.ndim else part.reshape(1), within=within)
                columns = [found[:, column] for column in range(len(within))]
            picks |= dict(enumerate(columns, start=axis))
            view += [None] if is_mask and not part.ndim else [EVERYTHING] * len(columns)
    while view and view[-1] == EVERYTHING:
        view.pop()
    return Selection(tuple(view), list(picks.values()), tuple(picks))


def getitem(x: Tensor, key: Any) -> Tensor:
    """What `x[key]` does."""
    view, indices, axes = select(x.shape, key)
    if view or not indices:
        x = take_slice(x, key=view)
    return carry_rows(x, index(x, indices, axes=axes), axes) if indices else x


def require_fit(value: Shape, place: Shape) -> None:
    problem = f"A value of shape {value} does not fit in a place of shape {place}."
    if len(value) > len(place):
        raise ShapeError(problem)
    for size, room in zip(reversed(value), reversed(place), strict=False):
        if size != 1:
            rules.same_size(size, room, problem)


def put_spec(x: Spec, value: Spec, indices: list[Spec], key: Key, axes: tuple[int, ...]) -> Spec:
    place = slice_spec(x, key)
    require_fit(value.shape, (index_spec(place, indices, axes) if indices else place).shape)
    return x


def write_part(x: Array, value: Any, indices: list[Array], key: Key, axes: tuple[int, ...]) -> None:
    view = x[(*key, ...)]
    view[numpy_key(indices, axes, view.shape)] = value


def _take_out(whole: Array, *indices: Array, key: Key, axes: tuple[int, ...]) -> Array:
    view = whole[(*key, ...)]
    place = numpy_key(list(indices), axes, view.shape)
    part = np.array(view[place])
    view[place] = 0
    return part


@op(infer=put_spec, selectors=["indices"], take_out=_take_out, lod=lambda x_lod: x_lod)
def put(
    x: Array, value: Array, indices: list[Array], /, key: Key = (), axes: tuple[int, ...] = ()
) -> Array:
    """A copy of x with one part replaced by `value`.

    >>> md.registry["put"](md.zeros(3), 5.0, [], key=(1,))
    tensor([0., 5., 0.])
    """
    result = np.copy(x)
    write_part(result, value, indices, key, axes)
    return result


@put.gradient("x")
def _(grad: Tensor, indices: list[Tensor], key: Key, axes: tuple[int, ...]) -> Tensor:
    """What was overwritten had no effect on the result, so its gradient is 0."""
    return put(grad, 0, indices, key, axes)


@put.gradient("value")
def _(grad: Tensor, indices: list[Tensor], key: Key, axes: tuple[int, ...]) -> Tensor:
    """The value gets the gradient of the place that it was written to."""
    part = take_slice(grad, key)
    return index(part, indices, axes) if indices else part
