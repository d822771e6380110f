"""Saving memory: freeing what backward has used, and keeping freed memory for the next step."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np

from minidl.core.node import Leaf, Node
from minidl.core.state import state
from minidl.core.tensor import Tensor

LARGE_LEAF_BYTES = 1024
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # their numbers in malloc.h


class MemorySaver:
    """The tricks that one backward walk may use, since nobody is watching it."""

    def __init__(
        self, seeds: Sequence[tuple[Node, Tensor]], retain_graph: bool | None, create_graph: bool
    ) -> None:
        keeps_graph = create_graph if retain_graph is None else retain_graph
        self._frees = not keeps_graph and bool(seeds) and seeds[0][1]._array is not None
        self._may_edit = not (create_graph or state.tape)
        self._visited: list[Node] = []
        self._own: dict[Node, int] = {}  # for each node, the `_born` of a total that we copied

    def added_in_place(self, node: Node, grad: Tensor, totals: dict[Node, Tensor]) -> bool:
        """Add a slice's gradient straight into its input's total, if that has been started.

        By the rule, each of n slices would make a gradient as large as all n together.
        """
        source, add_back = node.inputs[0], node.op.add_back
        total = totals.get(source)
        if (
            not (self._may_edit and add_back)
            or total is None
            or total.is_symbolic
            or grad.is_symbolic
        ):
            return False
        if self._own.get(source) != total._born:  # others may share its memory, so copy it once
            total = totals[source] = total.clone()
            self._own[source] = total._born
        add_back(total._array, grad._array, **node.attrs)
        return True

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
