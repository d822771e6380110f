"""Extra help for the ops that people get wrong: pieces, copies, masks and windows.

Every op gets the cells behind one result outlined, which is already the picture of a row meeting a
column, or of a window. What is added here only labels and shades. It computes no result.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from minidl.core.node import Leaf, Node
from minidl.core.tensor import Tensor
from minidl.diagnose.cells import Why
from minidl.diagnose.probe import Index, one_cell
from minidl.viz.overlays import MOST_BANDS, Band
from minidl.viz.panel.scene import Figure, Scene

Namer = Callable[[Node], str]


def illustrate(scene: Scene, name: Namer) -> None:
    node = scene.step.node
    if scene.formula is None or isinstance(node, Leaf) or scene.result.tensor.is_symbolic:
        return
    if node.op.family.is_elementwise or node.op.name == "expand":
        (_summed_copies if scene.step.handoff else _copies)(scene, name)
    if node.op.name in _PICTURES:
        _PICTURES[node.op.name](scene, name)
    if node.op.reads_lod:
        _sequences(scene)


def _output_side(scene: Scene) -> Figure | None:
    """The figure that is laid out like the op's output: the result, or the incoming gradient."""
    if scene.step.handoff is None:
        return scene.result
    return next((f for f in scene.operands if f.tensor is scene.step.handoff.incoming), None)


def _repeats(small: tuple[int, ...], large: tuple[int, ...]) -> str:
    """What broadcasting from one shape to the other fills, in words."""
    padded = (1,) * (len(large) - len(small)) + small
    axes = [axis for axis, size in enumerate(large) if size != padded[axis]]
    count = math.prod(large[axis] for axis in axes)
    is_line = len(large) == 2 and len(axes) == 1
    return f"{count:,} {('rows', 'columns')[axes[0]] if is_line else 'places'}"


def _copies(scene: Scene, name: Namer) -> None:
    """Show a broadcast operand at full size, with its copies pale."""
    shape = scene.result.tensor.shape
    stretched = [f for f in scene.operands if 0 < f.tensor.spec.numel < math.prod(shape)]
    for figure in stretched:
        small, explain = figure.tensor.shape, figure.explain
        copies = np.ones(shape, bool)
        copies[(*[slice(1)] * (len(shape) - len(small)), *map(slice, small))] = False
        scene.note = "Pale cells are copies made by broadcasting. They take no memory."
        if scene.step.node.op.name == "expand":
            scene.result.faded = copies
            continue

        def original(
            index: Index, check: bool, small: Index = small, explain: Callable[..., Why] = explain
        ) -> Why:
            return explain(
                tuple(i % n for i, n in zip(index[len(index) - len(small) :], small, strict=True)),
                check,
            )

        figure.caption += f", copied to {_repeats(small, shape)}"
        figure.tensor = Tensor._of(np.broadcast_to(figure.tensor._values(), shape))
        figure.faded, figure.explain, figure.bands = copies, original, []


def _summed_copies(scene: Scene, name: Namer) -> None:
    node, piece = scene.step.node, scene.result.tensor
    if 0 < piece.spec.numel < node.spec.numel and scene.step.handoff:
        source, places = (
            name(node.inputs[scene.step.handoff.position]),
            _repeats(piece.shape, node.shape),
        )
        scene.note = f"{source} was copied to {places}, so the copies' gradients are summed."
        scene.result.sign = scene.result.sign.replace("→", "→ Σ →")


def _concat(scene: Scene, name: Namer) -> None:
    node, whole, use = scene.step.node, _output_side(scene), scene.step.handoff
    if whole is None:
        return
    axis = node.attrs["axis"] % len(node.shape)
    spans = list(pairwise(accumulate((x.shape[axis] for x in node.inputs), initial=0)))
    pieces = [
        Band(axis, *span, name(x)) for span, x in zip(spans[:MOST_BANDS], node.inputs, strict=False)
    ]
    whole.bands = pieces + [band for band in whole.bands if band.axis != axis]
    scene.picks_itself = False
    if use:
        whole.marks = np.zeros(node.shape, bool)
        whole.marks[(*[slice(None)] * axis, slice(*spans[use.position]))] = True


def _slice(scene: Scene, name: Namer) -> None:
    whole = scene.result if scene.step.handoff else scene.operands[0]
    whole.marks = one_cell(whole.tensor.shape, scene.step.node.attrs["key"])
    scene.picks_itself = False


def _relu(scene: Scene, name: Namer) -> None:
    node = scene.step.node
    if scene.step.handoff:
        masks = [f.tensor._values() for f in scene.operands if f.tensor.dtype.kind == "b"]
        if not masks:
            return
        passes = masks[0]
    else:
        passes = np.asarray(scene.result.tensor._values() != 0)
    for figure in [*scene.operands, scene.result]:
        figure.faded = np.asarray(~passes)
        figure.marks = passes if passes.size <= 30 else None  # any more, and outlines are a maze
    stopped = passes.size - np.count_nonzero(passes)
    fate = "get no gradient" if scene.step.handoff else "become 0"
    cells = f"{stopped:,} of the {passes.size:,} cells of {name(node.inputs[0])}"
    scene.note = f"The mask: {cells} are not positive, and {fate}. They are pale."
    scene.picks_itself = False


def _product(scene: Scene, name: Namer) -> None:
    if (
        scene.formula
        and not isinstance(scene.formula.raw, Leaf)
        and scene.formula.raw.op.name == "mmul"
    ):
        scene.note = "Each result is the outlined row times the outlined column."


def _linear(scene: Scene, name: Namer) -> None:
    _product(scene, name)
    if scene.step.handoff is None:
        scene.note = "Each row of the weight makes one output, so here a row meets a row."


def _window(scene: Scene, name: Namer) -> None:
    if scene.step.handoff is None:
        rows, columns = scene.result.tensor.shape[-2:]
        if scene.step.node.op.name == "conv2d":  # in the middle, no padding hides part of it
            scene.first_pick = (0, 0, rows // 2, columns // 2)
        scene.note = "The outlined window makes the outlined result, and slides along for the next."


def _attention(scene: Scene, name: Namer) -> None:
    if scene.step.handoff is None and (result := scene.result).tensor.ndim > 1:
        queries, keys = result.tensor.shape[-2:]
        rank = result.tensor.ndim
        result.bands = [Band(rank - 2, 0, queries, "query"), Band(rank - 1, 0, keys, "key")]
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


_PICTURES: dict[str, Callable[[Scene, Namer], None]] = {
    "concat": _concat,
    "slice": _slice,
    "relu": _relu,
    "mmul": _product,
    "linear": _linear,
    "conv2d": _window,
    "max_pool2d": _window,
    "avg_pool2d": _window,
    "attention_weights": _attention,
}
