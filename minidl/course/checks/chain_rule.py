"""The checks of lesson 4: the chain rule. `Value` is the lesson's class of scalars."""

import math
import operator
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from minidl.autograd.differences import measure_slopes
from minidl.course.exercises import exercise, expect, require
from minidl.course.hints import Blank


def _nudged(function: Callable[..., float], numbers: tuple[float, ...], which: int) -> float:
    """The slope for one argument, by central differences."""
    start = function(*numbers)
    slopes = measure_slopes(
        lambda x: function(*x.tolist()) - start, np.array(numbers, float), (which,)
    )
    return float(slopes.central)


@exercise("diamond-by-hand")
def _(by_hand: Callable[..., Any]) -> None:
    """You multiplied along each road, and added where the roads met."""
    hints = [
        "The gradient of a: in y = a * h, the slope for one factor is the other factor.",
        "The gradient of h: it reaches y directly, and also through a. Add the two shares.",
        "The gradient of x: it is both inputs of x * x, so h hands it two shares.",
    ]
    for x, wanted in [
        (3.0, (9.0, 23.0, 138.0)),
        (-2.0, (4.0, 13.0, -52.0)),
        (0.5, (0.25, 5.5, 5.5)),
    ]:
        got = by_hand(x)
        if not isinstance(got, tuple | list) or len(got) != 3:
            expect(got, "three numbers", "Return the gradients of a, h and x.")
        for theirs, ours, hint in zip(got, wanted, hints, strict=True):
            expect(theirs, ours, f"At x = {x:g}. {hint}")


@exercise("local-slopes")
def _(Value: Any, divide: Callable[..., Any], exp: Callable[..., Any]) -> None:
    """Your local slopes agree with nudging."""
    quotient = ["p / q is p times 1/q.", "As q grows, 1/q falls: its slope is -1/q²."]
    for pair in [(6.0, 3.0), (-1.0, 4.0), (0.0, -0.5)]:
        _check_op(Value, "divide", divide, operator.truediv, pair, quotient)
    for number in [2.0, 0.0, -1.5]:
        _check_op(Value, "exp", exp, math.exp, (number,), ["The slope of eˣ is eˣ itself."])


def _check_op(
    Value: Any,
    name: str,
    theirs: Callable[..., Any],
    plain: Callable[..., float],
    numbers: tuple[float, ...],
    hints: list[str],
) -> None:
    inputs = [Value(number) for number in numbers]
    result, call = theirs(*inputs), f"{name}({', '.join(map(repr, inputs))})"
    if not isinstance(result, Value):
        expect(result, "a Value", f"{call} should return Value(number, parents).")
    expect(result.number, plain(*numbers), f"{call} has the wrong .number.")
    slopes = _slopes(Value, result, call)
    for which, (x, letter, hint) in enumerate(zip(inputs, "pq", hints, strict=False)):
        require(x in slopes, f"{call} does not list {letter} among its parents.")
        expect(slopes[x], _nudged(plain, numbers, which), f"{call}, the slope for {letter}: {hint}")


def _slopes(Value: Any, result: Any, call: str) -> dict[Any, float]:
    """The slope along all roads to each ancestor, since an op may be built from smaller ones."""
    slopes: dict[Any, float] = {}
    roads = [(result, 1.0)]
    while roads:
        value, product = roads.pop()
        slopes[value] = slopes.get(value, 0.0) + product
        for pair in value.parents:
            is_pair = isinstance(pair, tuple | list) and len(pair) == 2
            require(
                is_pair and isinstance(pair[0], Value) and isinstance(pair[1], Real),
                f"{call}: parents is a list of pairs, each (a Value, a plain number), "
                f"but yours is {value.parents}.",
            )
            roads.append((pair[0], product * pair[1]))
    return slopes


@exercise("scalar-backward")
def _(Value: Any, backward: Callable[..., Any]) -> None:
    """You have written an autodiff. Every deep-learning framework has this walk at its heart."""
    too_soon = "A Value must have all its shares before it passes any on. Go from newest to oldest."
    cases: list[tuple[str, Callable[..., Any], str]] = [
        ("x * w", lambda x, w: x * w, "Each parent gets the Value's gradient times a slope."),
        ("(x * w + 1) * 5", lambda x, w: (x * w + 1) * 5, "Carry on, all the way to the inputs."),
        ("x * x + w", lambda x, w: x * x + w, "A Value that is read twice adds up its shares."),
        ("h = x * w; (h + 1) * (h * 2)", lambda x, w: ((h := x * w) + 1) * (h * 2), too_soon),
        # Roads of unequal length, either way round, catch a walk that goes level by level.
        ("h = x * w; h * ((h + 1) * 2)", lambda x, w: (h := x * w) * ((h + 1) * 2), too_soon),
        ("h = x * w; (h + 1) * 2 * h", lambda x, w: ((h := x * w) + 1) * 2 * h, too_soon),
    ]
    numbers = (2.0, -3.0)
    for text, function, hint in cases:
        inputs = [Value(number) for number in numbers]
        result = function(*inputs)
        if backward(result) is ...:
            raise Blank
        expect(result.grad, 1.0, "Begin by giving the result its own gradient.")
        for which, name in enumerate("xw"):
            said = f"For `{text}` at x = 2 and w = -3, {name}.grad is wrong. {hint}"
            expect(inputs[which].grad, _nudged(function, numbers, which), said)
    _check_many_diamonds(Value, backward)

    start = end = Value(1.0)
    for _ in range(3000):
        end = Value(end.number, [(end, 1.0)])
    try:
        backward(end)
    except RecursionError:
        require(False, "Right so far, but 3,000 ops are too deep to recurse. Keep a list to visit.")
    expect(start.grad, 1.0, "The gradient did not reach the start of a chain of 3,000 ops.")


def _check_many_diamonds(Value: Any, backward: Callable[..., Any]) -> None:
    """Count looks at `.parents` rather than seconds, and stop a walk that takes every road."""
    looks = 0

    class Watched(list[Any]):
        def __iter__(self) -> Iterator[Any]:
            nonlocal looks
            looks += 1
            require(
                looks < 20_000,
                "Your gradients are right, but 18 diamonds in a row took over 20,000 visits. "
                "Are you following every road? Remember which Values you have seen.",
            )
            return super().__iter__()

    start = end = Value(1.0)
    for _ in range(18):
        sides = [Value(end.number, Watched([(end, 1.0)])) for _ in range(2)]
        end = Value(2 * end.number, Watched((side, 1.0) for side in sides))
    backward(end)
    expect(start.grad, 2.0**18, "The gradient is wrong after 18 diamonds that each double it.")
