"""Tell each figure of a step what its axes are. A gradient has those of its tensor."""

from minidl.engine import Leaf, Node, ancestors
from minidl.graph.axes import AxisTable
from minidl.graph.run import Run
from minidl.ops.labelling import Labelling
from minidl.viz.panel.figures import Figure, Scene

_MOST_ROWS = 4096  # that are labelled with their right answers


def name_axes(scene: Scene, run: Run) -> None:
    node, use, table = scene.step.node, scene.step.handoff, run.axis_table
    operands = scene.formula.operands if scene.formula else {}
    given = {part: table[operand.node] for part, operand in operands.items()}
    parts = [figure.part for figure in scene.operands if figure.part]
    # What a rule works out on its way, such as c.T, is not in the Run.
    inner = AxisTable(ancestors([*given, *parts]), given)
    for figure in scene.figures:
        if figure.part is None:
            own = node.inputs[use.position] if use else node
            found = table[own]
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
    if not any(figure.labelling and figure.labelling.values for figure in scene.figures):
        _add_right_answers(scene, run, node)


def _add_right_answers(scene: Scene, run: Run, node: Node) -> None:
    """Where a loss's targets are not on show, its rows say them, as in "sat → on"."""
    for targets in node.parents:
        names = run.axis_table[targets].values
        if names and len(targets.shape) == 1 and targets.shape[0] <= _MOST_ROWS:
            answers = [
                names[i] if 0 <= i < len(names) else "–" for i in run.values[targets].tolist()
            ]
            for figure in scene.figures:
                if figure.tensor.shape == (len(answers), len(names)):
                    _extend_rows(figure, answers)


def _extend_rows(figure: Figure, answers: list[str]) -> None:
    if figure.labelling and figure.labelling.axes[1].kind == "class":
        rows, columns = figure.labelling.axes
        asked = rows.labels or range(len(answers))
        labels = tuple(f"{a} → {b}" for a, b in zip(asked, answers, strict=True))
        figure.labelling = Labelling((rows._replace(labels=labels), columns))
