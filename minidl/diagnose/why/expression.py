"""A calculation on plain numbers, which can be written out to any number of digits.

It is written to as few digits as still give its result, so that a reader who checks a cancelling
sum with a calculator finds it true. Each number remembers the cell that it came from.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minidl.diagnose.indexing import Index
from minidl.engine import Handoff, Node
from minidl.graph.text import number

# How tightly they bind, on the scale of `infix`. A phrase needs brackets wherever it stands.
PHRASE, COMPARISON, SUM, PRODUCT, NEGATION, POWER, GRADIENT, ATOM = range(8)
SUPERSCRIPTS = {2: "²", 3: "³"}
ON_PAPER = {"*": "×", "/": "÷", "-": "−", "<=": "≤", ">=": "≥", "!=": "≠"}
ARITHMETIC: dict[str, tuple[Callable[..., Any], int]] = {
    "+": (np.add, SUM),
    "-": (np.subtract, SUM),
    "*": (np.multiply, PRODUCT),
    "/": (np.divide, PRODUCT),
    "^": (np.power, POWER),
}
_USUAL_DIGITS, _EXACT_DIGITS, _MOST_DIGITS = 3, 4, 12


class Place(NamedTuple):
    """A cell of a node's value or gradient. With `use`, of the share that this handoff brought."""

    node: Node
    cell: Index
    grad: bool = False
    use: Handoff | None = None


class Piece(NamedTuple):
    """Some of the text of a calculation, and the cell that it stands for, if any."""

    text: str
    place: Place | None = None


def signed(value: Any, digits: int = _USUAL_DIGITS) -> str:
    """With a true minus sign."""
    text = number(value, digits)
    return "−" + text[1:] if text[0] == "-" else text


def told_apart(a: Any, b: Any, fewest: int = _USUAL_DIGITS) -> tuple[str, str]:
    """Two numbers, with as many digits as it takes to see that they differ."""
    digits = next((n for n in range(fewest, 9) if signed(a, n) != signed(b, n)), fewest)
    return signed(a, digits), signed(b, digits)


class Number(NamedTuple):
    value: Any
    place: Place | None = None

    @property
    def binding(self) -> int:
        text = number(self.value)
        return COMPARISON if text[-1] == "j" else SUM if text[0] == "-" else ATOM

    def at(self, digits: int) -> Any:
        """The value that a reader takes it for."""
        value = np.asarray(self.value).item()
        if isinstance(value, complex):
            return np.complex128(*(float(number(x, digits)) for x in (value.real, value.imag)))
        return np.asarray(value if isinstance(value, int) else float(number(value, digits)))[()]

    def pieces(self, digits: int) -> Iterator[Piece]:
        yield Piece(signed(self.value, digits), self.place)

    def numbers(self) -> Iterator["Number"]:
        yield self


class Calculation(NamedTuple):
    """Words and operands in the order in which they are read, and what to do with the operands."""

    parts: Sequence["str | Expression"]
    compute: Callable[..., Any]
    binding: int = ATOM

    def at(self, digits: int) -> Any:
        return self.compute(*(x.at(digits) for x in self.parts if not isinstance(x, str)))

    def pieces(self, digits: int) -> Iterator[Piece]:
        for part in self.parts:
            yield from [Piece(part)] if isinstance(part, str) else part.pieces(digits)

    def numbers(self) -> Iterator[Number]:
        return (n for x in self.parts if not isinstance(x, str) for n in x.numbers())


Expression: TypeAlias = Number | Calculation


def worded(before: str, x: Expression, after: str = "") -> Calculation:
    return Calculation([before, x, after], lambda value: value)


def within(x: Expression, binding: int) -> Expression:
    return x if x.binding >= binding else worded("(", x, ")")


