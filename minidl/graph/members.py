"""What makes a Graph a Module: it holds the very layers and parameters that made its nodes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from minidl.engine import Leaf, Node, Tensor, Update
from minidl.graph.naming import Unique, outermost_modules, variable_names
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter


class Home(NamedTuple):
    """Where a layer keeps a tensor that the graph reads."""

    table: dict[str, Any]
    name: str
    tensor: Tensor


def adopt_layers(graph: Module, nodes: Sequence[Node], model: Module | None) -> None:
    """Share the layers that made the nodes. A traced model's keep their state_dict keys."""
    if model is not None:
        graph._parameters.update(model._parameters)
        graph._buffers.update(model._buffers)
        graph._modules.update(model._modules)
        graph._not_saved.update(model._not_saved)
        graph._mode = model._mode
    unique, variables = Unique(_members(graph)), variable_names()
    # A graph and the model that it was traced from count as one, and are known by their one mode.
    held = {module._mode for module in graph.modules()}
    for module in outermost_modules(nodes):
        if module._mode not in held:
            held.update(part._mode for part in Module.modules(module))
            name = variables.get(id(module)) or type(module).__name__.lower()
            graph._modules[unique(name)] = module
    if model is None and graph._modules:
        graph._mode.training = any(layer._mode.training for layer in graph.children())


def adopt_tensors(graph: Module, leaves: Iterable[Leaf], updates: Iterable[Update]) -> None:
    """List the weights and the state that belong to no layer, under their names in the graph."""
    held = set(map(id, (*graph.parameters(), *graph.buffers())))
    unique, names = Unique(_members(graph)), {id(leaf.tensor): leaf.name for leaf in leaves}
    weights = [
        x
        for x in (leaf.tensor for leaf in leaves)
        if x is not None and (isinstance(x, Parameter) or x.requires_grad)
    ]
    buffers = [update.buffer for update in updates]
    for table, tensors in ((graph._parameters, weights), (graph._buffers, buffers)):
        for x in tensors:
            if id(x) not in held:
                held.add(id(x))
                table[unique((names.get(id(x)) or x.name or "state").replace(".", "_"))] = x
    for name, member in _members(graph).items():
        if not hasattr(graph, name):  # so that `graph.fc1` works, as `model.fc1` does
            vars(graph)[name] = member


def _members(graph: Module) -> dict[str, Any]:
    return graph._parameters | graph._buffers | graph._modules


def homes(modules: Iterable[Module], leaves: Iterable[Leaf]) -> list[Home]:
    read = {id(leaf.tensor) for leaf in leaves}
    return [
        Home(table, name, tensor)
        for module in modules
        for table in (module._parameters, module._buffers)
        for name, tensor in table.items()
        if id(tensor) in read
    ]
