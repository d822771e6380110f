"""Names for a tensor's axes, and labels along them, for the pictures to show.

No op computes with them, and a tensor does not hold them. They are kept in a table beside the
tensors, and graph/axes.py works out from there what every other axis of a model is.
"""

import weakref
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple, TypeAlias, TypeVar

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Shape, Tensor

__all__ = ["label"]

T = TypeVar("T")
Labels: TypeAlias = tuple[str, ...]


class Axis(NamedTuple):
    """What one dimension of a tensor counts, and what each place along it is called."""

    name: str | None = None
    labels: Labels | None = None
    kind: str | None = None  # what the ops take it for, such as "class", whatever its name


class Labelling(NamedTuple):
    axes: tuple[Axis, ...]
    values: Labels | None = None  # for whole numbers, such as classes: what 0, 1, 2... stand for


_table: dict[int, tuple[weakref.ref[Any], Shape, Labelling]] = {}  # by id, since == is elementwise
# What is labelled during a recording must last until its Run has read the labels.
_held = weakref.WeakKeyDictionary[object, list[Any]]()


def label(x: T, /, *names: str | None, **labels: Iterable[Any]) -> T:
    """Name the axes of x, and label the places along some of them. Returns x itself.

        ids = md.label(ids, "batch", "time", time=["the", "cat", "sat"])
        y = md.label(y, "batch", values=["cat", "dog"])  # what y's 0 and 1 stand for

    Give one name for each axis, or None. The pictures follow them through the whole model. x may
    be minidl's tensor, PyTorch's, or a NumPy array.
    """
    if not hasattr(x, "shape") or type(x).__weakrefoffset__ == 0:
        raise ArgumentError(f"md.label takes a tensor or an array, not {type(x).__name__}.")
    shape = tuple(x.shape)
    _check_names(names, shape)
    listed = {name: _as_labels(name, given) for name, given in labels.items()}
    values = None if "values" in names else listed.pop("values", None)
    for name, along in listed.items():
        if name not in names:
            raise ArgumentError(f"There are labels for {name!r}, but the axes are {list(names)}.")
        if len(along) != (size := shape[names.index(name)]):
            raise ShapeError(f"The axis {name!r} has {size} places, but {len(along)} labels.")
    axes = [Axis(name, listed.get(name), name) if name else Axis() for name in names]
    remember(x, Labelling(tuple(axes), values))
    if recorder := engine.state.recorder:
        _held.setdefault(recorder, []).append(x)
    if isinstance(x, Tensor) and (node := engine.history_of(x)):  # a node outlives its tensor
        remember(node, Labelling(tuple(axes), values))
    return x


def _check_names(names: Sequence[Any], shape: Shape) -> None:
    for name in names:
        if not isinstance(name, str | None):
            raise ArgumentError(
                f"An axis is named by a string, not {name!r:.40}. Give the names one by one and "
                'the labels by keyword, as in md.label(x, "batch", "time", time=words).'
            )
        if name and names.count(name) > 1:
            raise ArgumentError(f"Two axes are named {name!r}. Give each a name of its own.")
    if len(names) != len(shape):
        raise ShapeError(
            f"A tensor of shape {shape} needs {len(shape)} names for its axes, not {len(names)}. "
            "Write None for an axis without one."
        )


def _as_labels(name: str, given: Any) -> Labels:
    if isinstance(given, Mapping | Set) or not isinstance(given, Iterable):
        raise ArgumentError(
            f"The labels for {name!r} must be a list in the order of the axis, not "
            f"{type(given).__name__}."
        )
    listed = given.tolist() if hasattr(given, "tolist") else given
    return tuple(str(x.item() if hasattr(x, "item") else x) for x in listed)


def remember(x: Any, labelling: Labelling) -> None:
    """Keep this for a tensor or a node, for as long as that lives."""
    key, forget = id(x), _table.pop
    _table[key] = weakref.ref(x, lambda _: forget(key, None)), tuple(x.shape), labelling


def labelling_of(x: Any) -> Labelling | None:
    """What was said of this very object, unless it has changed its shape since."""
    row = _table.get(id(x))
    return row[2] if row and row[1] == tuple(x.shape) else None


def carry_rows(source: Tensor, result: Tensor, axes: tuple[int, ...] = (0,)) -> Tensor:
    """`result` is a batch of rows picked from `source`, or from what that is a row of.

    Outside a recording no node says so. This is how a batch keeps its data set's class names.
    """
    if not _table or axes != (0,):
        return result
    for x in engine.views_up_from(source):
        if found := labelling_of(x):
            if x.ndim == result.ndim > 0 and x.shape[1:] == result.shape[1:]:
                if found.axes[0].labels:  # they were for other rows
                    rows = found.axes[0]._replace(labels=None)
                    found = Labelling((rows, *found.axes[1:]), found.values)
                remember(result, found)
            break
        origin = engine.origin_of(x)
        if not origin or origin.op.picture != "part" or len(origin.attrs["key"]) > 1:
            break
    return result
