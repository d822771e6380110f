"""A Graph as JSON: its nodes name their ops, and its layers are only tables of tensors.

Reading builds the graph again through the same door as any other code, so each op checks its
attributes and works out its shape. A file that does not add up is refused before it is ever run.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minidl import engine
from minidl.core.errors import ArgumentError, UnknownOpError
from minidl.core.features.sizes import Unknown, evaluate
from minidl.engine import Leaf, Node, Op, Scope, Spec, Tensor, Update, dt, registry
from minidl.graph.building import Traced, pack
from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.interpreter import Interpreter, unknown_names
from minidl.nn.members import join
from minidl.nn.module import Module
from minidl.nn.state_dict import saved_tensors

if TYPE_CHECKING:
    from minidl.serialization.values import Reader, Writer


class SavedLayer(Module):
    """What a file keeps of a layer: its tensors, its mode and the name of its class."""

    def forward(self, *args: Any, **keywords: Any) -> Any:
        raise ArgumentError(
            f"This {type(self).__name__} comes from a file, which holds its weights but not its "
            "code. Call the Graph that it belongs to."
        )


class GraphWriter:
    def __init__(self, values: Writer, graph: Graph, path: str) -> None:
        self.values, self.graph, self.path = values, graph, path
        self.keys: dict[int, str] = {}  # of each tensor in the file, by id
        self.layers: list[Any] = []
        self.calls: list[Any] = []
        self.numbers: dict[Module | Scope, int] = {}  # positions in those two lists

    def write(self) -> dict[str, Any]:
        graph, write = self.graph, self.values.write
        graph._check_tensors()
        for key, x in saved_tensors(graph).items():  # under these keys, PyTorch can read them too
            self.keys.setdefault(id(x), self.values.tensors.add(x, join(self.path, key)))
        return {
            "inputs": [
                {"name": node.name, **self._spec(node), "requires_grad": _wants_gradient(node)}
                for node in graph.inputs
            ],
            "leaves": {x.name: self._tensor(x.tensor, str(x.name)) for x in graph.leaves},
            "nodes": [self._node(node) for node in graph.nodes],
            "outputs": [node.name for node in graph.outputs],
            "layout": write(graph.layout),
            "updates": [[self._tensor(x, "state"), node.name] for x, node in graph.updates],
            "pins": [[write(mode), training] for mode, training in graph.pins.items()],
            "root": self._layer(graph),
            "paths": [[self._layer(layer), path] for layer, path in graph._paths.items()],
            "calls": self.calls,
            "layers": self.layers,
        }

    def _tensor(self, x: Tensor | None, name: str) -> str | None:
        if x is not None and id(x) not in self.keys:
            self.keys[id(x)] = self.values.tensors.add(x, join(self.path, name))
        return self.keys.get(id(x))

    def _spec(self, node: Node) -> dict[str, Any]:
        spec = {"shape": self.values.write(list(node.shape)), "dtype": node.dtype.name}
        return spec | ({"lod_level": node.spec.lod_level} if node.spec.lod_level else {})

    def _node(self, node: Node) -> dict[str, Any]:
        op, write, path = node.op, self.values.write, join(self.path, str(node.name))
        if op.name not in registry or op.infer is None:
            lacks = "has no shape rule" if op.infer is None else "was not made with @md.op"
            raise ArgumentError(f"Cannot save the node {node.name!r}: its op {op.name} {lacks}.")
        saved = {"name": node.name, "op": op.name, **self._spec(node)}
        saved["inputs"] = [x.name if isinstance(x, Node) else write(x) for x in node.inputs]
        forward = node.gradient_of
        is_ours = (
            forward is not None and self.graph._index.by_name.get(str(forward.name)) is forward
        )
        optional = {
            "attributes": {
                k: self.values.attribute(v, join(path, k)) for k, v in node.attrs.items()
            },
            "own_op": not op.builtin,
            "no_grad": not node.differentiable,
            "assumes": [write(list(pair)) for pair in node.assumes],
            "gradient_of": forward.name if forward and is_ours else None,
        }
        if (call := self._call(node.layer)) is not None:
            saved["call"] = call
        return saved | {key: value for key, value in optional.items() if value}

    def _call(self, scope: Scope | None) -> int | None:
        outer = None
        for call in scope.chain() if scope else ():
            if call not in self.numbers:
                self.numbers[call] = len(self.calls)
                self.calls.append([self._layer(call.module), outer])
            outer = self.numbers[call]
        return outer

    def _layer(self, layer: Module | None) -> int | None:
        """A layer is listed after those inside it."""
        if layer is not None and layer not in self.numbers:
            saved = {
                "class": type(layer).__name__,
                "mode": self.values.write(layer._mode),
                "parameters": {k: self._tensor(x, k) for k, x in layer._parameters.items()},
                "buffers": {k: self._tensor(x, k) for k, x in layer._buffers.items()},
                "not_in_state_dict": sorted(layer._not_saved),
                "layers": {name: self._layer(inner) for name, inner in layer._modules.items()},
            }
            self.numbers[layer] = len(self.layers)
            self.layers.append(saved)
        return None if layer is None else self.numbers[layer]


def _wants_gradient(node: Node) -> bool:
    return isinstance(node, Leaf) and node.tensor is not None and node.tensor.requires_grad


class GraphReader:
    def __init__(self, values: Reader, saved: dict[str, Any]) -> None:
        self.values, self.saved = values, saved
        self.layers: list[Module] = []
        self.calls: list[Scope] = []
        self.nodes: dict[str, Node] = {}  # as the file has them. The run makes the graph's.

    def read(self) -> Graph:
        saved, read = self.saved, self.values.read
        for layer in saved["layers"]:
            self.layers.append(self._layer(layer))
        for layer, outer in saved["calls"]:
            self.calls.append(
                Scope(self.layers[layer], None if outer is None else self.calls[outer])
            )
        leaves = {name: self._tensor(key) for name, key in saved["leaves"].items()}
        with engine.taping(
            layer=None, grad_enabled=True, expanding=False, differentiating=None
        ) as tape:
            run = Interpreter()
            inputs = self._inputs(run)
            for name, x in leaves.items():
                run.values[self._add(name, x.node)] = x
            for node in saved["nodes"]:
                self._repeat(node, run)
        outputs = [run.values[self._node(name)] for name in saved["outputs"]]
        traced = Traced(
            module=self.layers[saved["root"]],
            nodes=tape.nodes,
            updates=[self._update(key, name, run) for key, name in saved["updates"]],
            pins={read(mode): training for mode, training in saved["pins"]},
            tensor_names={id(x): name for name, x in leaves.items()},
            paths={self.layers[layer]: path for layer, path in saved["paths"]},
            keeps_unused=True,
        )
        return Graph(inputs, pack(read(saved["layout"]), outputs), _traced=traced)

    def _tensor(self, key: str) -> Tensor:
        x = self.values.tensors.get(key)
        if not isinstance(x, Tensor):
            raise ValueError(f"the tensor {key!r} is missing")
        return x

    def _layer(self, saved: dict[str, Any]) -> Module:
        layer: Module = type(saved["class"], (SavedLayer,), {})()  # the name is only for show
        layer._mode = self.values.read(saved["mode"])
        layer._not_saved.update(saved["not_in_state_dict"])
        for table, kind, find in (
            (layer._parameters, "parameters", self._tensor),
            (layer._buffers, "buffers", self._tensor),
            (layer._modules, "layers", self.layers.__getitem__),
        ):
            for name, key in saved[kind].items():
                table[name] = None if key is None else find(key)
                if not hasattr(layer, name):
                    vars(layer)[name] = table[name]
        return layer

    def _spec(self, saved: dict[str, Any]) -> Spec:
        shape = tuple(self.values.items(saved["shape"]))
        return Spec(shape, dt.as_dtype(saved["dtype"]), saved.get("lod_level", 0))

    def _inputs(self, run: Interpreter) -> list[Input]:
        specs = [self._spec(saved) for saved in self.saved["inputs"]]
        for name in sorted(unknown_names([spec.shape for spec in specs])):
            # This process hands out names such as ?1 too, and the file's must not clash with them.
            run.sizes[name] = Unknown.fresh() if name.startswith("?") else Unknown.named(name)
        inputs = []
        for saved, (shape, dtype, depth) in zip(self.saved["inputs"], specs, strict=True):
            sizes, wanted = [evaluate(size, run.sizes) for size in shape], saved["requires_grad"]
            x = Input(sizes, dtype, name=saved["name"], lod_level=depth, requires_grad=wanted)
            run.values[self._add(saved["name"], x.node)] = x
            inputs.append(x)
        return inputs

    def _add(self, name: str, node: Node) -> Node:
        if not isinstance(name, str) or name in self.nodes:
            raise ValueError(f"{name!r} is not a name, or is the name of two nodes")
        self.nodes[name] = node
        return node

    def _node(self, name: str) -> Node:
        if name not in self.nodes:
            raise ValueError(f"the node {name!r} is read before anything has made it")
        return self.nodes[name]

    def _repeat(self, saved: dict[str, Any], run: Interpreter) -> None:
        name, op, read = saved["name"], _op(saved), self.values.read
        inputs = tuple(self._node(x) if isinstance(x, str) else read(x) for x in saved["inputs"])
        # The op may have gained optional inputs since the file was saved.
        inputs += tuple(None for slot in op.inputs[len(inputs) :] if slot.kind == "optional")
        if len(inputs) != len(op.inputs) and not op.takes_list:
            raise ValueError(f"{op.signature} cannot take the {len(inputs)} inputs of {name!r}")
        attrs = {key: read(value) for key, value in saved.get("attributes", {}).items()}
        if _holds_range([inputs, attrs if op.builtin else None]):  # the op would spell it out
            raise ValueError(f"{name!r} is given a range, which {op.name} does not take")
        served = run.values[self._node(saved["gradient_of"])] if "gradient_of" in saved else None
        fields = {
            "name": name,
            "has_runtime_attrs": True,
            "differentiable": not saved.get("no_grad"),
            "assumes": tuple((a, b) for a, b in map(self.values.items, saved.get("assumes", []))),
            "layer": self.calls[saved["call"]] if "call" in saved else None,
            "gradient_of": None if served is None else served.node,
        }
        node = self._add(name, engine.new_node(op, inputs, attrs, self._spec(saved), **fields))
        made = run.repeat(node, symbolic=True)
        if not _may_be_equal(made.spec, node.spec):
            raise ValueError(f"{name!r} was saved as {node.spec}, but {op.name} gives {made.spec}")

    def _update(self, key: str, name: str, run: Interpreter) -> Update:
        buffer, value = self._tensor(key), run.values[self._node(name)]
        if not _may_be_equal(buffer.spec, value.spec._replace(dtype=buffer.dtype)):
            raise ValueError(f"{name!r} is {value.shape}, and does not fit the buffer {key!r}")
        return Update(buffer, value.node)


def _op(saved: dict[str, Any]) -> Op:
    op = registry[saved["op"]]
    if saved.get("own_op") and op.builtin:
        raise UnknownOpError(f"{op.name!r} was your own op, and is now the name of a built-in one.")
    return op


def _holds_range(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return (
        any(map(_holds_range, value))
        if isinstance(value, list | tuple)
        else isinstance(value, range)
    )


def _may_be_equal(a: Spec, b: Spec) -> bool:
    sizes = zip(a.shape, b.shape, strict=False)
    differ = any(isinstance(m, int) and isinstance(n, int) and m != n for m, n in sizes)
    return (a.ndim, a.dtype, a.lod_level) == (b.ndim, b.dtype, b.lod_level) and not differ
