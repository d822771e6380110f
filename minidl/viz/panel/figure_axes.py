"""Tell each figure of a step what its axes are. A gradient has those of its tensor."""

from minidl.engine import Leaf, Node, ancestors
from minidl.graph.axes import AxisTable
from minidl.graph.run import Run
from minidl.viz.panel.scene import Scene


def name_axes(scene: Scene, run: Run) -> None:
    node, use, table = scene.step.node, scene.step.handoff, run.axis_table
    operands = scene.formula.operands if scene.formula else {}
    given = {part: table[operand.node] for part, operand in operands.items()}
    parts = [figure.part for figure in scene.operands if figure.part]
    # What a rule works out on its way, such as c.T, is not in the Run.
    inner = AxisTable(ancestors([*given, *parts]), given)
    for figure in scene.figures:
        if figure.part is None:
            own: Node | None = use.source if use else node
            found = table[use.source if use else node]
        else:
            own = operands[figure.part].node if figure.part in operands else None
            found = given.get(figure.part) or inner[figure.part]
            if figure.part.shape != figure.tensor.shape:  # it is drawn broadcast
                found = table[node]._replace(values=None)
        if len(found.axes) == figure.tensor.ndim:
            figure.labelling = found
        if own is not None and figure.role != "backward":
            is_learned = run.values[own].requires_grad
            figure.is_frozen = own in run.parameters and not is_learned
            figure.is_data = own not in run.parameters and (isinstance(own, Leaf) or not is_learned)
