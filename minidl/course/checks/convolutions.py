"""The checks of lesson 10, on convolutions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minidl.course.exercises import exercise, expect, require
from minidl.engine import Tensor
from minidl.ops.creation import tensor
from minidl.ops.layers.window import Window, windows


@exercise("conv-places")
def _(places: Callable[..., Any]) -> None:
    """With a padding of 1, a filter of 3 keeps the size, which is why the pair is common."""
    for pixels, size, stride, padding, hint in [
        (28, 3, 1, 0, "Count the first place too, and then each move."),
        (5, 5, 1, 0, "A filter as large as the image fits once."),
        (28, 3, 1, 1, "The padding is added on both sides."),
        (9, 3, 2, 0, "The stride divides the moves, but the first place needs no move."),
        (10, 3, 2, 0, "Part of a stride does not count. Round down, with //."),
        (11, 4, 3, 2, "Add the padding before you divide by the stride."),
        (32, 5, 4, 3, "Add the padding before you divide by the stride."),
    ]:
        (wanted,) = Window((size,), (stride,), (padding,), (1,)).counts((pixels,))
        call = f"places({pixels=}, {size=}, {stride=}, {padding=})"
        expect(places(pixels, size, stride, padding), wanted, f"{call}: {hint}")


@exercise("conv-columns")
def _(to_columns: Callable[..., Any]) -> None:
    """Any filters, laid out as rows, now convolve the image in one product with your columns."""
    for shape, size, hint in [
        ((1, 4, 4), 2, "Each column is one patch. Go across first, and then down."),
        ((1, 3, 6), 3, "The height and the width may differ."),
        ((3, 5, 4), 2, "A patch has all the channels: the whole of the first, then the second."),
        ((2, 2, 3), 1, "With a size of 1, each pixel is a patch."),
    ]:
        image = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        window = Window((size, size), (1, 1), (0, 0))
        seen = windows(tensor(image[None]), window.counts(shape[1:]), window.kernel)
        wanted = seen.numpy().reshape(shape[0] * size * size, -1)
        got = to_columns(image, size)
        if np.shape(got) == wanted.T.shape:
            hint = "Your patches may be rows. Each must be a column."
        expect(got, wanted, f"For an image of {shape} and a size of {size}: {hint}")


@exercise("conv-cover")
def _(fall: Callable[..., Any]) -> None:
    """A large fall means that the model relied on that square. A negative one spoke against."""
    rng = np.random.default_rng(0)
    for channels, label, row, column, size in [(1, 0, 0, 0, 2), (1, 2, 1, 4, 3), (3, 1, 3, 0, 2)]:
        pixels = rng.random((channels, 6, 8), np.float32)
        weights = rng.standard_normal((3, *pixels.shape), np.float32)
        # In a linear model, the fall is just what the covered pixels added to the score.
        wanted = (weights[label] * pixels)[:, row:, column:][:, :size, :size].sum()
        image = tensor(pixels)
        got = fall(_linear_model(tensor(weights)), image, label, row, column, size)
        require(np.array_equal(image, pixels), "You changed the caller's image. Use a .clone().")
        hint = "Blank `size` rows from `row` and `size` columns from `column`, in every channel."
        if isinstance(got, Tensor | float) and np.allclose(got, -wanted):
            hint = "The sign is wrong: take the covered score away from the whole image's."
        elif np.ndim(got):
            hint = "Give one number: the scores are (1, classes), so pick [0, label]."
        expect(got, wanted, hint, tolerance=1e-4)


def _linear_model(weights: Tensor) -> Callable[[Tensor], Any]:
    def model(images: Tensor) -> Any:
        require(images.ndim == 4, "The model takes a batch. Make a batch of one with image[None].")
        return images.flatten(1) @ weights.flatten(1).T

    return model
