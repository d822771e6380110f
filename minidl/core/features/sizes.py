"""Sizes that are not known until data arrives, such as the batch size.

An Unknown is a polynomial in named sizes, so `n + 3` and `batch * time` stay exact. Any other
result, such as `n // 2`, becomes a new name that remembers how to compute itself.

Inside minidl, `==` asks whether two sizes are the same expression. A model's own code means the
numbers, and a graph would keep only the branch that it took. So there, a question that the data
could answer either way is refused.
"""

from __future__ import annotations

import dis
import functools
import itertools
import math
import numbers
import operator
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple, NoReturn, TypeAlias

from minidl.core.errors import NoValueError, ShapeError
from minidl.core.state import state

# How each kind of derived size is computed, and how it is written.
FORMULAS: dict[str, tuple[Callable[..., int], str]] = {
    "floordiv": (operator.floordiv, "({})//{}"),
    "mod": (operator.mod, "({})%{}"),
    "min": (min, "min({}, {})"),
    "max": (max, "max({}, {})"),
    "slice": (lambda size, *bounds: len(range(size)[slice(*bounds)]), "len({}[{}:{}:{}])"),
}
_fresh_numbers = itertools.count(1)
_MOST_CHARACTERS = 200  # a formula that names a size twice doubles its text with every layer
# While a shape rule runs: the pairs of sizes that it has taken to be equal.
assumed: ContextVar[list[tuple[Size, Size]] | None] = ContextVar("assumed", default=None)


class Derived(NamedTuple):
    formula: str
    arguments: tuple[Any, ...]

    def __str__(self) -> str:
        shown = ("" if argument is None else argument for argument in self.arguments)
        return FORMULAS[self.formula][1].format(*shown)


Product: TypeAlias = tuple[str | Derived, ...]  # its factors, sorted; () is the constant term


@dataclass(frozen=True, eq=False)
class Unknown:
    """A size with no value yet."""

    terms: frozenset[tuple[Product, int]]  # (product of names, its coefficient)

    @staticmethod
    @functools.lru_cache(maxsize=4096)  # equal formulas become one object, and compare at once
    def named(name: str | Derived) -> Unknown:
        return Unknown(frozenset({((name,), 1)}))

    @staticmethod
    def fresh() -> Unknown:
        return Unknown.named(f"?{next(_fresh_numbers)}")

    @property
    def name(self) -> str | None:
        """The name, if this is one bare name and nothing more."""
        (product, coefficient), *others = self.terms
        bare = not others and coefficient == 1 and len(product) == 1
        return product[0] if bare and isinstance(product[0], str) else None

    def names(self) -> frozenset[str]:
        """Every name that must be known before this size is."""
        return self._names

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        factors = [factor for product, _ in self.terms for factor in product]
        inner = (a for f in factors if isinstance(f, Derived) for a in f.arguments)
        own = frozenset(factor for factor in factors if isinstance(factor, str))
        return own.union(*(a.names() for a in inner if isinstance(a, Unknown)))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Unknown) and self.terms == other.terms:
            return True
        if not isinstance(other, Unknown | numbers.Number):
            return NotImplemented
        # Between traces and layers, one may look whether two graphs name the same size.
        is_looking = isinstance(other, Unknown) and state.tape is None and state.layer is None
        if _is_model_code(sys._getframe(1)) and not (is_looking or _never_equal(self, other)):
            self._no_answer()
        return False

    def __hash__(self) -> int:
        # `size in {0, 1}` finds no equal hash, and would be False without ever asking `==`.
        caller = sys._getframe(1)
        if (
            _is_model_code(caller)
            and dis.opname[caller.f_code.co_code[caller.f_lasti]] == "CONTAINS_OP"
        ):
            self._no_answer()
        return hash(self.terms)

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Unknown):
            return self._with_non_size(other)
        return _collect([*self.terms, *_terms(other)])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Unknown):
            return self._with_non_size(other)
        pairs = itertools.product(self.terms, _terms(other))
        return _collect([(_product(p + q), a * b) for (p, a), (q, b) in pairs])

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        quotient = _exact_quotient(self, other)
        return derive("floordiv", self, other) if quotient is None else quotient

    def __rfloordiv__(self, other: int) -> Size:
        return derive("floordiv", other, self)

    def __mod__(self, other: Size) -> Size:
        return derive("mod", self, other) if _exact_quotient(self, other) is None else 0

    def _no_number(self, *_: object) -> NoReturn:
        raise NoValueError(
            f"The size {self} is unknown until data arrives, so Python cannot count to it or turn "
            "it into a number. Ops take it as it is: write total / x.shape[0], not total / len(x). "
            "Only a loop over that axis needs it to have a fixed size."
        )

    def _no_answer(self, *_: object) -> NoReturn:
        advice = "Give the Input a fixed size on that axis, or choose with md.where."
        if assumed.get() is not None:
            advice = "In a shape rule, call md.rules.same_size, which raises the error itself."
        raise NoValueError(
            f"The size {self} is unknown until data arrives, so Python cannot compare it. {advice}"
        )

    def _with_non_size(self, other: object) -> Any:
        # A tensor knows what to do with a size. A float does not.
        return self._no_number() if isinstance(other, float | complex) else NotImplemented

    __int__ = __index__ = __float__ = __pow__ = __rtruediv__ = _no_number
    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _no_answer
    __truediv__ = _with_non_size

    def __repr__(self) -> str:
        return self._text

    @functools.cached_property
    def _text(self) -> str:
        words = []
        for product, count in sorted(self.terms, key=lambda t: (t[1] < 0, -len(t[0]), str(t[0]))):
            factors = [abs(count)] if abs(count) != 1 or not product else []
            words += ["-" if count < 0 else "+", "*".join(map(str, [*factors, *product]))]
        text, half = " ".join(words).removeprefix("+ "), _MOST_CHARACTERS // 2
        return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}...{text[-half:]}"


