"""Code generation: a graph becomes a Python function with one line of NumPy for each node.

The code is made only of words that we chose, and of numbers. A learner's names appear in comments,
escaped, and any other value of theirs is handed over as an object, never as text.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from minidl import engine
from minidl.compiler.codegen import blocks, kernels
from minidl.compiler.fusion.grouping import is_reduction
from minidl.compiler.fusion.meta_op import fused, run_parts
from minidl.compiler.graphs import (
    altered,
    arguments,
    bytes_of,
    is_constant,
    memory_of,
    results,
    size_sources,
)
from minidl.compiler.passes.buffer_reuse import buffer_reuse, last_readers
from minidl.core.features.runtime_attributes import resolve
from minidl.core.features.sizes import evaluate
from minidl.engine import Node, array_of
from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.trace import trace
from minidl.ops.linalg import mmul

Role = Literal["whole", "block to store", "block to reduce"]

# On a single number, a ufunc's call costs twenty times what the operator does.
_OPERATORS = {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/"}
# These two are three times faster between two arrays than between an array and a number.
_SLOW_WITH_A_NUMBER = (np.maximum, np.minimum)
_WORTH_FREEING = 1 << 14  # bytes
_ONE_BLOCK = "# Each array here is one block. The shapes in the comments are those of the whole."


class Writer:
    """Writes functions, and holds what they refer to: kernels, constants and attributes."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.scope: dict[str, Any] = {"np": np, "resolve": resolve, "evaluate": evaluate}
        self.scope |= {"map_blocks": blocks.map_blocks, "reduce_blocks": blocks.reduce_blocks}
        self.scope |= {"expect": kernels.expect, "expect_equal": kernels.expect_equal}
        self.scope |= {"filled_like": blocks.filled_like}
        self._names: dict[Any, str] = {}

    @property
    def source(self) -> str:
        return "\n\n\n".join(self.texts) + "\n"

    def function(self, name: str, graph: Graph, role: Role = "whole") -> Callable[..., Any]:
        """Write `name(*arguments, *seeds)`, which returns the graph's results as a tuple."""
        text = _Function(self, graph, role).text(name)
        self.texts.append(text)
        exec(compile(text, f"<minidl {name}>", "exec"), self.scope)
        made: Callable[..., Any] = self.scope[name]
        return made

    def refer(self, word: str, value: Any, key: Any = None) -> str:
        """A name under which the code finds `value`. The same `key` gets the same name again."""
        if key is not None and key in self._names:
            return self._names[key]
        name, count = word, 1
        while name in self.scope:
            count += 1
            name = f"{word}_{count}"
        self.scope[name] = value
        if key is not None:
            self._names[key] = name
        return name

    def literal(self, value: Any) -> str:
        kind = type(value)
        if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
            return repr(value)
        if kind is tuple:
            return _tuple([self.literal(item) for item in value])
        if kind is slice:
            return f"slice{self.literal((value.start, value.stop, value.step))}"
        if isinstance(value, np.dtype):
            return self.refer(value.name, value, key=("dtype", value.name))
        return self.refer(repr(value) if kind is float and value > 0 else "setting", value)