def joined(
    operands: Sequence[Expression], sign: str, compute: Callable[..., Any], binding: int
) -> Expression:
    """Such as a − b. Only the first operand may bind as loosely as the sign does."""
    first, *rest = operands
    parts: list[str | Expression] = [within(first, binding + (binding == POWER))]
    for x in rest:
        parts += [sign, within(x, binding + 1)]
    return Calculation(parts, compute, binding) if rest else first


def operation(a: Expression, sign: str, b: Expression) -> Expression:
    return joined([a, b], f" {ON_PAPER.get(sign, sign)} ", *ARITHMETIC[sign])


def negated(x: Expression) -> Expression:
    return Calculation(["−", within(x, PRODUCT)], np.negative, SUM)


def root(x: Expression) -> Expression:
    return Calculation(["√", within(x, ATOM)], np.sqrt)


def raised(x: Expression, power: int) -> Expression:
    return Calculation(
        [within(x, ATOM), SUPERSCRIPTS[power]], lambda value: value**power, POWER + 1
    )


def sum_of(terms: Sequence[Expression]) -> Expression:
    return joined(terms, " + ", lambda *xs: sum(xs), SUM) if terms else Number(0)


def product_of(factors: Sequence[Expression]) -> Expression:
    """Without spaces, as one term of a sum."""
    return joined(factors, "×", lambda *xs: math.prod(xs), PRODUCT)


def divided(x: Expression, count: int) -> Expression:
    return x if count == 1 else operation(x, "/", Number(count))


def call_of(name: str, operands: Sequence[Expression], compute: Callable[..., Any]) -> Calculation:
    listed = [part for x in operands for part in (", ", x)][1:]
    return Calculation([f"{name}(", *listed, ")"], compute)


def text_of(pieces: Sequence[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def equation(x: Expression, value: Any) -> list[Piece]:
    """`x = value`, or `x ≈ value` if anything had to be rounded."""
    numbers = list(x.numbers())
    is_exact = all(map(_is_exact, [*numbers, Number(value)]))
    digits = _digits_for(x, value, _EXACT_DIGITS if is_exact else _USUAL_DIGITS)
    if digits is None and _is_lost_in_rounding(x, value, numbers):
        return [*x.pieces(_EXACT_DIGITS), Piece(f" ≈ {signed(value)}, after rounding errors")]
    if is_exact:
        return [*x.pieces(_EXACT_DIGITS), Piece(f" = {signed(value, _EXACT_DIGITS)}")]
    is_sure = (
        not np.isfinite(value) or isinstance(value, int) or value == 0 == _quietly(x, _USUAL_DIGITS)
    )
    return [
        *x.pieces(digits or _USUAL_DIGITS),
        Piece(f" {'=' if is_sure else '≈'} {signed(value)}"),
    ]


def _is_lost_in_rounding(x: Expression, value: Any, numbers: list[Number]) -> bool:
    """As the 1 of 1e8 + 1 - 1e8 is. A larger difference has some other cause, such as chance."""
    largest = max((abs(complex(number.value)) for number in numbers), default=0)
    return bool(np.isfinite(value) and abs(_quietly(x, _MOST_DIGITS) - value) <= 1e-4 * largest)


def _is_exact(x: Number) -> bool:
    """float32 cannot hold 0.1, but its nearest number counts as that."""
    return bool(np.isclose(x.at(_EXACT_DIGITS), x.value, rtol=2e-7, atol=0, equal_nan=True))


def _digits_for(x: Expression, value: Any, fewest: int) -> int | None:
    """The fewest with which x comes to the value, give or take half of its last digit."""
    if not np.isfinite(value):
        return None
    place = math.floor(math.log10(abs(value))) + 1 - _USUAL_DIGITS if value else -15
    place = min(place, 0) if abs(value) < 100_000 else place  # 1235, not 1.24e3
    tried = range(fewest, _MOST_DIGITS + 1)
    return next((n for n in tried if abs(_quietly(x, n) - value) <= 10.0**place / 2), None)


def _quietly(x: Expression, digits: int) -> Any:
    with np.errstate(all="ignore"):
        return x.at(digits) * 1.0
