"""One update of one weight, and the arithmetic that made it, taken from the code that ran.

An update written in tensor ops has left nodes, which are read as terms. minidl's own optimizers
work on plain arrays, so their `_update` is run again on arrays that note what is done to them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from minidl.core.features.source import Site
from minidl.engine import Array, Node, Tensor, array_of, using, wrap
from minidl.graph.identity import same_numbers

Index = tuple[int, ...]
WEIGHT, GRADIENT = "weight", "gradient"
_WHOLE_UP_TO = 1 << 16  # elements. Of a larger weight, only the one cell is worked through.
_SYMBOLS = dict(add="+", subtract="-", multiply="*", divide="/", negative="-", power="**")


class Term(NamedTuple):
    """One cell of something that an update read or computed."""

    value: Any
    op: str = ""  # an operator's symbol or a function's name. Empty if it was not computed here.
    operands: tuple[Term, ...] = ()
    name: str = ""  # WEIGHT, GRADIENT, a key of the optimizer's state, or a variable


@dataclass(eq=False)
class Update:
    site: Site
    before: Tensor
    after: Tensor
    gradient: Tensor | None  # as the update found it, which is after any clipping
    optimizer: type | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    state_before: dict[str, Any] = field(default_factory=dict)
    state_after: dict[str, Any] = field(default_factory=dict)
    # The new weight at one cell, as a term. None if the code that made it could not be followed.
    term_at: Callable[[Index], Term | None] = lambda index: None


def term_of_node(
    result: Node,
    values: Mapping[Node, Tensor],
    names: Mapping[Node, str],
    made_by: Mapping[Node, Node],
    index: Index,
) -> Term:
    """The ops that computed `result`, back to the leaves, at one cell.

    `made_by` leads from the leaf for a weight that was edited twice to its first edit's result.
    """
    terms: dict[Node, Term] = {}

    def term(x: Any) -> Term:
        if not isinstance(x, Node):
            return Term(x)
        if x not in terms:
            terms[x] = computed(made_by.get(x, x))
        return terms[x]

    def computed(node: Node) -> Term:
        array, name = array_of(values[node]), names.get(node, "")
        fits = array.size == 1 or array.shape == result.shape
        value = array[index if array.size > 1 else (0,) * array.ndim].item() if fits else None
        if not node.inputs:
            return Term(value, name=name)
        if node.op.keeps_values or not node.op.family.is_elementwise:
            for source in reversed(node.parents):
                if same_numbers(values[node], values[source]):  # it only detaches or copies that
                    return term(source)._replace(name=name or term(source).name)
        operands = tuple(term(x) for x in node.inputs if x is not None)
        if not node.op.family.is_elementwise:  # it reads more than this one cell of each
            operands = tuple(x._replace(value=None) for x in operands)
        return Term(value, node.op.symbol or node.op.name, operands, name)

    return term(result)


def term_of_array_code(
    update: Update, rule: Callable[[Array, Array, Any, Any], None], index: Index
) -> Term | None:
    """Run `rule(value, grad, memory, group)` again, from the state that the update started in."""
    assert update.gradient is not None
    shape = update.before.shape
    is_whole = update.before.spec.numel <= _WHOLE_UP_TO
    part = (...,) if is_whole else tuple(slice(i, i + 1) for i in index)

    class Noting(np.ndarray[Any, Any]):
        """An array that knows its term. All views of the same memory share one."""

        held: list[Term]

        def __array_finalize__(self, source: Any) -> None:
            is_view = self.base is not None and hasattr(source, "held")
            self.held = source.held if is_view else [Term(0.0)]

        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            out = options.pop("out", [None])[0]
            made = np.asarray(getattr(ufunc, method)(*map(bare, inputs), **options))
            operands = tuple(x.held[0] if isinstance(x, Noting) else Term(cell(x)) for x in inputs)
            term = Term(cell(made), _SYMBOLS.get(ufunc.__name__, ufunc.__name__), operands)
            if out is None:
                return noting(made, term)
            bare(out)[...], out.held[0] = made, term
            return out

    def bare(x: Any) -> Any:
        return x.view(np.ndarray) if isinstance(x, Noting) else x

    def cell(x: Any) -> Any:
        array = np.asarray(x)
        if array.size == 1:
            return array.item()
        return array[index].item() if array.shape == shape else None

    def noting(array: Array, term: Term) -> Noting:
        result = array.view(Noting)
        result.held = [term]
        return result

    def given(x: Any, name: str) -> Any:
        array = array_of(x)[part].copy()
        return noting(array, Term(cell(array), name=name))

    memory = {
        key: wrap(given(x, key)) if key != "step" and isinstance(x, Tensor) else x
        for key, x in update.state_before.items()
    }
    value, grad = given(update.before, WEIGHT), given(update.gradient, GRADIENT)
    # If it fails, as where `step` does all the work itself, the check that follows will say so.
    with suppress(Exception), np.errstate(all="ignore"), using(undo=None, recorder=None):
        rule(value, -grad if update.settings.get("maximize") else grad, memory, update.settings)
    # PyTorch's optimizers are told by our own rules, which round a little differently.
    old, new = array_of(update.before)[index], array_of(update.after)[index]
    slack = 1e-3 * abs(new - old) + 2 * np.spacing(abs(old))
    if not np.isclose(cell(bare(value)), new, rtol=0, atol=np.nan_to_num(slack), equal_nan=True):
        return None
    arrays = {key: array_of(x) for key, x in memory.items() if isinstance(x, Tensor)}
    state = {id(x.held[0]): key for key, x in arrays.items() if isinstance(x, Noting)}

    def named(term: Term) -> Term:
        operands = tuple(map(named, term.operands))
        return term._replace(operands=operands, name=state.get(id(term), term.name))

    return named(value.held[0])
