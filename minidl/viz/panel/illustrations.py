"""Extra help for the ops that people get wrong: pieces, copies, masks and windows.

Every op gets the cells behind one result outlined, which is already the picture of a row meeting a
column, or of a window. What is added here only labels and shades. It computes no result.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from minidl.diagnose.indexing import Index, broadcast_from, one_cell
from minidl.diagnose.why.cells import Why
from minidl.engine import Leaf, array_of, wrap
from minidl.viz.formulas.names import Names, copies
from minidl.viz.grids.overlays import MOST_BANDS, Band
from minidl.viz.panel.figure_axes import name_axes
from minidl.viz.panel.scene import Figure, Scene


def illustrate(scene: Scene, names: Names) -> None:
    node = scene.step.node
    if scene.result.tensor.is_symbolic:
        return
    if scene.formula is not None and not isinstance(node, Leaf):
        _add_help(scene, names)
    name_axes(scene, names.run)


def _add_help(scene: Scene, names: Names) -> None:
    node = scene.step.node
    if node.op.family.is_elementwise or node.op.picture == "copies":
        (_summed_copies if scene.step.handoff else _copies)(scene, names)
    if node.op.picture in _PICTURES:
        _PICTURES[node.op.picture](scene, names)
    if node.op.dead_at_zero:
        _mask(scene, names)
    if node.op.reads_lod:
        _sequences(scene)


def _output_side(scene: Scene) -> Figure | None:
    """The figure that is laid out like the op's output: the result, or the incoming gradient."""
    if scene.step.handoff is None:
        return scene.result
    return next((f for f in scene.operands if f.tensor is scene.step.handoff.incoming), None)


def _repeats(small: tuple[int, ...], large: tuple[int, ...]) -> str:
    """What broadcasting from one shape to the other fills, in words."""
    count, along = copies(small, large)
    return f"{count:,} {along or 'places'}"


def _copies(scene: Scene, names: Names) -> None:
    """Show a broadcast operand at full size, with its copies pale."""
    shape = scene.result.tensor.shape
    stretched = [f for f in scene.operands if 0 < f.tensor.spec.numel < math.prod(shape)]
    for figure in stretched:
        small = figure.tensor.shape
        is_copy = np.ones(shape, bool)
        is_copy[(*[slice(1)] * (len(shape) - len(small)), *map(slice, small))] = False
        scene.note = "Pale cells are copies made by broadcasting. They take no memory."
        if scene.step.node.op.picture == "copies":
            scene.result.faded = is_copy
            continue
        figure.caption += f", copied to {_repeats(small, shape)}"
        figure.tensor = wrap(np.broadcast_to(array_of(figure.tensor), shape))
        figure.faded, figure.bands = is_copy, []
        figure.explain = partial(_explain_original, figure.explain, small)


def _explain_original(explain: Callable[..., Why], shape: Index, index: Index, check: bool) -> Why:
    """A click on a copy asks about the cell that it is a copy of."""
    return explain(broadcast_from(index, shape), check)


def _summed_copies(scene: Scene, names: Names) -> None:
    node, piece = scene.step.node, scene.result.tensor
    if 0 < piece.spec.numel < node.spec.numel and scene.step.handoff:
        source = names.of(scene.step.handoff.source).words
        places = _repeats(piece.shape, node.shape)
        scene.note = f"{source} was copied to {places}, so the copies' gradients are summed."
        scene.result.sign = scene.result.sign.replace("→", "→ Σ →")


def _pieces(scene: Scene, names: Names) -> None:
    node, whole, use = scene.step.node, _output_side(scene), scene.step.handoff
    if whole is None:
        return
    axis = node.attrs["axis"] % len(node.shape)
    # As in PyTorch, a piece may be the empty vector, whatever the shape of the others.
    sizes = (0 if x.shape == (0,) else x.shape[axis] for x in node.inputs)
    spans = list(pairwise(accumulate(sizes, initial=0)))
    shown = zip(spans[:MOST_BANDS], node.inputs, strict=False)
    pieces = [Band(axis, *span, names.of(x).words) for span, x in shown]
    whole.bands = pieces + [band for band in whole.bands if band.axis != axis]
    if use:
        whole.marks = np.zeros(node.shape, bool)
        whole.marks[(*[slice(None)] * axis, slice(*spans[use.position]))] = True
        scene.note = f"The outlined piece came from {names.of(use.source).words}."
        scene.picks_itself = False
    else:
        scene.note = "Nothing is computed: each cell is copied into its piece."


