"""One cell of a derivation, with the numbers filled in.

A cell of softmax reads `exp(1) ÷ (exp(1) + exp(3))`. Elementwise ops are written out, and so is a
sum if there is only one. Views are followed back to the cell that they show. Anything else stands
as its number, and so does whatever the definition has given a name, such as a mean.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from minidl.diagnose.indexing import Index, broadcast_from, reduced_cells, unravel
from minidl.diagnose.why import derivation
from minidl.diagnose.why.arithmetic import long_sum, sign_of
from minidl.diagnose.why.derivation import Derivation
from minidl.diagnose.why.expression import (
    ATOM,
    PHRASE,
    PRODUCT,
    SUM,
    SUPERSCRIPTS,
    Calculation,
    Expression,
    Number,
    Place,
    call_of,
    divided,
    joined,
    operation,
    raised,
    signed,
    within,
)
from minidl.diagnose.why.probe import cells_shown, widened
from minidl.diagnose.why.template import Blank, Template, template_of
from minidl.engine import Array, Family, Node, array_of
from minidl.graph.interpreter import Interpreter
from minidl.graph.text import infix

_DEEPEST = 6  # ops within one another
_MASKED = 1e3  # a score this far below 0 was masked out


def call_cell(node: Node, operands: Sequence[Expression | None]) -> Expression:
    """One elementwise op on numbers, as it is written on paper."""
    op, given = node.op, [x for x in operands if x is not None]

    def compute(*values: Any) -> Any:
        rest = iter(values)
        inputs = [None if x is None else np.asarray(next(rest)) for x in operands]
        try:
            return op.kernel(*op.grouped(inputs), **node.attrs)
        except Exception:  # a learner's kernel may take nothing but whole tensors
            return np.nan

    if (template := template_of(node)) and (filled := _filled(template, operands, compute)):
        return filled
    power = given[-1]
    is_constant = isinstance(power, Number) and not power.place
    if op.symbol == "**" and is_constant and power.at(17) in SUPERSCRIPTS:
        return raised(given[0], int(power.at(17)))
    if (between := infix(op)) and len(given) == 2:
        return joined(given, f" {sign_of(op)} ", compute, between[1])
    if op.symbol and len(given) == 1:
        sign = op.symbol.replace("-", "−")
        return Calculation([sign, within(given[0], PRODUCT)], compute, SUM)
    return call_of(op.name, given, compute)


def _filled(
    template: Template, operands: Sequence[Expression | None], compute: Callable[..., Any]
) -> Expression | None:
    """The op's notation around its numbers, if that shows each of them once and in order."""
    given = {k: x for k, x in enumerate(operands) if x is not None}
    blanks = [part for part in template.parts if isinstance(part, Blank)]
    if [blank.position for blank in blanks if blank.position is not None] != list(given):
        return None
    if template.form == "sign" and len(given) == 2:  # in arithmetic, a mask is 1 or 0
        a, b = (
            x._replace(value=x.value * 1) if isinstance(x, Number) else x for x in given.values()
        )
        return operation(a, str(template.parts[1]).strip(), b)

    def written(part: str | Blank) -> str | Expression:
        if isinstance(part, str) or part.position is None:
            return part if isinstance(part, str) else signed(part.number)
        return within(given[part.position], PHRASE if part.is_enclosed else ATOM)

    binding = PHRASE if template.form in ("phrase", "sign") else ATOM
    return Calculation(list(map(written, template.parts)), compute, binding)


def _opens(node: Node) -> bool:
    return node.op.family.is_elementwise or node.op.adds_up is not None


def _moves(node: Node) -> bool:
    """Each of its cells is a copy of one cell of an input."""
    is_pick = node.op.keeps_values and bool(node.op.selectors)
    return node.op.view or is_pick or node.op.picture == "pieces"


