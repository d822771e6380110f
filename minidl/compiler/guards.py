"""Guards: what a trace assumed besides its arguments, checked before each call."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain
from types import FunctionType
from typing import Any

from minidl.compiler.graphs import arguments, tensors_of
from minidl.compiler.reach import Link
from minidl.engine import Op, Tensor
from minidl.graph.graph import Graph
from minidl.nn.module import Module


class Guards:
    def __init__(self, graph: Graph, modules: Sequence[Module], links: Sequence[Link]) -> None:
        self._modes = list(graph.pins.items())
        leaves = tensors_of(arguments(graph)[len(graph.inputs) :])
        self._leaves = [(x, x.spec, x.requires_grad) for x in leaves]

        scopes = dict.fromkeys(node.layer for node in graph.nodes if node.layer)
        called = [call.module for scope in scopes for call in scope.chain()]
        modules = list(dict.fromkeys([*called, *modules]))
        links = _that_matter(links, leaves)
        self._bound: list[tuple[Callable[[], Any], Any]] = [
            (link.read, link.value) for link in links if link.read
        ]
        for module in modules:
            if isinstance(module, Graph):  # stop_gradient gives it a new list of nodes
                self._bound.append((partial(getattr, module, "nodes"), module.nodes))

        # Live views: each shows what its list or dict holds at the moment that it is read.
        tables: list[Collection[Any]] = [table for m in modules for table in _tables_of(m)]
        tables += {id(x.holder): x.holder for x in links if isinstance(x.holder, list)}.values()
        tables += [op.rules.values() for op in {n.op for n in graph.nodes} if not op.builtin]
        self._empty = [table for table in tables if not table]
        self._tables = [table for table in tables if table]
        self._members = list(chain(*self._tables))  # held, so that their ids stay their own
        self._member_ids = list(map(id, self._members))

    def hold(self) -> bool:
        """False once a mode is switched, or a tensor is frozen, converted, added or replaced."""
        for mode, training in self._modes:
            if mode.training != training:
                return False
        for x, spec, requires_grad in self._leaves:
            if x.requires_grad != requires_grad or (x.spec is not spec and x.spec != spec):
                return False
        for read, value in self._bound:
            if read() is not value:
                return False
        return not any(self._empty) and list(map(id, chain(*self._tables))) == self._member_ids


def _tables_of(module: Module) -> list[Collection[Any]]:
    members = (module._parameters, module._buffers, module._modules)
    hooks = (module._before_forward, module._after_forward, module._in_backward)
    return [table.values() for table in (*members, *hooks)]


def _that_matter(links: Sequence[Link], leaves: Sequence[Tensor]) -> list[Link]:
    """The links that lead to code, or to a tensor that the graph reads. The rest may change."""
    needed = set(map(id, leaves))
    kept: dict[int, Link] = {}
    count = None
    while count != len(kept):  # until no more are found
        count = len(kept)
        for index, link in reversed(list(enumerate(links))):
            if id(link.value) in needed or _always_matters(link):
                needed.add(id(link.holder))
                kept[index] = link
    return list(kept.values())


def _always_matters(link: Link) -> bool:
    if isinstance(link.value, Tensor):  # the function may have read no more than its shape
        return isinstance(link.holder, FunctionType) and not link.value.is_symbolic
    if link.value is None:  # as in `if self.mask is not None`
        return isinstance(link.holder, FunctionType | Module)
    return isinstance(link.value, Module | Op | FunctionType)
