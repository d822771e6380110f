"""Find out which cells one cell came from, by asking autodiff. Nothing here knows any one op.

Send a gradient of 1 back from a single cell of a result. What arrives at each operand is that
cell's slope, and wherever the slope is not 0 the operand took part. A true slope can be 0 by
chance, so the question of who took part is asked with random numbers in place of the real ones.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self, TypeAlias

import numpy as np

from minidl import engine
from minidl.core.errors import MistakeWarning
from minidl.diagnose.indexing import Index
from minidl.engine import Array, Node, Tensor, array_of, using, walk, wrap

Function: TypeAlias = Callable[[Sequence[Any]], Tensor]  # of a list of operands
ByOperand: TypeAlias = dict[int, Array]

_MOST_RIVALS, _RIVAL_BUDGET = 64, 8_000_000  # rounds, and cells over all rounds


class aside(using):
    """Run ops for a view's own sake: unrecorded, unobserved, and with nothing left behind."""

    def __init__(self, **switches: Any) -> None:
        plain = dict(tape=None, observers=(), recorder=None, layer=None, grad_enabled=True)
        super().__init__(**plain | switches, expanding=True)
        self.switches["undo"] = self.afterwards

    def __enter__(self) -> Self:
        super().__enter__()
        quiet = ExitStack()
        self.afterwards.append(quiet.close)
        quiet.enter_context(np.errstate(all="ignore"))
        quiet.enter_context(warnings.catch_warnings(action="ignore", category=MistakeWarning))
        return self


def holding(array: Any, like: Tensor) -> Tensor:
    """A tensor with no history, and with the LoD of `like`."""
    return wrap(np.asarray(array), lod=engine.lod_of(like))


def widened(x: Tensor) -> Tensor:
    """A copy in double precision, in which a nudge is not rounded away."""
    wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    return holding(array_of(x).astype(wide), x)


def rule_inputs(node: Node, position: int) -> list[int]:
    """The positions of the inputs that a gradient rule reads. The output is one past the last."""
    count, read = len(node.inputs), list[int]()
    for kind, where in node.op.rules[node.op.slot_of(position)].needs:
        if kind == "out":
            read.append(count)
        elif kind == "value":
            read += range(count)[where] if isinstance(where, slice) else [where]
    return read


def run_rule(node: Node, position: int, operands: Sequence[Any]) -> Tensor:
    """The engine's own call of one rule, on other operands: inputs, output, and gradient."""
    *saved, grad = operands
    stub = node.copy(node.inputs, saved=saved, wanted=())
    if saved[-1] is not None:
        engine.attach(saved[-1], stub)  # a rule is handed its output as the node's own result
    if saved[position] is not None:
        engine.want_gradient(saved[position])  # a rule may itself ask autodiff
    with using(differentiating=stub), np.errstate(all="ignore"):
        ((_, raw),) = engine.run_rules(stub, grad, [position])
    return raw


def slopes(f: Function, operands: Sequence[Any], wrt: Sequence[int], index: Index) -> ByOperand:
    """The slope of `f(operands)[index]` for each cell of the operands listed in `wrt`."""
    leaves = [holding(array_of(x), x) if isinstance(x, Tensor) else x for x in operands]
    for k in wrt:
        leaves[k].requires_grad = True
    result = f(leaves)
    if not result.requires_grad:
        return {}
    one_cell = np.zeros(result.shape, result.dtype)
    one_cell[index] = 1
    found = walk([(result.node, holding(one_cell, result))], {leaves[k].node for k in wrt})
    return {k: np.conj(array_of(found[leaves[k].node])) for k in wrt if leaves[k].node in found}


def randomized(operands: Sequence[Any], which: Sequence[int]) -> list[Any]:
    """The operands, with some replaced by numbers between 0 and 1, which nearly every op takes."""
    rng, result = np.random.default_rng(0), list(operands)
    for k in which:
        numbers = rng.random(operands[k].shape, np.float32) * 0.8 + 0.1
        result[k] = holding(np.asarray(numbers, operands[k].dtype), operands[k])
    return result


def taking_part(
    f: Function, operands: Sequence[Any], wrt: Sequence[int], index: Index
) -> ByOperand:
    """For each operand, a mask of the cells that `f(operands)[index]` depends on."""
    found = slopes(f, randomized(operands, wrt), wrt, index)
    return {k: np.asarray(np.abs(slope) > 0) for k, slope in found.items()}  # NaN proves nothing


def without_strays(operands: Sequence[Any], masks: ByOperand) -> list[Any]:
    """0 × NaN is NaN, so a NaN that took no part would still spoil the slopes. Take those out."""
    result = list(operands)
    for k, mask in masks.items():
        values = array_of(operands[k])
        if not (finite := np.isfinite(values)).all():
            result[k] = holding(np.where(finite | mask, values, 0.5), operands[k])
    return result


def rivals(f: Function, operands: Sequence[Any], k: int, index: Index) -> Array:
    """All the cells that an op such as max chose among. Only the winner has a slope, so knock
    each winner out, downwards or upwards, and see who wins next."""
    x, seen = operands[k], np.zeros(operands[k].shape, bool)
    for out_of_the_running in (0.01, 0.99):
        probe = randomized(operands, [k])
        for _ in range(min(_MOST_RIVALS, _RIVAL_BUDGET // seen.size)):
            probe[k] = holding(np.where(seen, out_of_the_running, array_of(probe[k])), x)
            winner = slopes(f, probe, [k], index)[k] != 0
            if not (winner & ~seen).any():
                break
            seen |= winner
        if seen.sum() > 1:
            break
    return seen


def cells_shown(node: Node, inputs: Sequence[Any]) -> Array:
    """For an op that only moves its first input: the flat index of each result's cell in that."""
    x, *others = inputs
    numbered = holding(np.arange(x.spec.numel).reshape(x.shape), x)
    with aside(grad_enabled=False):
        return array_of(node.op.apply([numbered, *others], node.attrs))
