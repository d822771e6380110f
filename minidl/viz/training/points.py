"""The playground's data: labelled points in the plane, some to train on and some held out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.engine import Array, Tensor, array_of
from minidl.graph.text import number

COUNT, MOST_CLASSES = 300, 10
Rng = np.random.Generator


def _polar(radius: Any, angle: Array) -> Array:
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def _moons(rng: Rng) -> tuple[Array, Array]:
    labels = np.arange(COUNT) % 2
    arc = _polar(1.3, rng.uniform(0, np.pi, COUNT)) - [0.65, 0.3]
    return arc * (1 - 2 * labels[:, None]) + rng.normal(0, 0.17, arc.shape), labels


def _circles(rng: Rng) -> tuple[Array, Array]:
    labels = np.arange(COUNT) % 2
    radius = 0.7 + 1.1 * labels + rng.normal(0, 0.2, COUNT)
    return _polar(radius, rng.uniform(0, 2 * np.pi, COUNT)), labels


def _xor(rng: Rng) -> tuple[Array, Array]:
    points = rng.uniform(0.1, 2, (COUNT, 2)) * rng.choice([-1, 1], (COUNT, 2))
    return points, (points.prod(axis=1) < 0).astype(np.int64)


def _spirals(rng: Rng) -> tuple[Array, Array]:
    labels, along = np.arange(COUNT) % 2, np.sqrt(rng.uniform(0.01, 1, COUNT))
    points = _polar(2.2 * along, np.pi * (3 * along + labels))
    return points + rng.normal(0, 0.06, points.shape), labels


def _blobs(rng: Rng) -> tuple[Array, Array]:
    labels = np.arange(COUNT) % 3
    return _polar(1.2, 2 * np.pi * labels / 3) + rng.normal(0, 0.5, (COUNT, 2)), labels


DATA_SETS: dict[str, Callable[[Rng], tuple[Array, Array]]] = {
    "moons": _moons,
    "circles": _circles,
    "xor": _xor,
    "spirals": _spirals,
    "blobs": _blobs,
}


class Points(NamedTuple):
    x: Array  # (n, 2)
    y: Array  # the number of each point's class


class Data(NamedTuple):
    train: Points  # both parts are shuffled, so the first few points are a fair sample
    held_out: Points
    classes: list[str]


def split(data: Any, seed: int) -> Data:
    """Hold out a quarter of each class, of a named data set or of a pair (points, labels)."""
    rng = np.random.default_rng(seed)
    x, labels = DATA_SETS[data](rng) if isinstance(data, str) else _checked(data)
    classes, y = np.unique(labels, return_inverse=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise ArgumentError(
            f"The playground sorts points into 2 to {MOST_CLASSES} classes, but these labels take "
            f"{len(classes)} different value{'s' * (len(classes) != 1)}."
        )
    order = rng.permutation(len(y))
    x, y, is_held = x[order], y[order], np.zeros(len(y), bool)
    for k in range(len(classes)):
        is_held[np.flatnonzero(y == k)[1::4]] = True  # a class's only point is trained on
    if not is_held.any():
        raise ArgumentError("Some class needs at least 2 points, so that one can be held out.")
    names = [f"{c:g}" if isinstance(c, float) else str(c) for c in classes.tolist()]
    return Data(Points(x[~is_held], y[~is_held]), Points(x[is_held], y[is_held]), names)


def scale_note(x: Array) -> list[str]:
    """A warning, if the points are far from the sizes that a network's first weights expect."""
    mean, spread = x.mean(axis=0), x.std(axis=0)
    is_off = (np.abs(mean) > 5) | (spread > 5) | ((spread > 0) & (spread < 0.1))
    if not is_off.any():
        return []
    column = int(is_off.argmax())
    low, high = number(x[:, column].min(), 4), number(x[:, column].max(), 4)
    return [
        f"These points are not scaled: column {column} runs from {low} to {high}. A network learns "
        "best from numbers around 0 with a spread of about 1. "
        "Pass (points - points.mean(0)) / points.std(0)."
    ]


def _checked(data: Any) -> tuple[Array, Array]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ArgumentError(f"data is a pair (points, labels), or one of {list(DATA_SETS)}.")
    for part in data:
        refuse_pytorch(part)
    x, labels = (array_of(part) if isinstance(part, Tensor) else np.asarray(part) for part in data)
    if x.ndim != 2 or x.shape[1] != 2:
        raise ShapeError(f"Points in the plane have shape (n, 2), but these have {x.shape}.")
    if x.dtype.kind not in "buif":
        raise DTypeError(f"The points must be real numbers, not {x.dtype}.")
    if labels.shape not in ((len(x),), (len(x), 1)):
        raise ShapeError(
            f"{len(x)} points need {len(x)} labels, one each, but the labels have shape "
            f"{labels.shape}. Turn one-hot rows into labels with .argmax(1)."
        )
    if not np.isfinite(x).all():
        raise ArgumentError(f"Point {np.isfinite(x).all(axis=1).argmin()} holds NaN or infinity.")
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise ArgumentError(f"Label {np.isnan(labels).argmax()} is NaN.")
    return x.astype(np.float64), (labels.astype(str) if labels.dtype == object else labels).ravel()
