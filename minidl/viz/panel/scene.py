"""What one step puts on the table: its operands, the signs between them, and its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from minidl import engine
from minidl.diagnose.indexing import Index, copied_into, one_cell
from minidl.diagnose.why import probe
from minidl.diagnose.why.cells import Why
from minidl.engine import Array, Node, Tensor, array_of
from minidl.graph.run import Step
from minidl.ops.labelling import Labelling
from minidl.viz.formulas.formula import Formula
from minidl.viz.grids.grid import Grid
from minidl.viz.grids.overlays import Band, sequence_bands


@dataclass(eq=False)
class Figure:
    """One tensor of a step. `explain(index, check)` answers a click on one of its cells."""

    tensor: Tensor
    caption: str
    role: str
    explain: Callable[[Index, bool], Why]
    sign: str = ""  # what is written before it
    part: Node | None = None  # its node in the formula
    marks: Array | None = None  # outlined until a cell is picked
    faded: Array | None = None
    bands: list[Band] = field(init=False)
    labelling: Labelling | None = None  # its axes
    is_frozen: bool = False  # a parameter that does not learn
    is_data: bool = False  # not made by learned weights, so an image is a photo
    grid: Grid | None = None  # how it is drawn, once the scene is laid out

    def __post_init__(self) -> None:
        self.bands = sequence_bands(engine.lod_of(self.tensor))


@dataclass
class Scene:
    step: Step
    heading: str
    sentence: str
    operands: list[Figure]
    result: Figure
    formula: Formula | None = None
    running_sum: list[Figure] = field(default_factory=list)  # what came earlier, and the total
    note: str = ""  # how to read the picture
    links: list[list[tuple[int, int]]] | None = None  # the sizes that match, once worked out
    picks_itself: bool = True  # explain one cell before any is clicked
    first_pick: Index | None = None  # which one, if not the largest

    @property
    def figures(self) -> list[Figure]:
        return [*self.operands, self.result, *self.running_sum]

    def token(self, figure: Figure, index: Sequence[int]) -> str:
        """What a click on that cell sends."""
        return f"{self.figures.index(figure)}:{','.join(map(str, index))}"

    def marks(self, figure: Figure, index: Index, why: Why) -> dict[Figure, Array]:
        """The cells to outline when this one is picked."""
        cell = one_cell(figure.tensor.shape, index)
        if self.running_sum and figure is self.running_sum[-1]:
            return dict.fromkeys([self.result, *self.running_sum], cell)
        if figure is not self.result or self.formula is None:
            return {figure: cell}
        marks = {figure: cell}
        for operand in self.operands:
            if (mask := _took_part(self.formula, operand, cell, why)) is not None:
                marks[operand] = np.broadcast_to(mask, operand.tensor.shape)
        return marks


def _took_part(formula: Formula, figure: Figure, cell: Array, why: Why) -> Array | None:
    part, raw = figure.part, formula.raw
    if part is None:
        return None
    if part in raw.inputs and raw.op.family.is_elementwise:
        copies = np.broadcast_to(cell, raw.shape) if raw.spec.is_known else cell
        return copied_into(copies, part.shape)
    base = formula.viewed(part)
    if base is None and part.shape == cell.shape:  # such as softmax(scores)
        return cell
    if base is None or (operand := formula.operands[base]).key not in why.sources:
        return None
    with probe.aside():
        mask = probe.holding(why.sources[operand.key].mask, operand.value)
        return array_of(formula.evaluate(part, {base: mask}))
