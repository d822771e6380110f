"""The checks of lesson 4: the chain rule. `Value` is the lesson's class of scalars."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from minidl.course.differences import Words, labelled, shown
from minidl.course.exercises import exercise
from minidl.course.hints import Answer, Failed, expect, expect_like, require, written


@exercise("diamond-by-hand")
def _(by_hand: Answer) -> None:
    """You multiplied along each road, and added where the roads met."""

    def gradients(x: float, roads: tuple[int, int] = (1, 1), inputs: int = 2) -> Any:
        of_h = roads[0] * (x * x + 5) + roads[1] * x * x
        return x * x, of_h, of_h * x * inputs

    two_roads = "`h` has two roads to `y`: a direct one, and one through `a`. Add their shares."
    expect_like(
        by_hand,
        gradients,
        by=lambda answer, x: np.asarray(answer(x)).tolist(),  # three numbers, in any container
        inputs=[3.0, -2.0, 0.5],
        returns=("the gradient of a", "the gradient of h", "the gradient of x"),
        mistakes=[
            *(
                (partial(gradients, roads=r, inputs=n), two_roads)
                for r in [(1, 0), (0, 1)]
                for n in (1, 2)
            ),
            (partial(gradients, inputs=1), "`x * x` has two inputs, and both are `x`."),
            (lambda x: gradients(x)[::-1], "The numbers are right. Their order is `a`, `h`, `x`."),
        ],
    )


@exercise("local-slopes")
def _(Value: Any, divide: Answer, exp: Answer) -> None:
    """Your local slopes agree with nudging."""

    def quotient(for_p: Answer, for_q: Answer) -> Answer:
        def op(p: Any, q: Any) -> Any:
            a, b = p.number, q.number
            return Value(a / b, [(p, for_p(a, b)), (q, for_q(a, b))])

        return op

    def power(slope: Answer) -> Answer:
        return lambda p: Value(math.exp(p.number), [(p, slope(p.number))])

    expect_like(
        divide,
        quotient(lambda p, q: 1 / q, lambda p, q: -p / q**2),
        by=lambda op, p, q: _slopes(Value, "divide(p, q)", op, p, q),
        inputs=[(6.0, 3.0), (-1.0, 4.0), (0.0, -0.5)],
        mistakes=[
            (
                quotient(lambda p, q: 1 / q, lambda p, q: -1 / q**2),
                "-1/q² is the slope of 1/q. But p / q is 1/q times `p`, and so is its slope.",
            ),
            (
                quotient(lambda p, q: 1 / q, lambda p, q: p / q**2),
                "The slope for `q` has the wrong sign: as q grows, 1/q falls.",
            ),
            (
                quotient(lambda p, q: q, lambda p, q: p),
                "Those are the slopes of p * q. Think of p / q as p times 1/q.",
            ),
            (
                quotient(lambda p, q: 1 / q, lambda p, q: p),
                "`p` is the slope for 1/q. Multiply it by the slope of 1/q for `q`.",
            ),
        ],
    )
    expect_like(
        exp,
        power(math.exp),
        by=lambda op, p: _slopes(Value, "exp(p)", op, p),
        inputs=[2.0, 0.0, -1.5],
        mistakes=[
            (power(slope), "The slope of eˣ is its own result, eˣ.")
            for slope in (lambda x: x, lambda x: 1.0, lambda x: x * math.exp(x - 1))
        ],
    )


def _slopes(Value: Any, call: str, op: Answer, *numbers: float) -> dict[str, Any]:
    """The slope along all roads to each input, since an op may be built from smaller ones."""
    inputs = [Value(number) for number in numbers]
    result = written(op(*inputs))
    require(isinstance(result, Value), f"`{call}` gave {shown(result)}, which is not a Value.")
    slopes: dict[Any, float] = {}
    roads = [(result, 1.0)]
    while roads:
        value, product = roads.pop()
        slopes[value] = slopes.get(value, 0.0) + product
        for pair in value.parents:
            is_pair = isinstance(pair, tuple | list) and len(pair) == 2
            require(
                is_pair and isinstance(pair[0], Value) and isinstance(pair[1], Real),
                f"`{call}` has the parents {shown(value.parents)}. They should be a list of pairs: "
                "the parent itself (not its number), and then its slope as a plain number.",
            )
            roads.append((pair[0], product * pair[1]))
    missing = Words("none: it is not among the parents")
    return {f"the number of `{call}`": result.number} | {
        f"the slope of `{call}` for {letter}": slopes.get(x, missing)
        for letter, x in zip("pq", inputs, strict=False)
    }


def _level_by_level(result: Any) -> list[Any]:
    found, seen = [result], {result}
    for value in found:
        new = [parent for parent in dict(value.parents) if parent not in seen]
        seen.update(new)
        found += new
    return found


def _newest_first(result: Any) -> list[Any]:
    return sorted(_level_by_level(result), key=lambda value: -value.order)


def _backward(result: Any, order: Answer = _newest_first, seed: int = 1, kept: int = 1) -> None:
    result.grad = seed
    for value in order(result):
        for parent, slope in value.parents:
            parent.grad = kept * parent.grad + value.grad * slope


def _hasty_backward(value: Any, is_result: bool = True) -> None:
    value.grad += is_result
    for parent, slope in value.parents:
        parent.grad += value.grad * slope
        _hasty_backward(parent, False)


@exercise("scalar-backward", seconds=3)
def _(Value: Any, backward: Answer) -> None:
    """You have written an autodiff. Every deep-learning framework has this walk at its heart."""

    def gradients(walk: Answer, result: Answer, x: float, w: float) -> dict[str, float]:
        inputs = Value(x), Value(w)
        end = result(*inputs)
        written(walk(end))
        return {"result.grad": end.grad, "x.grad": inputs[0].grad, "w.grad": inputs[1].grad}

    programs: dict[str, Answer] = {
        "x * w": lambda x, w: x * w,
        "(x * w + 1) * 5": lambda x, w: (x * w + 1) * 5,
        "x * x + w": lambda x, w: x * x + w,
        "(h + 1) * (h * 2), where h = x * w": lambda x, w: ((h := x * w) + 1) * (h * 2),
        # Roads of unequal length, either way round, catch a walk that goes level by level.
        "h * ((h + 1) * 2), where h = x * w": lambda x, w: (h := x * w) * ((h + 1) * 2),
        "(h + 1) * 2 * h, where h = x * w": lambda x, w: ((h := x * w) + 1) * 2 * h,
    }
    too_soon = "A Value must have all its shares before it passes any on. Go from newest to oldest."
    expect_like(
        backward,
        _backward,
        by=gradients,
        inputs=[(labelled(text, program), 2.0, -3.0) for text, program in programs.items()],
        mistakes=[
            (partial(_backward, seed=0), "Begin by giving the result its own gradient, 1."),
            (
                partial(_backward, kept=0),
                "A Value that is read twice adds up its shares: use `+=`.",
            ),
            (
                partial(_backward, order=lambda result: [result]),
                "Only the result's own parents get a share. Visit every Value, newest first.",
            ),
            (partial(_backward, order=_level_by_level), too_soon),
            (_hasty_backward, too_soon),
        ],
    )
    _check_many_diamonds(Value, backward)

    def chain(walk: Answer, ops_in_a_chain: int) -> dict[str, float]:
        start = end = Value(1.0)
        for _ in range(ops_in_a_chain):
            end = Value(end.number, [(end, 1.0)])
        try:
            walk(end)
        except RecursionError:
            raise Failed("That is too deep for recursion. Keep a list of what is left.") from None
        return {"the first Value's gradient": start.grad}

    slow = (
        "It is right on small graphs, and too slow on a long one. Searching a list again and "
        "again is slow, as lesson 2's sort does. Here `sorted` can go by each Value's `.order`."
    )
    expect_like(backward, _backward, [3000], by=chain, slow=slow)


def _check_many_diamonds(Value: Any, backward: Answer) -> None:
    """Count looks at `.parents` rather than seconds, and stop a walk that takes every road."""
    looks = 0

    class Watched(list[Any]):
        def __iter__(self) -> Iterator[Any]:
            nonlocal looks
            looks += 1
            require(
                looks < 20_000,
                "Your gradients are right, but 18 diamonds in a row took over 20,000 visits, as a "
                "walk of every road does. Remember which Values you have seen.",
            )
            return super().__iter__()

    start = end = Value(1.0)
    for _ in range(18):
        sides = [Value(end.number, Watched([(end, 1.0)])) for _ in range(2)]
        end = Value(2 * end.number, Watched((side, 1.0) for side in sides))
    backward(end)
    expect(start.grad, 2.0**18, "The gradient is wrong after 18 diamonds that each double it.")
