"""Cells of an array: how one is named, and which cells of an operand lie behind one of a result."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minidl.engine import Array, Node, Shape, rules

Index: TypeAlias = tuple[int, ...]


def unravel(flat: Any, shape: Sequence[int]) -> Index:
    """The cell at this place in the order of memory."""
    return tuple(map(int, np.unravel_index(flat, shape)))


def largest_cell(array: Array) -> Index:
    """The first of the largest. Of a mask, that is the first cell that is marked."""
    return unravel(array.argmax(), array.shape)


def cell_name(name: str, index: Sequence[int | str]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def one_cell(shape: Shape, index: Index) -> Array:
    mask = np.zeros(shape, bool)
    mask[index] = True
    return mask


def broadcast_from(index: Index, shape: Shape) -> Index:
    """The cell of an operand of this shape that broadcasting copies to `index`."""
    return tuple(i % n for i, n in zip(index[len(index) - len(shape) :], shape, strict=True))


def copied_into(mask: Array, shape: Shape) -> Array:
    """The cells of an operand of this shape that broadcasting copies into the marked cells."""
    mask = np.any(mask, tuple(range(mask.ndim - len(shape))))
    stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.asarray(np.any(mask, stretched, keepdims=True))


def reduced_cells(node: Node, shape: Shape, index: Index) -> Array:
    """The cells of an input of this shape that a reduction makes into one."""
    gone = rules.axes(node.attrs["axis"], len(shape))
    kept = [1 if axis in gone else size for axis, size in enumerate(shape)]
    return np.broadcast_to(one_cell(node.shape, index).reshape(kept), shape)