class _Function:
    """The text of one function. Arguments are x1, x2, ... and computed values v1, v2, ..."""

    def __init__(self, writer: Writer, graph: Graph, role: Role) -> None:
        self.writer, self.graph = writer, graph
        self.overwrites: dict[Node, Node] = getattr(graph, "overwrites", {})
        self.is_block, self.into_out = role != "whole", role == "block to store"
        self.names = {node: f"x{i}" for i, node in enumerate(arguments(graph), 1)}
        for leaf in filter(is_constant, graph.leaves):
            x: Any = leaf.tensor
            self.names[leaf] = writer.refer("constant", x if engine.lod_of(x) else array_of(x))
        self.names |= {node: f"v{i}" for i, node in enumerate(graph.nodes, 1)}
        random = [node for node in graph.nodes if node.op.random]
        self.seeds = {node: f"seed{i}" for i, node in enumerate(random, 1)}
        self.tells = size_sources([*graph.inputs, *graph.nodes])
        self.known: set[str] = set()

    def text(self, name: str) -> str:
        graph, given = self.graph, arguments(self.graph)
        parameters = [self.names[node] for node in given] + list(self.seeds.values())
        if self.into_out:
            parameters.append("out")
        lines = [_ONE_BLOCK] if self.is_block else []
        lines += [f"# {self.names[node]}: {_remark(node)}" for node in given]
        if self.tells:
            lines.append("sizes = {}  # those that depend on the data")
        lines += [line for node in given for line in self._learn_sizes(node)]
        freed = self._freed()
        for node in graph.nodes:
            lines.append(f"{self.names[node]} = {self._expression(node)}  # {_remark(node)}")
            lines += [*self._learn_sizes(node), *self._checks(node)]
            if node in freed:
                lines.append("del " + ", ".join(freed[node]))
        if not self.into_out:
            lines.append(f"return {_tuple([self.names[node] for node in results(graph)])}")
        elif not self._writes_out(graph.nodes[-1]):
            lines.append(f"out[...] = {self.names[graph.nodes[-1]]}")
        return "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines])

    def _freed(self) -> dict[Node, list[str]]:
        """After each node, the names to forget, so that the next array can have their memory."""
        owner, last = memory_of(self.graph), last_readers(self.graph)
        names: dict[Node, list[str]] = {}  # for each piece of memory
        freed: dict[Node, list[str]] = {}
        for node in self.graph.nodes:
            names.setdefault(owner[node], []).append(self.names[node])
            if node in self.overwrites:  # one array, and so one name for it
                self.names[node] = self.names[self.overwrites[node]]
                names[node] = names.pop(self.overwrites[node])
        for memory, known_as in names.items():
            is_small = memory.spec.is_known and bytes_of(memory) < _WORTH_FREEING
            if memory in last and not is_small:
                freed.setdefault(last[memory], []).extend(known_as)
        return freed

    def _learn_sizes(self, node: Node) -> list[str]:
        lines = []
        for axis, size in enumerate(node.shape):
            name = getattr(size, "name", None)
            if name and name not in self.known:
                self.known.add(name)
                key = self.writer.refer("size", name, key=("size", name))
                lines.append(f"sizes[{key}] = {self.names[node]}.shape[{axis}]")
        return lines

    def _checks(self, node: Node) -> list[str]:
        refer, lines = self.writer.refer, []
        for pair in node.assumes:
            sizes = ", ".join(f"evaluate({refer('size', size)}, sizes)" for size in pair)
            lines.append(f"expect_equal({sizes})")
        if not node.op.builtin and not self.is_block:
            lines.append(f"expect({self.names[node]}, {refer('spec', node.spec)})")
        return lines

    def _expression(self, node: Node) -> str:
        if node.op is fused and blocks.runs_in_blocks(node):
            return self._in_blocks(node)
        if node.op is mmul and all(map(_is_matrix, node.inputs)) and not _is_ragged(node):
            a, b = map(self._operand, node.inputs)  # the kernel's first case, written out
            return (
                f"{a}{'.T' * node.attrs['transpose_a']}.dot({b}{'.T' * node.attrs['transpose_b']})"
            )
        call = _inlined(node)
        return self._kernel(node) if call is None else self._ufunc(node, call)

    def _operand(self, x: Any) -> str:
        return self.names[x] if isinstance(x, Node) else self.writer.literal(x)

    def _as_array(self, x: Any) -> str:
        """NumPy gives a 0-d result as a scalar, and a kernel is promised an array."""
        is_scalar = isinstance(x, Node) and not x.shape
        return f"np.asarray({self.names[x]})" if is_scalar else self._operand(x)

    def _writes_out(self, node: Node) -> bool:
        return self.into_out and node is self.graph.nodes[-1] and _inlined(node) is not None

    def _out(self, node: Node) -> list[str]:
        if self._writes_out(node):
            return ["out=out"]
        return [f"out={self.names[node]}"] if node in self.overwrites else []

    def _ufunc(self, node: Node, call: kernels.UfuncCall) -> str:
        given = node.attrs | {s.name: x for s, x in zip(node.op.inputs, node.inputs, strict=True)}
        values = [given[each] if isinstance(each, str) else each for each in call.arguments]
        operands = [self._operand(value) for value in values]
        is_number = not node.shape and node.dtype.kind == "f"
        if is_number and call.ufunc in _OPERATORS and any(isinstance(x, Node) for x in values):
            return f" {_OPERATORS[call.ufunc]} ".join(operands)
        if call.ufunc in _SLOW_WITH_A_NUMBER and len(node.parents) == 1 and self._fits_cache(node):
            like = self.names[node.parents[0]]
            operands = [x if x == like else f"filled_like({like}, {x})" for x in operands]
        return f"np.{call.ufunc.__name__}({', '.join(operands + self._out(node))})"

    def _fits_cache(self, node: Node) -> bool:
        """Whether the line works on a float array that is neither tiny nor too large to copy."""
        size = node.spec.numel if node.spec.is_known and node.dtype.kind == "f" else 0
        return size >= 1 << 14 and (self.is_block or size <= blocks.LARGE)

    def _kernel(self, node: Node) -> str:
        op, writer = node.op, self.writer
        word = f"{op.name}_kernel" if op.builtin else "your_kernel"
        if _is_ragged(node):
            depth = node.spec.lod_level
            name = writer.refer(f"ragged_{word}", kernels.on_sequences(op, depth), (op, depth))
        else:
            is_safe = (op.fresh or _shrinks(node)) and node.shape != ()  # one number is no array
            name = writer.refer(word, op.kernel if is_safe else kernels.owning(op), (op, is_safe))
        inputs = op.grouped([self._as_array(x) for x in node.inputs])
        words = [f"[{', '.join(x)}]" if isinstance(x, list) else x for x in inputs]
        attrs = {k: v for k, v in node.attrs.items() if not (op.random and k == "seed")}
        if node.has_runtime_attrs:
            pairs = writer.refer("settings", tuple(attrs.items()))
            words.append(f"**dict(resolve({pairs}, {'sizes' if self.tells else '{}'}))")
        elif op.builtin and op is not fused:
            words += [
                f"{key}={writer.literal(value)}"
                for key, value in attrs.items()
                if value is not op.attributes[key].default or _is_ragged(node)
            ]
        elif attrs:
            words.append(f"**{writer.refer('settings', attrs)}")
        if op.random:
            words.append(f"seed={self.seeds[node]}")
        return f"{name}({', '.join(words)})"

    def _in_blocks(self, node: Node) -> str:
        """Write the group's function for one block, and return the call that loops over them."""
        writer, inputs = self.writer, [Input.like(x.spec, x.name) for x in node.inputs]
        body = trace(lambda *xs: run_parts(list(xs), **node.attrs), *inputs)
        last = body.nodes[-1]
        reduces = is_reduction(last.op)
        body = buffer_reuse(altered(body, body.nodes[:-1], last.parents) if reduces else body)
        if not reduces:
            body.overwrites.pop(last, None)  # it writes straight into the result
        name = writer.refer("block", None)
        writer.function(name, body, "block to reduce" if reduces else "block to store")
        shape = last.inputs[0].shape if reduces else last.shape
        words = [name, f"[{', '.join(map(self._as_array, node.inputs))}]", writer.literal(shape)]
        words += [writer.literal(node.dtype), f"block={_block_size(body, node)}"]
        if not reduces:
            return f"map_blocks({', '.join(words + self._out(node))})"
        word = f"{last.op.name}_op" if last.op.builtin else "your_op"
        words += [f"op={writer.refer(word, last.op, ('op', last.op))}"]
        words += [f"attrs={writer.refer('settings', last.attrs)}"]
        return f"reduce_blocks({', '.join(words)}).reshape({writer.literal(node.shape)})"


