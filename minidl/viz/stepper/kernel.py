"""Stepping into a tuned kernel: a run of its plain definition, on the same numbers."""

from dataclasses import replace
from typing import Any

from minidl import engine
from minidl.engine import Leaf, Node, Tensor, array_of, using, wrap
from minidl.graph.input import Input
from minidl.graph.recording import record
from minidl.graph.run import Run, Step


def can_step_into(step: Step) -> bool:
    if isinstance(step.node, Leaf):
        return False
    if step.phase == "backward" and (step.handoff is None or step.node.dtype.kind != "f"):
        return False
    return step.node.op.plain is not None


def record_definition(outer: Run, step: Step) -> tuple[Run, Run]:
    """The whole run, and the part of it to show: the definition's steps in this phase.

    Backward, the definition is closed with `(result * incoming).sum()`. Near these inputs that
    moves exactly as the real loss does, so every gradient and every check inside is true.
    """
    node, closing = step.node, list[Node]()
    wanted = {node.inputs[position] for position in node.wanted}
    operands = {x: _leaf(outer, x, x in wanted) for x in node.parents}

    def definition() -> Tensor:
        inputs = [operands[x] if isinstance(x, Node) else x for x in node.inputs]
        plain: Any = node.op.plain
        with using(repeating=node):  # the new nodes come from the line that called the kernel
            result: Tensor = plain(*node.op.grouped(inputs), **node.attrs)
            result.named(outer.names[node].text)
            if step.handoff is None:
                return result
            incoming = step.handoff.incoming.detach()
            closing.append(result.node)
            return (result * incoming).sum().named(outer.names[outer.outputs[0]].text)

    whole = record(definition, backward=step.handoff is not None)
    hidden: set[Node] = set()
    if closing:
        product = whole.outputs[0].inputs[0]
        hidden = {whole.outputs[0], product, product.inputs[1]}
    nodes = [x for x in whole.nodes if x not in hidden]
    steps = [s for s in whole.steps if s.phase == step.phase and s.node not in hidden]
    parameters = {outer.names[x].text for x in operands if x in outer.parameters}
    whole.parameters |= {x for x in nodes if whole.names[x].text in parameters}
    return whole, replace(whole, nodes=nodes, steps=steps, notes=[])


def _leaf(outer: Run, node: Node, requires_grad: bool) -> Tensor:
    x, name = outer.values[node], outer.names[node].text
    if x.is_symbolic:
        return Input.like(x.spec, name, requires_grad)
    return wrap(array_of(x), x.spec, engine.lod_of(x)).requires_grad_(requires_grad).named(name)
