"""einsum: name each axis with a letter, and sum over the letters that the result leaves out.

It has no kernel. Operands are joined two at a time, and each join is rearranged into one batched
matrix product. So it is as fast as `mmul`, and its gradients and unknown sizes come for free.
"""

import itertools
import math
import re
from collections import Counter
from typing import Any, NamedTuple

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError
from minidl.engine import Tensor, function
from minidl.ops.creation import arange
from minidl.ops.linalg import mmul
from minidl.ops.reduce.sums import as_tensor_of

__all__ = ["einsum"]

TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
Labels = list[str]  # one for each axis: a letter, or "...0" for the last axis under an ellipsis
Sizes = dict[str, Any]


class Term(NamedTuple):
    x: Tensor
    labels: Labels

    def arranged(self, order: Labels, shape: list[Any]) -> Tensor:
        x = self.x
        if order != self.labels:
            x = x.permute([self.labels.index(label) for label in order])
        return x if x.shape == tuple(shape) else x.reshape(shape)

    def keeping(self, needed: set[str]) -> "Term":
        """Sum over the labels that nothing else needs."""
        gone = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        return Term(self.x.sum(gone), [k for k in self.labels if k in needed]) if gone else self


@function
def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply and sum by named axes: "ik,kj->ij" is a matrix product, and "ii" is a trace.

    "..." stands for any further axes. Without "->", the result has those, and then the letters
    that appear once, in alphabetical order.

    >>> md.einsum("i,j->ij", md.tensor([1, 2]), md.tensor([1, 10])).tolist()
    [[1, 10], [2, 20]]
    """
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    terms, output = _parse(equation, [as_tensor_of(x) for x in engine.as_operands(operands)])
    sizes = _sizes(terms)
    terms = [_fitted(_diagonal(term), sizes) for term in terms]
    while len(terms) > 1:
        i, j = min(
            itertools.combinations(range(len(terms)), 2),
            key=lambda pair: _size_of_join(terms, pair, output, sizes),
        )
        terms[i] = _join(terms[i], terms[j], _needed(terms, (i, j), output), sizes)
        del terms[j]
    return terms[0].keeping(set(output)).arranged(output, [sizes[label] for label in output])


def _parse(equation: str, operands: list[Tensor]) -> tuple[list[Term], Labels]:
    if not isinstance(equation, str):
        raise ArgumentError('einsum takes an equation first, such as "ik,kj->ij".')
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    for text in (*texts, right):
        if not TERM.fullmatch(text):
            raise ArgumentError(f'einsum: {text!r} must be letters, with at most one "...".')
    if len(texts) != len(operands):
        raise ArgumentError(f"einsum: {equation!r} has {len(texts)} operands, not {len(operands)}.")

    terms, most_unnamed = [], 0
    for text, x in zip(texts, operands, strict=True):
        unnamed = x.ndim - len(text.replace("...", ""))
        if unnamed < 0 or (unnamed and "..." not in text):
            raise ShapeError(f"einsum: {text!r} does not fit the {x.ndim} axes of {x.shape}.")
        terms.append(Term(x, _labels(text, unnamed)))
        most_unnamed = max(most_unnamed, unnamed)

    letters = Counter(filter(str.isalpha, left))
    if not arrow:
        right = "..." + "".join(sorted(letter for letter, count in letters.items() if count == 1))
    for letter in filter(str.isalpha, right):
        if letter not in letters or right.count(letter) > 1:
            raise ArgumentError(
                f"einsum: {letter!r} must appear in an operand, and only once in the result."
            )
    return terms, _labels(right, most_unnamed)


def _labels(text: str, unnamed: int) -> Labels:
    before, dots, after = text.partition("...")
    return [*before, *(f"...{back}" for back in reversed(range(unnamed)) if dots), *after]


def _sizes(terms: list[Term]) -> Sizes:
    """Each label's size. Between operands a 1 stretches, as in broadcasting."""
    sizes: Sizes = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            other = sizes.setdefault(label, size)
            if other == 1 or size in (1, other):
                sizes[label] = size if other == 1 else other
            elif isinstance(size, int) and isinstance(other, int):
                raise ShapeError(f"einsum: {label[:3]!r} stands for both {other} and {size}.")
            elif isinstance(size, int):
                sizes[label] = size
    return sizes


def _diagonal(term: Term) -> Term:
    """Where a letter appears twice in one operand, keep the elements at which both agree."""
    for label in dict.fromkeys(term.labels):
        x, labels = term
        if len(axes := [axis for axis, k in enumerate(labels) if k == label]) == 1:
            continue
        sizes = [x.shape[axis] for axis in axes]
        if len({size for size in sizes if isinstance(size, int)}) > 1:
            raise ShapeError(f"einsum: a diagonal needs equal sizes, but {label!r} has {sizes}.")
        size = next((size for size in sizes if isinstance(size, int)), sizes[0])
        rest = [axis for axis in range(x.ndim) if axis not in axes]
        x = _with_shape(x.permute(axes + rest), [size] * len(axes) + [x.shape[i] for i in rest])
        x = x[(arange(size),) * len(axes)]
        term = Term(x, [label, *(labels[axis] for axis in rest)])
    return term


def _with_shape(x: Tensor, shape: list[Any]) -> Tensor:
    """Unknown sizes that must be equal get one name. `expand` checks that when data arrives."""
    return x if x.shape == tuple(shape) else x.expand(shape)


def _fitted(term: Term, sizes: Sizes) -> Term:
    """Drop the axes of size 1 that stretch: such an operand is the same all along that label."""
    own = dict(zip(term.labels, term.x.shape, strict=True))
    labels = [label for label, size in own.items() if size != 1 or sizes[label] == 1]
    x = term.arranged(term.labels, [own[label] for label in labels])
    return Term(_with_shape(x, [sizes[label] for label in labels]), labels)


def _needed(terms: list[Term], pair: tuple[int, int], output: Labels) -> set[str]:
    return set(output).union(*(term.labels for i, term in enumerate(terms) if i not in pair))


def _size_of_join(terms: list[Term], pair: tuple[int, int], output: Labels, sizes: Sizes) -> int:
    """Joining the pair with the smallest result first can save orders of magnitude."""
    labels = {label for i in pair for label in terms[i].labels} & _needed(terms, pair, output)
    return math.prod(sizes[k] if isinstance(sizes[k], int) else 100 for k in labels)  # a guess


def _join(a: Term, b: Term, needed: set[str], sizes: Sizes) -> Term:
    """(batch, rows, summed) @ (batch, summed, columns), each a group of labels."""
    a, b = a.keeping(needed | set(b.labels)), b.keeping(needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = batch + rows + columns

    def for_broadcasting(term: Term) -> Tensor:
        order = [label for label in labels if label in term.labels]
        return term.arranged(order, [sizes[k] if k in order else 1 for k in labels])

    def as_matrices(term: Term, first: Labels, second: Labels) -> Tensor:
        merged = [math.prod(sizes[label] for label in group) for group in (first, second)]
        return term.arranged(batch + first + second, [*(sizes[k] for k in batch), *merged])

    if not summed:
        return Term(for_broadcasting(a) * for_broadcasting(b), labels)
    product = mmul(as_matrices(a, rows, summed), as_matrices(b, summed, columns))
    return Term(Term(product, labels).arranged(labels, [sizes[k] for k in labels]), labels)