class Worked:
    """A derivation run in float64. `places` says what each operand is, by its position."""

    def __init__(
        self, found: Derivation, values: Sequence[Any], places: Mapping[int, Place]
    ) -> None:
        self.found, self.places = found, places
        self.named: dict[str, Any] = {}  # what the definition's own names came to
        self.seed: Place | None = None  # an incoming gradient of 1 that was left out
        given = {node: widened(values[k]) for node, k in found.operands.items()}
        self.values = Interpreter(given).run(found.nodes).values
        self._writes_sums = False

    def cell(self, index: Index, value: Any) -> Expression | None:
        """None if it has nothing to show, or does not come to the value, as on an overflow."""
        node, own = self._source(self.found.result, index)
        if not np.isclose(self._array(node)[own], value, rtol=1e-3, atol=1e-5, equal_nan=True):
            return None
        if node in self.found.operands or not node.inputs:
            return None
        if not _opens(node):
            return self._by_its_definition(node, own, value)
        self._writes_sums = sum(bool(x.op.adds_up) for x in self._written_out(node)) == 1
        written = (self._summed if node.op.adds_up else self._elementwise)(node, own, _DEEPEST)
        return None if isinstance(written, Number) else written

    @property
    def legend(self) -> str:
        said = [f"{name} is {signed(value)}" for name, value in self.named.items()]
        return f"Here {', '.join(said)}." if said else ""

    def _written_out(self, root: Node) -> set[Node]:
        found, stack = set[Node](), [root]
        while stack:
            node = stack.pop()
            is_op = (
                node.inputs and node not in self.found.operands and (node is root or not node.label)
            )
            if is_op and node not in found and (_opens(node) or _moves(node)):
                found.add(node)
                stack += node.parents
        return found

    def _array(self, node: Node) -> Array:
        return array_of(self.values[node])

    def _by_its_definition(self, node: Node, index: Index, value: Any) -> Expression | None:
        """Attention's weights are a softmax, so they read as that does."""
        inputs = node.inputs_in(self.values)
        inner = derivation.of_definition(node, inputs) if node.op.as_written else None
        if inner is None:
            return None
        places = {k: self._place(x, ()) for k, x in enumerate(node.inputs) if isinstance(x, Node)}
        return Worked(inner, inputs, {k: p for k, p in places.items() if p}).cell(index, value)

    def _source(self, node: Node, index: Index) -> tuple[Node, Index]:
        """The computed cell that this one is only a copy of."""
        while node not in self.found.operands and node.inputs and not node.label and _moves(node):
            if node.op.picture == "pieces":
                node, index = self._piece_of(node, index)
                continue
            inputs = node.inputs_in(self.values)
            flat = cells_shown(node, inputs)[index]
            node, index = node.inputs[0], unravel(flat, inputs[0].shape)
        return node, index

    def _piece_of(self, whole: Node, index: Index) -> tuple[Node, Index]:
        axis, cell = whole.attrs["axis"], list(index)
        for piece in whole.inputs:
            if cell[axis] < (size := self.values[piece].shape[axis]):
                break
            cell[axis] -= size
        return piece, tuple(cell)

    def _place(self, node: Node, index: Index) -> Place | None:
        """Where to go from this cell: to itself, or to the same cell of what it was made from."""
        stack, seen = [node], set[Node]()
        while stack:
            if (x := stack.pop()) in self.found.operands:
                place = self.places.get(self.found.operands[x])
                if place and self.values[x].shape == self.values[node].shape:
                    return place._replace(cell=index)
            elif x not in seen and not (x.inputs and _moves(x)):
                seen.add(x)
                stack += reversed(x.parents)
        return None

    def _written(self, x: Any, index: Index, depth: int) -> Expression:
        """The cell of `x` that broadcasting puts at `index`."""
        if not isinstance(x, Node):
            return Number(x)
        node, own = self._source(x, broadcast_from(index, self.values[x].shape))
        value = self._array(node)[own]
        is_op = node.inputs and node not in self.found.operands
        if is_op and node.label:
            self.named.setdefault(node.label, value)
        elif is_op and depth and node.op.family.is_elementwise:
            return self._elementwise(node, own, depth)
        elif is_op and depth and node.op.adds_up and self._writes_sums:
            return self._summed(node, own, depth)
        return Number(value, self._place(node, own))

    def _elementwise(self, node: Node, index: Index, depth: int) -> Expression:
        inputs = [None if x is None else self._written(x, index, depth - 1) for x in node.inputs]
        first, *rest = [x for x in inputs if x is not None]
        if node.op.keeps_values:
            return first
        if node.op.chooses:
            return rest[0] if first.at(17) else rest[1]
        if node.op.symbol == "*":
            if node.inputs[0] is node.inputs[1]:
                return raised(first, 2)
            if isinstance(first, Number) and _is_seed(first):
                self.seed = first.place
                return rest[0]
        return call_cell(node, inputs)

    def _summed(self, node: Node, index: Index, depth: int) -> Expression:
        (x,) = node.inputs
        values = self._array(x)
        mask = reduced_cells(node, values.shape, index)
        if node.op.adds_up == "total" and x.inputs and x.op.family is Family.TRANSFORM:
            is_hidden = (values == 0) & (self._array(x.parents[0]) < -_MASKED)
            mask = mask & ~is_hidden  # as exp(-inf) is
        cells = np.argwhere(mask)
        term = partial(self._written, x, depth=depth - 1)
        total = long_sum(values[mask], lambda i: term(tuple(cells[i].tolist())))
        return divided(total, len(cells)) if node.op.adds_up == "mean" else total


def _is_seed(x: Number) -> bool:
    """The loss's own gradient, which is 1, goes without saying."""
    return bool(x.place and x.place.grad and x.place.cell == () and x.value == 1)
