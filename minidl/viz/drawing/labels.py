"""The words in a drawing: what each box, edge and frame is called."""

import re
from typing import NamedTuple

from minidl.compiler.fusion.meta_op import fused
from minidl.engine import Node
from minidl.graph.run import Run
from minidl.graph.text import infix
from minidl.viz.drawing.diagram import Box, Edge
from minidl.viz.drawing.outline import Group
from minidl.viz.formulas.names import Names, copies
from minidl.viz.lettering import counted, name_text


class Label(NamedTuple):
    name: str  # the learner's own, in bold
    rest: str  # what follows it on the first line
    shape: str = ""
    detail: str = ""

    @property
    def title(self) -> str:
        return self.name + self.rest


def group_label(group: Group) -> Label:
    times = {"loop": f" ×{group.times:,}", "turns": f" ×{group.times:,} more"}.get(group.kind, "")
    name, what = name_text(group.name), name_text(group.what) + times
    sign = " = " if group.kind == "call" else ": "
    return Label(name, sign + what if name else what)


def box_label(box: Box, names: Names) -> Label:
    node = box.nodes[-1]
    full = names.unique[node]
    name, is_own = full.text, full.is_own
    shape = name_text(str(node.shape)) if node.shape else "() scalar"
    shape += "" if node.dtype.kind == "f" else f" {node.dtype}"
    if box.fold:
        size = counted(len(box.nodes), "op") if len(box.nodes) > 1 else ""
        label = group_label(box.fold)
        return Label(names.inside(label.name, node.layer), label.rest, shape, size)
    if len(box.nodes) > 1:
        first = names.unique[box.nodes[0]].text
        span = f"{name_text(first)} … {name_text(name)}"
        return Label("", counted(len(box.nodes), box.role), detail=span)
    detail = counted(len(node.lod[-1]) - 1, "sequence") if node.lod else ""
    detail = detail or ("ragged" if node.spec.lod_level else "")
    if box.role != "forward":
        return Label(name_text(name), "", shape, detail)
    if node.op is fused:
        detail = name_text(f"{node.attrs['form']}: {_chain(node.attrs['parts'])}")
    names.look_from(node)
    call = names.call(node) if _shows_its_call(node) else ""
    axes = _new_axes(node, names.run)
    if not is_own:
        is_part = node.op.picture == "part" and names.is_named(node.inputs[0])  # as w[0] is
        call = names.call(node) if is_part else call
        return Label("", name_text(call or node.op.name), shape, detail or axes)
    name = names.inside(name.removesuffix(full.when), node.layer)
    layer = names.layer_of(node)
    detail = (
        detail
        or name_text("" if layer in (name, node.op.name) else layer)
        or _line(full.when)
        or axes
    )
    rest = "" if name == (call or node.op.name) else f" = {call or node.op.name}"
    return Label(name_text(name), name_text(rest), shape, detail)


def _new_axes(node: Node, run: Run) -> str:
    """Such as "head × query × key", on the box whose op brings those axes about."""

    def named(x: Node) -> list[str | None]:
        return [
            axis.name for axis, n in zip(run.axis_table[x].axes, x.shape, strict=True) if n != 1
        ]

    own = named(node) if len(node.shape) >= 3 else []  # working out axes reads the whole run
    if len(own) < 3 or None in own or any(named(x) == own for x in node.parents[:2]):
        return ""
    return name_text(" × ".join(map(str, own)))


def _line(when: str) -> str:
    """The line that tells a name from its namesakes. Its turn shows in where its box stands."""
    return name_text(re.sub(r"(, )?turn \d+$", "", when.strip(" ()")))


def _chain(ops: tuple[str, ...]) -> str:
    return " → ".join(ops if len(ops) <= 4 else [*ops[:2], f"{len(ops) - 3} more", ops[-1]])


def _shows_its_call(node: Node) -> bool:
    """No edge brings a constant, so `x * 2` is written out. So is arithmetic on single numbers."""
    has_constant = any(x is not None and not isinstance(x, Node) for x in node.inputs)
    return has_constant or (node.shape == () and infix(node.op) is not None)


def broadcast_mark(edge: Edge) -> str:
    """How many copies of the source an elementwise op pretends to have, if more than one."""
    node, position = edge.uses[0]
    if edge.target.fold or not node.op.family.is_elementwise:
        return ""
    count, along = copies(node.inputs[position].shape, node.shape)
    return "" if count == 1 else name_text(f"×{count} {along}".strip())


def operand_mark(edge: Edge) -> str:
    """Which operand the edge is, where swapping two would matter and could be misread."""
    node, position = edge.uses[0]
    if edge.target.fold or len(edge.uses) > 1 or len(node.parents) < 2:
        return ""
    slots = [slot.name for slot in node.op.inputs]
    has_roles = "weight" in slots or len(slots) - len(node.op.selectors) == 1 < len(slots)
    return "" if has_roles or node.op.commutes else str(position + 1)
