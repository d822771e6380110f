"""A derivation: an op's definition, or one of its gradient rules, as a small graph of plain ops.

No formula is written down anywhere. The code is run on tensors without data, and the ops that it
makes are kept. The stepper spells them in names, and `why` in numbers, so neither can drift.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from minidl import engine
from minidl.diagnose.why import probe
from minidl.engine import Handoff, Leaf, Node, Op, Tensor, array_of, wrap
from minidl.graph.interpreter import between
from minidl.ops.linalg import mmul


@dataclass
class Derivation:
    # Each operand's position among the op's inputs. The output and its gradient follow those.
    operands: dict[Node, int]
    raw: Node  # the last op
    result: Node  # the same, with broadcasting summed out
    is_textbook: bool = False  # some of it stands for code that is written otherwise

    @property
    def nodes(self) -> list[Node]:
        return between(self.operands, [self.result])


def of_call(node: Node, values: Sequence[Any]) -> Derivation:
    """Just the op, on stand-ins for its inputs."""
    given = _stand_ins(values)
    sources = tuple(x.node if isinstance(x, Tensor) else x for x in given)
    root = Node(node.op, sources, node.attrs, node.spec)
    return _tidied(_keys(given), root, root, root.order, opens=lambda op: False)


def of_definition(node: Node, values: Sequence[Any], textbook: bool = True) -> Derivation | None:
    """The op in simpler ops, if it has a definition: a textbook's, or else one that can run."""
    define = (textbook and node.op.as_written) or node.op.plain
    if define is None:
        return None
    started, given = engine.tick(), _stand_ins(values)
    try:
        with probe.aside(grad_enabled=False), engine.taping():
            root = define(*node.op.grouped(given), **node.attrs).node
            return _tidied(_keys(given), root, root, started)
    except Exception:  # a learner's definition may need data
        return None


def of_rule(use: Handoff, values: Sequence[Any], textbook: bool = True) -> Derivation:
    """The rule that made a handoff. `values` are the op's inputs, and then its output."""
    node, shape = use.node, use.source.shape
    is_rewritten = textbook and node.op.slot_of(use.position) in node.op.rules_as_written
    if is_rewritten:
        written = copy.copy(node.op)
        written.rules = node.op.rules_as_written
        node = node.copy(node.inputs, op=written)
    read = set(probe.rule_inputs(node, use.position))
    needed = [x if k in read or not isinstance(x, Tensor) else None for k, x in enumerate(values)]

    def run(with_data: bool) -> Derivation:
        started, given = engine.tick(), _stand_ins([*needed, use.incoming], with_data)
        with probe.aside(grad_enabled=False), engine.taping(not with_data):
            raw = probe.run_rule(node, use.position, given)
            result = engine.sum_to(raw, shape)
        opens = is_kernel if textbook else lambda op: False
        found = _tidied(_keys(given), raw.node, result.node, started, opens)
        found.is_textbook |= is_rewritten
        return found

    try:
        return run(with_data=False)
    except Exception:  # a learner's rule may use an op with no shape rule, or look at the numbers
        return run(with_data=True)


def is_kernel(op: Op) -> bool:
    """Is it only a quick way to compute something, and no idea of its own as softmax is?"""
    return not op.notation and (op.name.endswith("_grad") or bool(op.plain and not op.rules))


def _stand_ins(values: Sequence[Any], with_data: bool = False) -> list[Any]:
    """Whole numbers keep their data, so that a definition can see whether any label is ignored."""

    def stand_in(x: Tensor) -> Tensor:
        keeps_data = not x.is_symbolic and (with_data or x.dtype.kind in "iu")
        return probe.holding(array_of(x), x) if keeps_data else wrap(None, x.spec)

    return [stand_in(x) if isinstance(x, Tensor) else x for x in values]


def _keys(given: Sequence[Any]) -> dict[Node, int]:
    return {x.node: k for k, x in enumerate(given) if isinstance(x, Tensor)}


def _tidied(
    operands: Mapping[Node, int],
    raw: Node,
    result: Node,
    started: int,
    opens: Callable[[Op], bool] = is_kernel,
) -> Derivation:
    """With kernels opened into their definitions, and the transposes that mmul does by a flag."""
    became: dict[Any, Node] = {}
    is_textbook = False
    for node in between(operands, [result]):
        if isinstance(node, Leaf) or node.order < started:  # the learner's own: leave it
            continue
        inputs, attrs = [became.get(x, x) for x in node.inputs], node.attrs
        if opens(node.op) and (define := node.op.as_written or node.op.plain):
            since, is_textbook = engine.tick(), True
            with probe.aside(grad_enabled=False), engine.taping():
                root = define(*node.op.grouped(list(map(_tensor, inputs))), **attrs).node
            known = dict.fromkeys([x for x in inputs if isinstance(x, Node)], 0)
            became[node] = _tidied(known, root, root, since).result
            continue
        if node.op is mmul:
            flips = attrs["transpose_a"], attrs["transpose_b"]
            inputs = [_flipped(x) if flip else x for x, flip in zip(inputs, flips, strict=True)]
            attrs = dict.fromkeys(attrs, False)
        became[node] = node.copy(inputs, attrs=attrs)
    return Derivation(dict(operands), became.get(raw, raw), became.get(result, result), is_textbook)


def _tensor(x: Any) -> Any:
    if isinstance(x, Leaf) and x.tensor is not None and x.tensor.node is x:
        return x.tensor
    return engine.tensor_for(x) if isinstance(x, Node) else x


def _flipped(node: Node) -> Node:
    if len(node.shape) < 2:
        return node
    with probe.aside():
        return engine.tensor_for(node).transpose(-1, -2).node
