"""Numbers and sums, written out the way one would on paper."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minidl.engine import Array, Op
from minidl.graph.text import infix, number

_ALL_TERMS, _LARGEST_TERMS = 12, 4


def sign_of(op: Op) -> str | None:
    """What stands between the op's operands on paper."""
    return infix(op) and ("×" if op.symbol == "*" else op.symbol)


def factor(value: Any) -> str:
    """A number that can stand beside a sign."""
    text = number(value)
    return f"({text})" if text[0] == "-" or text[-1] == "j" else text


def cell_name(name: str, index: Sequence[int]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def listed(values: Array) -> str:
    """Some numbers as a list, cut short if there are many."""
    if values.size == 1:
        return number(values.reshape(()))
    shown = values[: _ALL_TERMS if values.size <= _ALL_TERMS else _LARGEST_TERMS]
    more = [f"… {values.size - shown.size:,} more"] if values.size > shown.size else []
    return f"[{', '.join([*map(number, shown), *more])}]"


def _sum(values: Array, written: Callable[[int], str]) -> str:
    """Of a long sum, the largest terms are written and the rest are added up."""
    if len(values) <= _ALL_TERMS:
        return " + ".join(map(written, range(len(values)))) or "0"
    sizes = np.nan_to_num(np.abs(values), nan=np.inf, posinf=np.inf)
    shown = np.sort(np.argpartition(-sizes, _LARGEST_TERMS)[:_LARGEST_TERMS])
    rest = np.delete(values, shown)
    return " + ".join(
        [*map(written, shown), f"({len(rest):,} more, together {number(rest.sum())})"]
    )


def terms_of(values: Array, slopes: Array, mask: Array) -> Array:
    """A row of (value, slope) for each marked cell."""
    pairs = np.stack([np.asarray(values)[mask], np.asarray(slopes)[mask]], axis=1)
    return pairs.astype(complex if pairs.dtype.kind == "c" else float)


def sum_of_products(terms: Array) -> str:
    """`terms` is (count, 2)."""
    return _sum(terms.prod(axis=1), lambda i: "×".join(map(factor, terms[i])))


def plain_sum(values: Array) -> str:
    return _sum(values, lambda i: factor(values[i]))


def weighted_sum(terms: Array) -> str:
    """A sum of (value, weight) terms, with a weight that they all share written once."""
    weights = terms[:, 1]
    if len(terms) < 2 or (weights != weights[0]).any():
        return sum_of_products(terms)
    if weights[0] == 1:
        return plain_sum(terms[:, 0])
    is_mean = np.isclose(weights[0] * len(terms), 1)
    return f"({plain_sum(terms[:, 0])}) " + (
        f"/ {len(terms)}" if is_mean else f"× {factor(weights[0])}"
    )


def adds_up(terms: Array, value: Any) -> bool:
    """Is `value` the sum of these products, as nearly as float32 can tell?"""
    products = terms.prod(axis=1)
    slack = 1e-4 * np.nan_to_num(np.abs(products), posinf=0).sum()
    return bool(np.isclose(products.sum(), value, rtol=1e-4, atol=slack, equal_nan=True))
