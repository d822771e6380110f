"""The checks of lesson 17: a modern language model."""

from functools import partial
from typing import Any

from minidl import arange, concat, stack, tensor
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, expect_like, require, written
from minidl.engine import Tensor


def _mean_square(x: Tensor, axis: int = -1) -> Tensor:
    return (x * x).mean(axis, keepdim=True)


@exercise("rms-norm")
def _(rms_norm: Answer) -> None:
    """Every row has a size of 1, and a row of zeros does no harm."""
    tables = [
        [[3.0, 4], [1, -7]],
        [[0.001, 0.002, -0.002], [0, 0, 0]],
        [[[1.0, 2, 6], [4, 0, -3]], [[5, 5, 5], [-1, 2, 9]]],
    ]
    eps = 1e-6
    expect_like(
        rms_norm,
        lambda x: x / (_mean_square(x) + eps).sqrt(),
        inputs=map(tensor, tables),
        mistakes=[
            (lambda x: x / (_mean_square(x) + eps), "The root is missing."),
            (lambda x: x / _mean_square(x).sqrt(), "Without `eps`, a row of zeros gives 0 / 0."),
            (lambda x: x / (_mean_square(x).sqrt() + eps), "Add `eps` before you take the root."),
            (
                lambda x: x / (_mean_square(x, 1) + eps).sqrt(),
                "Axis 1 is the last only in a table. Count from the end, with -1.",
            ),
            (
                lambda x: x / ((x * x).mean(-1) + eps).sqrt(),
                "Each row's size must stand beside its row. Use `keepdims=True`.",
            ),
            (
                lambda x: x / ((x * x).mean() + eps).sqrt(),
                "That is the size of the whole tensor. Each row needs its own.",
            ),
            (
                lambda x: x / (_mean_square(x) * x.shape[-1] + eps).sqrt(),
                "You add up the squares. Take their mean.",
            ),
            (
                lambda x: (c := x - x.mean(-1, keepdims=True)) / (_mean_square(c) + eps).sqrt(),
                "That is layer norm. RMSNorm subtracts nothing.",
            ),
            (
                lambda x: (_mean_square(x) + eps).sqrt(),
                "That is each row's size. Now divide the row by it.",
            ),
        ],
    )


def _turned(x: Tensor, speeds: Tensor, first: int = 0, slip: str = "") -> Tensor:
    angles = arange(first, first + len(x))[:, None] * speeds
    cos, sin = angles.cos(), angles.sin()
    across, up = (x[:, ::2], x[:, 1::2]) if slip == "neighbours" else x.chunk(2, dim=1)
    new_across = across * cos - up * sin
    new_up = (new_across if slip == "overwritten" else across) * sin + up * cos
    if slip in ("neighbours", "woven"):
        return stack([new_across, new_up], 2).flatten(1)
    return concat([new_across, new_up], dim=0 if slip == "below" else 1)


@exercise("rotary")
def _(turn: Answer) -> None:
    """Row 0 stays as it is, and each later row is turned a little further."""
    halves = "The layout is all the `across` and then all the `up`, not one arrow after another."
    expect_like(
        turn,
        lambda x, speeds: _turned(x, speeds),
        inputs=[
            (tensor([[1.0, 0], [1, 2]]), tensor([0.5])),
            (tensor([[1.0, 2, 3, 4], [0, 1, -1, 2]]), tensor([1.0, 0.1])),
            (arange(18.0).reshape(3, 6), tensor([1.0, 0.3, 0.01])),
        ],
        mistakes=[
            (lambda x, speeds: _turned(x, -speeds), "You turn clockwise. Look at the signs."),
            (partial(_turned, first=1), "Rows count from 0, so the first is not turned at all."),
            (partial(_turned, slip="neighbours"), halves),
            (partial(_turned, slip="woven"), halves),
            (partial(_turned, slip="below"), "Join the two halves side by side, with `dim=1`."),
            (
                partial(_turned, slip="overwritten"),
                "The new `up` is made from the new `across`. It needs the old one.",
            ),
            (
                lambda x, speeds: concat([_turned(row[None], speeds, first=1) for row in x]),
                "Every row is turned by the same angle. Multiply the speeds by the row's number.",
            ),
        ],
    )


