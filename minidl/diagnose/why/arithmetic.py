"""Sums of products, written out the way one would on paper."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minidl.diagnose.indexing import Index, unravel
from minidl.diagnose.why.expression import (
    ON_PAPER,
    Expression,
    Number,
    Piece,
    Place,
    divided,
    operation,
    product_of,
    signed,
    sum_of,
    worded,
)
from minidl.engine import Array, Node, Op
from minidl.graph.text import infix

_ALL_TERMS, _LARGEST_TERMS = 12, 4

Finder: TypeAlias = Callable[[int], Place | None]  # from the number of a term to its cell


def sign_of(op: Op) -> str | None:
    """What stands between the op's operands on paper."""
    between = infix(op)
    return between and ON_PAPER.get(between[0], between[0])


class Marked(NamedTuple):
    """The cells of one tensor that took part, in the order of their memory."""

    node: Node
    values: Array
    mask: Array
    grad: bool = False

    def place(self, term: int) -> Place:
        flat = np.flatnonzero(self.mask)[term]
        cell: Index = unravel(flat, self.mask.shape)
        return Place(self.node, cell, self.grad)

    def listed(self) -> list[Piece]:
        """As a list, cut short if there are many."""
        values = self.values[self.mask]
        count = values.size if values.size <= _ALL_TERMS else _LARGEST_TERMS
        numbers = [Piece(signed(values[i]), self.place(i)) for i in range(count)]
        if values.size == 1:
            return numbers
        numbers += [Piece(f"… {values.size - count:,} more")] if values.size > count else []
        return [Piece("["), *[p for x in numbers for p in (Piece(", "), x)][1:], Piece("]")]


def finder_of_slopes(slopes: Array, others: Sequence[Marked]) -> Finder:
    """In a product, the slopes for one side are cells of the other. Which ones?"""

    def find(term: int) -> Place | None:
        for other in others:
            values = other.values[other.mask]
            if np.array_equal(values, slopes):
                return other.place(term)
            if len(matches := np.flatnonzero(values == slopes[term])) == 1:
                return other.place(int(matches[0]))
        return None

    return find


def long_sum(values: Array, term: Callable[[int], Expression]) -> Expression:
    """Of a long sum, the largest terms are written and the rest are added up."""
    if len(values) <= _ALL_TERMS:
        return sum_of([term(i) for i in range(len(values))])
    sizes = np.nan_to_num(np.abs(values), nan=np.inf, posinf=np.inf)
    shown = np.sort(np.argpartition(-sizes, _LARGEST_TERMS)[:_LARGEST_TERMS])
    shown = shown[sizes[shown] > 0] if sizes.any() else shown
    rest = np.delete(values, shown)
    together = worded(f"({len(rest):,} more, together ", Number(rest.sum()), ")")
    return sum_of([*map(term, shown), together])


def terms_of(values: Array, slopes: Array, mask: Array) -> Array:
    """A row of (value, slope) for each marked cell."""
    pairs = np.stack([np.asarray(values)[mask], np.asarray(slopes)[mask]], axis=1)
    return pairs.astype(complex if pairs.dtype.kind == "c" else float)


def weighted_sum(terms: Array, cell: Finder, weight: Finder, turned: bool = False) -> Expression:
    """A sum of (value, weight) terms, with a constant weight that they all share written once."""
    values, weights = terms.T

    def product(i: int) -> Expression:
        factors = [Number(values[i], cell(i)), Number(weights[i], weight(i))]
        return product_of(factors[::-1] if turned else factors)

    if len(terms) < 2 or (weights != weights[0]).any():
        return long_sum(values * weights, product)
    total = long_sum(values, lambda i: Number(values[i], cell(i)))
    if weights[0] == 1:
        return total
    if np.isclose(weights[0] * len(terms), 1):
        return divided(total, len(terms))
    return operation(total, "*", Number(weights[0], weight(0)))


def adds_up(terms: Array, value: Any) -> bool:
    """Is `value` the sum of these products, as nearly as float32 can tell?"""
    products = terms.prod(axis=1)
    slack = 1e-4 * np.nan_to_num(np.abs(products), posinf=0).sum()
    return bool(np.isclose(products.sum(), value, rtol=1e-4, atol=slack, equal_nan=True))
