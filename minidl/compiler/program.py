"""A Program: one trace of a function, taken through every step of the compiler.

    trace -> passes -> lowering -> forward()
                           \\-> gradient program -> passes -> lowering -> backward()

Both functions work on bare arrays. call.py wraps them in tensors and a node.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from minidl import engine
from minidl.compiler.capture import Capture, FromArray
from minidl.compiler.codegen.emit import Writer
from minidl.compiler.codegen.lowering import open_small_groups, own_outputs
from minidl.compiler.gradient import (
    Gradient,
    gradient_program,
    with_inputs_that_it_reads,
)
from minidl.compiler.graphs import altered, arguments, memory_of, outputs_read_by, tensors_of
from minidl.compiler.guards.checker import Checker
from minidl.compiler.passes.buffer_reuse import buffer_reuse
from minidl.compiler.passes.dead_code import dead_code, without_checks
from minidl.compiler.pipeline import Pass
from minidl.compiler.report import Report, Stage, bytes_allocated
from minidl.compiler.unsure import Unsure
from minidl.core.errors import ArgumentError, GradientError, NoValueError
from minidl.engine import Node, Spec, Tensor
from minidl.graph.graph import Graph
from minidl.graph.interpreter import Interpreter

_MOST_BACKWARDS = 16  # one is written for each set of outputs that gradients arrive at


class Backward(NamedTuple):
    function: Callable[..., Any]  # (*gradients, *saved values, *leaves, *seeds) -> gradients
    reads: list[int]  # its saved values, by their place in (*arguments, *what forward returned)
    targets: list[tuple[int, Spec]]  # for each gradient, its argument's position and spec
    random: list[Node]
    leaves: list[Tensor]  # tensors that the rules brought along


class Program:
    def __init__(self, trace: Capture, passes: Sequence[Pass], rule_guards: Checker | None) -> None:
        self.passes, self.result, self.report = passes, trace.result, Report()
        self.traced = trace.graph
        self.graph = self.improve("forward", trace.graph, self.report)
        self.leaves = tensors_of(arguments(self.graph)[len(self.graph.inputs) :])
        self._leaf_nodes = [x.node for x in self.leaves]  # kept alive, so that no call remakes them
        self.buffers = [buffer for buffer, _ in self.graph.updates]
        self.random = [node for node in self.graph.nodes if node.op.random]
        flags = [*trace.wants, *(x.requires_grad for x in self.leaves)]
        self.wanted = tuple(position for position, flag in enumerate(flags) if flag)
        # The arguments whose `requires_grad` the function switches, as each call must do too.
        self.switches = [i for i, x in enumerate(trace.tensors) if x.requires_grad != flags[i]]
        self.takes_gradients = any(node.gradient_of for node in trace.graph.nodes)
        # A NumPy array comes back as a tensor, and so as a copy.
        arrays = [i for i, x in enumerate(trace.tensors) if type(x) is FromArray]
        self.views = [v for v in trace.views if not (type(v.base) is int and v.base in arrays)]
        self._viewed = [view.base for view in self.views if isinstance(view.base, int)]
        self.checks_arguments = bool(self.buffers or self.takes_gradients or self._viewed)
        # A learner's gradient rule reads its globals when backward runs, which is later.
        self.rule_guards = rule_guards

    def improve(self, program: str, graph: Graph, report: Report) -> Graph:
        for each in self.passes:
            graph = run_pass(each, graph, program, report)
        report.note_fusion(program, graph)
        return dead_code(graph)  # whatever the passes were, lowering must find nothing to drop

    @cached_property
    def code(self) -> "Code":
        """Written on first use: a call that is only being traced or drawn needs none."""
        return Code(self)

    @cached_property
    def plain_graph(self) -> Graph:
        """The graph as a learner gets it, to draw, run or save."""
        return without_checks(self.graph)

    def check_arguments(self, xs: Sequence[Tensor]) -> None:
        """The trace took them for unrelated, contiguous tensors. Raise Unsure if that matters."""
        if any(engine.share_memory(x, b) and x is not b for x in xs for b in self.buffers):
            raise Unsure("an argument is a view of a tensor that it edits")
        if not all(xs[position].is_contiguous() for position in self._viewed):
            raise Unsure("it may return a view of an argument that is not contiguous")
        if self.takes_gradients:
            read = (*xs, *tensors_of(self.traced.leaves))
            nodes = {x.node for x in read if x.requires_grad}
            oldest = min((node.order for node in nodes), default=0)
            sources = engine.ancestors([x for node in nodes for x in node.parents], since=oldest)
            if any(node.hooks for node in nodes) or not nodes.isdisjoint(sources):
                raise Unsure(
                    "it takes a gradient that may pass through a hook or an earlier computation"
                )

    def run_nodes(
        self, xs: Sequence[Tensor], seeds: Sequence[int], known: Sequence[int] = ()
    ) -> Interpreter:
        """Run the improved graph op by op, as eager code would. It stores no updates.

        After the arguments, `xs` has a value for each of the `known` outputs.
        """
        given = [*arguments(self.graph), *(self.graph.outputs[index] for index in known)]
        run = Interpreter(dict(zip(given, xs, strict=True)))
        drawn = dict(zip(self.random, seeds, strict=True)) if seeds else {}

        def step(node: Node) -> Tensor:
            return run.repeat(node, changes={"seed": drawn[node]} if node in drawn else None)

        return run.run([*self.graph.leaves, *self.graph.nodes], step)

    def __repr__(self) -> str:
        return f"<{len(self.graph.nodes)} compiled nodes>"


class Code:
    """A Program's generated functions. `forward` returns outputs, saved values, then updates."""

    def __init__(self, program: Program) -> None:
        self._program, self.writer, self._writing = program, Writer(), threading.Lock()
        self.report = report = program.report
        graph = run_pass(open_small_groups, program.graph, "forward", report)
        self._graph = graph = own_outputs(graph)
        self._given = given = arguments(graph)
        self.specs = [node.spec if node.spec.is_known else None for node in graph.outputs]
        self.differentiable = tuple(
            index for index, node in enumerate(graph.outputs) if node.wanted and program.wanted
        )
        self.computed_from = outputs_read_by(program.graph, self.differentiable)
        self.reread = {index for earlier in self.computed_from.values() for index in earlier}
        gradient = self._gradient(self.differentiable, report)
        needed = list(gradient.reads.values()) if gradient else []
        have = {*given, *graph.outputs}
        returned = [*graph.outputs, *(node for node in needed if node not in have)]
        self._places = {node: place for place, node in enumerate([*given, *returned])}

        final = run_pass(buffer_reuse, altered(graph, graph.nodes, returned), "forward", report)
        self.forward = self.writer.function("forward", final)
        report.bytes_before += bytes_allocated(program.traced)
        report.bytes_after += bytes_allocated(final)
        self._backwards = {self.differentiable: gradient and self._write(gradient, report)}

        # The arguments and outputs that backward reads, and so must find unedited.
        owner = memory_of(graph)
        read = {owner[node] for node in needed}
        ends = [*given, *graph.outputs]
        self.watched = [place for place, node in enumerate(ends) if owner[node] in read]
        self.watched_outputs = [place - len(given) for place in self.watched if place >= len(given)]
        self._kept = {self._places[node] for node in needed}
        self.unread = [p for p in range(len(given), len(ends)) if p not in self._kept]
        self.ragged = [place for place, node in enumerate(given) if node.spec.lod_level]
        changing = set(map(id, program.buffers))
        first = len(graph.inputs)
        self.changing = [i for i, x in enumerate(program.leaves, first) if id(x) in changing]

    def _gradient(self, outputs: tuple[int, ...], report: Report) -> Gradient | None:
        if not outputs:
            return None
        wanted = [self._given[position] for position in self._program.wanted]
        try:
            gradient = gradient_program(self._graph, outputs, wanted)
        except (GradientError, NoValueError) as error:
            # It may never be asked for. If it is, the engine runs the rules and has the last word.
            report.notes.append(f"Backward will run op by op. {error}")
            return None
        if gradient is None:
            return None
        graph = self._program.improve("backward", gradient.graph, report)
        graph = own_outputs(run_pass(open_small_groups, graph, "backward", report))
        report.bytes_before += bytes_allocated(gradient.graph)
        return with_inputs_that_it_reads(gradient, graph)

    def _write(self, gradient: Gradient, report: Report) -> Backward:
        graph = run_pass(buffer_reuse, gradient.graph, "backward", report)
        report.bytes_after += bytes_allocated(graph)
        function = self.writer.function(self.writer.refer("backward", None), graph)
        return Backward(
            function,
            [self._places[node] for node in gradient.reads.values()],
            [(self._places[node], node.spec) for node in gradient.targets],
            [node for node in graph.nodes if node.op.random],
            tensors_of(arguments(graph)[len(graph.inputs) :]),
        )

    def backward(self, outputs: tuple[int, ...]) -> Backward | None:
        """The function for gradients that arrive at just these outputs, if there can be one.

        Zeros for the other outputs would not do: 0 times an infinite slope is NaN.
        """
        if outputs not in self._backwards:
            if len(self._backwards) >= _MOST_BACKWARDS:
                return None
            with self._writing:  # two threads must not choose the same names
                self._backwards[outputs] = self._another_backward(outputs)
        return self._backwards[outputs]

    def _another_backward(self, outputs: tuple[int, ...]) -> Backward | None:
        gradient = self._gradient(outputs, Report())
        if gradient is None:
            return None
        is_saved = all(self._places.get(node) in self._kept for node in gradient.reads.values())
        return self._write(gradient, Report()) if is_saved else None


def run_pass(each: Pass, graph: Graph, program: str, report: Report) -> Graph:
    name, after = getattr(each, "__name__", type(each).__name__), each(graph)
    if not isinstance(after, Graph):
        raise ArgumentError(f"The pass {name} must return a Graph, not {type(after).__name__}.")
    for role in ("inputs", "outputs"):
        if [x.spec for x in getattr(graph, role)] != [x.spec for x in getattr(after, role)]:
            raise ArgumentError(f"The pass {name} changed the graph's {role}. It must keep them.")
    report.passes.append(Stage(program, name, graph, after))
    return after
