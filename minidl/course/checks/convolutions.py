"""The checks of lesson 10, on convolutions."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from minidl.course.differences import labelled
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like, expect_untouched, require
from minidl.engine import Array, Tensor
from minidl.ops.creation import tensor


@exercise("conv-places")
def _(places: Answer) -> None:
    """With a padding of 1, a filter of 3 keeps the size, which is why the pair is common."""
    expect_like(
        places,
        lambda pixels, size, stride, padding: (pixels + 2 * padding - size) // stride + 1,
        inputs=[
            (5, 3, 1, 0),
            (5, 5, 1, 0),
            (5, 3, 1, 1),
            (9, 3, 2, 0),
            (10, 3, 2, 0),
            (11, 4, 3, 2),
            (32, 5, 4, 3),
        ],
        mistakes=[
            (lambda n, k, s, p: (n + 2 * p - k) / s + 1, "Only whole strides count. Use `//`."),
            (lambda n, k, s, p: (n + p - k) // s + 1, "The padding is added on each side."),
            (lambda n, k, s, p: (n - k) // s + 1, "The padding is not counted."),
            (lambda n, k, s, p: n + 2 * p - k + 1, "The stride is not counted."),
            (lambda n, k, s, p: (n + 2 * p - k) // s, "Those are the moves. Add the first place."),
            (
                lambda n, k, s, p: (n + 2 * p - k + 1) // s,
                "The first place needs no move, so count it after you divide by the stride.",
            ),
        ],
    )


def _patches(image: Array, size: int, *, fewer: int = 0, down_first: bool = False) -> Array:
    """A row for each patch."""
    places = itertools.product(*(range(n - size + 1 - fewer) for n in image.shape[1:]))
    in_order = sorted(places, key=lambda place: place[::-1] if down_first else place)
    return np.array([image[:, r : r + size, c : c + size].ravel() for r, c in in_order])


@exercise("conv-columns")
def _(to_columns: Answer) -> None:
    """Any filters, laid out as rows, now convolve the image in one product with your columns."""
    cases = [((1, 3, 3), 2), ((1, 4, 6), 3), ((3, 5, 4), 2), ((2, 2, 3), 1)]
    expect_like(
        to_columns,
        lambda image, size: _patches(image, size).T,
        inputs=[(np.arange(np.prod(s), dtype=np.float32).reshape(s), size) for s, size in cases],
        mistakes=[
            (_patches, "Your patches are rows. Each must be a column."),
            (
                lambda image, size: _patches(image, size).reshape(len(image) * size**2, -1),
                "`reshape` keeps the numbers in their order, so it cannot turn rows into columns.",
            ),
            (
                lambda image, size: _patches(image, size, down_first=True).T,
                "The patches go across first, and then down.",
            ),
            (
                lambda image, size: _patches(image, size, fewer=1).T,
                "The last place on each axis is missing: `range` stops one short.",
            ),
            (lambda image, size: _patches(image[:1], size).T, "A patch has all the channels."),
        ],
    )


def _weighted_sums(images: Tensor) -> Any:
    require(images.ndim == 4, "The model takes a batch. Make a batch of one with `image[None]`.")
    return images.flatten(1).sum(1)[:, None] * tensor([1.0, 10.0, -2.0])


def _fall(
    model: Answer,
    image: Tensor,
    label: Any,
    row: int,
    column: int,
    size: int,
    *,
    before: Any = (slice(None),),
) -> Any:
    covered = image.clone()
    covered[*before, row : row + size, column : column + size] = 0
    return (model(image[None]) - model(covered[None]))[0, label]


@exercise("conv-cover")
def _(fall: Answer) -> None:
    """A large fall means that the model relied on that square. A negative one spoke against."""
    model = labelled("the sum of the pixels, times [1, 10, -2]", _weighted_sums)
    rng = np.random.default_rng(0)
    small, *large = (
        tensor(rng.integers(1, 10, shape)).float() for shape in [(1, 3, 4), (1, 6, 8), (3, 6, 8)]
    )
    hint = "You changed the caller's image. Cover a `.clone()` of it."
    expect_untouched(lambda image: fall(model, image, 0, 0, 1, 2), small, hint)
    expect_like(
        fall,
        _fall,
        inputs=[
            (model, small, 0, 0, 1, 2),
            (model, large[0], 2, 1, 4, 3),
            (model, large[1], 1, 3, 0, 2),
        ],
        mistakes=[
            (lambda *case: -_fall(*case), "Subtract the other way round: whole minus covered."),
            (partial(_fall, before=()), "An image's first axis is its channels, not its rows."),
            (partial(_fall, before=(0,)), "Blank the square in every channel, not just the first."),
            (
                lambda f, image, label, row, column, size: _fall(
                    f, image, label, column, row, size
                ),
                "The row and the column have changed places.",
            ),
            (
                lambda f, image, label, *square: _fall(f, image, slice(None), *square),
                "That is the fall of every score. Pick the one for `label`.",
            ),
            (
                lambda *case: _fall(*case)[None],
                "The number is right, but it is still in a batch of one. Pick `[0, label]`.",
            ),
        ],
    )