def _attended(query: Tensor, keys: Tensor, values: Tensor, power: float, axis: int) -> Tensor:
    scores: Tensor = query @ keys.T / query.shape[1] ** power
    return scores.softmax(axis) @ values


def _one_more_place(*, power: float = 0.5, axis: int = 1, slip: str = "") -> Answer:
    def answer(query: Tensor, key: Tensor, value: Tensor, keys: Tensor, values: Tensor) -> Any:
        order = -1 if slip == "new first" else 1
        longer = concat([keys, key][::order]), concat([values, value][::order])
        seen = {"past only": (keys, values), "masked": (keys[:1], values[:1])}.get(slip, longer)
        gathered = _attended(query, *seen, power, axis)
        if slip == "alone":
            return gathered
        return gathered, *((keys, values) if slip == "forgets" else longer)

    return answer


@exercise("kv-cache")
def _(one_more_place: Answer) -> None:
    """That is the last row of causal attention, without the work of all the other rows."""
    short = [[[1.0, 2]], [[1.0, 0]], [[10.0, 0]], [[0.0, 1]], [[0.0, 10]]]
    long = [[[1.0, 0, 2]], [[0.0, 1, 1]], [[1.0, 2, 3]], [[1.0, 0, 0], [2, 1, -1]]]
    long.append([[5.0, 0, 1], [0, -4, 2]])
    expect_like(
        one_more_place,
        _one_more_place(),
        inputs=[tuple(map(tensor, case)) for case in (short, long)],
        returns=["gathered", "keys", "values"],
        mistakes=[
            (_one_more_place(power=0), "Divide the scores by the square root of the width."),
            (_one_more_place(power=1), "Divide by the square root of the width, not the width."),
            (_one_more_place(axis=0), "The scores are one row. Take the softmax along it."),
            (
                _one_more_place(slip="past only"),
                "A place may see itself. Add its key and value before you attend.",
            ),
            (
                _one_more_place(slip="masked"),
                "Only place 0 is seen: a causal mask takes your one query to be the first place. "
                "It is the last, and may see everything.",
            ),
            (
                _one_more_place(slip="forgets"),
                "What it gathers is right. Return the keys and values with the new rows added.",
            ),
            (_one_more_place(slip="new first"), "Put the new rows last, in the order of the text."),
            (
                _one_more_place(slip="alone"),
                "That is right so far. Return the keys and values too.",
            ),
        ],
    )


def _without_edits(merged: Answer, frozen: Tensor, down: Tensor, up: Tensor) -> Any:
    before = frozen.tolist()
    result = written(merged(frozen, down, up))
    require(frozen.tolist() == before, "Your code changed `frozen`. Return a new tensor.")
    return result


@exercise("merge-lora")
def _(merged: Answer) -> None:
    """One matrix now does the work of three, and the model is as fast as before."""
    square = [[[1.0, 0], [0, 1]], [[1.0, 2]], [[3.0], [-1]]]
    oblong = [[[1.0, 2, 3], [4, 5, 6]], [[1.0, 0, 2], [0, -1, 1]], [[2.0, 1], [0, 3]]]
    turned = "That is transposed. A Linear's weight is (outputs, inputs)."
    expect_like(
        merged,
        lambda frozen, down, up: frozen + up @ down,
        inputs=[tuple(map(tensor, case)) for case in (square, oblong)],
        mistakes=[
            (lambda _, down, up: up @ down, "That is the correction alone. Add the frozen weight."),
            (
                lambda frozen, down, up: frozen + down @ up,
                "`down` is (rank, inputs) and `up` is (outputs, rank). In which order does their "
                "product have the shape of `frozen`?",
            ),
            (lambda frozen, down, up: frozen + down.T @ up.T, f"Look at the correction. {turned}"),
            (lambda frozen, down, up: (frozen + up @ down).T, turned),
            (lambda frozen, down, up: frozen + up * down, "Use the matrix product, `@`."),
        ],
        by=_without_edits,
    )