def _part(scene: Scene, names: Names) -> None:
    whole = scene.result if scene.step.handoff else scene.operands[0]
    whole.marks = one_cell(whole.tensor.shape, scene.step.node.attrs["key"])
    scene.note = "The outlined cells are the ones taken."
    if scene.step.handoff:
        scene.note = "The outlined cells were the ones taken. All others get a gradient of 0."
    scene.picks_itself = False


def _mask(scene: Scene, names: Names) -> None:
    node = scene.step.node
    if scene.step.handoff:
        masks = [array_of(f.tensor) for f in scene.operands if f.tensor.dtype.kind == "b"]
        if not masks:
            return
        passes = masks[0]
    else:
        passes = np.asarray(array_of(scene.result.tensor) != 0)
    for figure in [*scene.operands, scene.result]:
        figure.faded = np.asarray(~passes)
        figure.marks = passes if passes.size <= 30 else None  # any more, and outlines are a maze
    stopped = passes.size - np.count_nonzero(passes)
    fate = "get no gradient" if scene.step.handoff else "become 0"
    cells = f"{stopped:,} of the {passes.size:,} cells of {names.of(node.inputs[0]).words}"
    scene.note = f"The mask: {cells} are not positive, and {fate}. They are pale."
    scene.picks_itself = False


def _product(scene: Scene, names: Names) -> None:
    last = scene.formula.raw if scene.formula else None
    if last and not isinstance(last, Leaf) and last.op.picture == "product":
        scene.note = "Each result is the outlined row times the outlined column."


def _rows(scene: Scene, names: Names) -> None:
    _product(scene, names)
    if scene.step.handoff is None:
        scene.note = "Each row of the weight makes one output, so here a row meets a row."


def _window(scene: Scene, names: Names) -> None:
    if scene.step.handoff is None:
        rows, columns = scene.result.tensor.shape[-2:]
        if scene.step.node.op.channels_first:  # in the middle, no padding hides part of it
            scene.first_pick = (0, 0, rows // 2, columns // 2)
        scene.note = "The outlined window makes the outlined result, and slides along for the next."


def _attention(scene: Scene, names: Names) -> None:
    if scene.step.handoff is None and (result := scene.result).tensor.ndim > 1:
        queries, keys = result.tensor.shape[-2:]
        rank = result.tensor.ndim
        if queries and keys:  # under a causal mask, only the last query has a choice of all keys
            scene.first_pick = (*[0] * (rank - 2), queries - 1, 0)
        scene.note = "Row i is how query i shares its attention among the keys. It sums to 1."


def _sequences(scene: Scene) -> None:
    """Where an op makes one row of each sequence, name those rows after their sequences."""
    ragged, pooled = scene.step.node.inputs[0], _output_side(scene)
    is_pooled = ragged.lod and scene.step.node.spec.lod_level == len(ragged.lod) - 1
    if pooled and is_pooled and pooled.tensor.shape[:1] == (count := len(ragged.lod[-1]) - 1,):
        pooled.bands = pooled.bands or [
            Band(0, i, i + 1, f"seq {i}") for i in range(min(count, MOST_BANDS))
        ]
        scene.note = "Dashed lines divide the rows into sequences. Each sequence makes one row."


# By the `picture=` that an op declares.
_PICTURES: dict[str | None, Callable[[Scene, Names], None]] = {
    "pieces": _pieces,
    "part": _part,
    "product": _product,
    "rows": _rows,
    "window": _window,
    "attention": _attention,
}
