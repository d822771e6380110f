"""Saving memory: freeing what backward has used, and keeping freed memory for the next step."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from minidl.core.features.dtypes import Array
from minidl.core.features.views import edited_after, views_up_from
from minidl.core.node import Leaf, Node
from minidl.core.state import state
from minidl.core.tensor import Tensor, wrap

LARGE_LEAF_BYTES = 1024
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # their numbers in malloc.h


class MemorySaver:
    """The tricks that one backward walk may use, since nobody is watching it."""

    def __init__(
        self, seeds: Sequence[tuple[Node, Tensor]], retain_graph: bool | None, create_graph: bool
    ) -> None:
        keeps_graph = create_graph if retain_graph is None else retain_graph
        self._frees = not keeps_graph and bool(seeds) and seeds[0][1]._array is not None
        self._may_edit = not (create_graph or state.tape or state.recorder)
        self._visited: list[Node] = []
        self._own: dict[Node, int] = {}  # for each node, the `_born` of a total that we copied

    def shortcut(
        self,
        node: Node,
        grad: Tensor,
        positions: Sequence[int],
        totals: dict[Node, Tensor],
        kept: Container[Node],
    ) -> list[tuple[int, Tensor]] | None:
        """The pieces that are left to hand on after a trick, or None if there is no trick."""
        if node.op.add_back:
            source = node.inputs[positions[0]]  # its other inputs are indices
            return [] if self._added_in_place(node, grad, source, totals) else None
        if node in self._own and node.op.view and node.op.builtin and node not in kept:
            self._own[node.inputs[0]] = self._own[node]  # the rule may hand on a view of our copy
        return self._split_in_place(node, grad, positions, kept) if node.op.take_out else None

    def _added_in_place(
        self, node: Node, grad: Tensor, source: Node, totals: dict[Node, Tensor]
    ) -> bool:
        """Add a part's gradient straight into its input's total, if that has been started.

        By the rule, each of n parts would make a gradient as large as all n together.
        """
        total, add_back = totals.get(source), node.op.add_back
        if add_back is None or total is None or total.is_symbolic:
            return False
        if (indices := self._indices(node, grad)) is None:
            return False
        total = totals[source] = self._editable(source, total)
        add_back(total._array, grad._array, *indices, **node.attrs)
        return True

    def _split_in_place(
        self, node: Node, grad: Tensor, positions: Sequence[int], kept: Container[Node]
    ) -> list[tuple[int, Tensor]] | None:
        """For `x[key] = value`: take the value's gradient out of `grad`, which leaves that of x.

        By the rule, each of n such edits would copy the whole gradient.
        """
        take_out, indices = node.op.take_out, self._indices(node, grad)
        if take_out is None or indices is None or node in kept or grad.spec.lod_level:
            return None
        grad = self._editable(node, grad)
        self._own[node.inputs[0]] = grad._born
        pieces = grad, wrap(take_out(grad._array, *indices, **node.attrs))
        return [(position, pieces[position]) for position in positions]

    def _editable(self, node: Node, total: Tensor) -> Tensor:
        is_own = self._own.get(node) == views_up_from(total)[-1]._born
        if not (is_own and total._array.flags.writeable):  # a reshape that copied is read-only
            total = total.clone()  # others may share its memory, so copy it once
        elif total._origin is not None:  # a view of our copy. Start afresh, or the chain grows.
            total = wrap(total._array, total.spec, total._lod)
        self._own[node] = total._born
        return total

    def _indices(self, node: Node, grad: Tensor) -> list[Array] | None:
        """The node's arrays of indices. None if its rules must run, if only to raise."""
        op, count = node.op, len(node.inputs)
        places = [i for i in range(count) if op.name_of(i) in op.selectors]
        saved = [node.saved[i] for i in places] if node.saved else []
        is_intact = len(saved) == len(places) and not any(
            edited_after(x, node.order) for x in saved
        )
        return (
            [x._array for x in saved]
            if self._may_edit and is_intact and not grad.is_symbolic
            else None
        )

    def release(self, node: Node) -> None:
        """Free a node's activations as the walk goes, to keep the peak low."""
        if self._frees:
            self._visited.append(node)
            if node.saved:
                node.saved = []

    def let_go_of_batch(self) -> None:
        """So that keeping a loss does not keep its data, but for that of the latest pass."""
        if not self._frees:
            return
        batch = []
        for node in self._visited:
            for leaf in node.inputs:
                x = leaf._held if type(leaf) is Leaf else None
                if x is not None and not x._from_parameters and _is_large(x._array):
                    batch.append(x)
                    leaf._held = x if leaf.kept else None
        state.latest_batch = batch


NO_SAVING = MemorySaver((), retain_graph=True, create_graph=True)


def _is_large(array: Any) -> bool:
    whole = array.base if type(array.base) is np.ndarray else array  # a view keeps all of it alive
    return bool(whole.nbytes > LARGE_LEAF_BYTES)


def replace_saved(node: Node, saved: list[Any]) -> None:
    """Keep something else for the node's gradient rules, such as a way to compute the values."""
    node.saved = saved


def keep_freed_memory() -> None:
    """Serve arrays of up to 32 MB from the heap, and let it keep up to 256 MB that it has freed.

    Each step makes and frees the same large arrays. Linux's allocator, glibc, hands such memory
    back at once, and the next step pays a page fault for every page that it touches. That can take
    as long as the arithmetic. Two settings of mallopt(3) stop it, for the whole process.
    """
    if os.environ.get("MINIDL_TUNE_MALLOC") != "0" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