def _is_ragged(node: Node) -> bool:
    return bool(node.op.reads_lod) or any(x.spec.lod_level for x in (node, *node.parents))


def _is_matrix(x: Node) -> bool:
    return len(x.shape) == 2 and x.spec.is_known and x.spec.numel > 1


def _shrinks(node: Node) -> bool:
    """Whether one of our reductions joins elements, and so cannot hand back its input."""
    is_known = node.op.builtin and is_reduction(node.op) and node.inputs[0].spec.is_known
    return is_known and node.spec.numel < node.inputs[0].spec.numel


def _inlined(node: Node) -> kernels.UfuncCall | None:
    return None if _is_ragged(node) or node.has_runtime_attrs else kernels.ufunc_call(node.op)


def _block_size(body: Graph, group: Node) -> int:
    """As many elements as fit, given how many of the group's values are alive at once."""
    last, alive, peak = last_readers(body), 0, 1
    computed = {node for node in body.nodes if node.shape}
    for node in filter(computed.__contains__, body.nodes):
        alive += node.dtype.itemsize
        hidden = 0 if _inlined(node) else 3  # a guess at the values inside a longer kernel
        peak = max(peak, alive + hidden * node.dtype.itemsize)
        alive -= sum(x.dtype.itemsize for x in set(node.parents) & computed if last.get(x) is node)
    if body.outputs[0].shape != group.shape and group.spec.numel > 1024:
        peak += 6 * body.outputs[0].dtype.itemsize  # partial results can be as large as a block
    return min(max(blocks.BYTES_A_THREAD // peak // 1024, 1) * 1024, blocks.BLOCK)


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _remark(node: Node) -> str:
    """A node's name and shape for a comment. Escaped, so that no name can start a new line."""
    return f"{node.name} {node.shape}".encode("unicode_escape").decode()