Size: TypeAlias = int | Unknown


def _is_model_code(caller: FrameType) -> bool:
    """Not minidl or Python's library, nor a shape rule or a pass, which do mean the expression."""
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    if package == "minidl" or package in sys.stdlib_module_names:
        return False
    return assumed.get() is None and state.repeating is None


def _never_equal(size: Unknown, other: object) -> bool:
    """As n and n + 1, or n and -1. A derived size is left open, since it may be negative."""
    if not isinstance(other, int | Unknown):
        return False
    gap = dict(_terms(size - other))
    is_plain = all(isinstance(factor, str) for product in gap for factor in product)
    return is_plain and () in gap and len({count > 0 for count in gap.values()}) == 1


def _terms(size: Size) -> frozenset[tuple[Product, int]]:
    return size.terms if isinstance(size, Unknown) else frozenset({((), size)})


def _product(factors: Product) -> Product:
    # Two long formulas may be shortened to the same text.
    return tuple(sorted(factors, key=lambda factor: (str(factor), hash(factor))))


def _collect(terms: list[tuple[Product, int]]) -> Size:
    totals: Counter[Product] = Counter()
    for product, coefficient in terms:
        totals[product] += coefficient
    kept = frozenset(term for term in totals.items() if term[1])
    return Unknown(kept) if any(product for product, _ in kept) else totals[()]


def _exact_quotient(size: Size, divisor: Size) -> Size | None:
    if size == divisor:
        return 1
    (names, count), *others = _terms(divisor)
    if others or any(c % count or Counter(names) - Counter(p) for p, c in _terms(size)):
        return None
    return _collect(
        [(tuple((Counter(p) - Counter(names)).elements()), c // count) for p, c in _terms(size)]
    )


def derive(formula: str, *arguments: Size | None) -> Size:
    """Apply one of FORMULAS: now if the arguments are known, and otherwise when they are."""
    if any(isinstance(argument, Unknown) for argument in arguments):
        return Unknown.named(Derived(formula, arguments))
    return FORMULAS[formula][0](*arguments)


def may_broadcast(shape: tuple[Size, ...], to: tuple[Size, ...]) -> bool:
    """Whether broadcasting could stretch one shape to the other, once all sizes are known."""
    return len(shape) <= len(to) and all(
        size in (1, goal) or isinstance(size, Unknown) or isinstance(goal, Unknown)
        for size, goal in zip(reversed(shape), reversed(to), strict=False)
    )


def never_negative(size: Size) -> bool:
    return all(coefficient >= 0 for _, coefficient in _terms(size))


def evaluate(size: Any, known: Mapping[str, Size]) -> Any:
    """Put the known sizes in place of their names. Anything but an Unknown passes through."""
    if not isinstance(size, Unknown):
        return size
    found: dict[Derived, Size] = {}  # a formula may use one part many times

    def value(factor: str | Derived) -> Any:
        if isinstance(factor, Derived):
            if factor not in found:
                found[factor] = derive(factor.formula, *map(total, factor.arguments))
            return found[factor]
        if factor not in known:
            raise ShapeError(f"The size {factor} is needed, but no Input of this graph gives it.")
        return known[factor]

    def total(part: Any) -> Any:
        if not isinstance(part, Unknown):
            return part
        return sum(math.prod(map(value, product)) * count for product, count in part.terms)

    return total(size)
