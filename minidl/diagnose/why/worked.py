"""One cell of a derivation, with the numbers filled in.

A cell of softmax reads `exp(1) ÷ (exp(1) + exp(3))`. Elementwise ops are written out, and so is a
sum if there is only one. Views are followed back to the cell that they show. Anything else stands
as its number, and so does whatever the definition has given a name, such as a mean.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from minidl.diagnose.indexing import Index, broadcast_from, reduced_cells, unravel
from minidl.diagnose.why import derivation
from minidl.diagnose.why.arithmetic import long_sum, sign_of
from minidl.diagnose.why.derivation import Derivation
from minidl.diagnose.why.expression import (
    ATOM,
    PRODUCT,
    SUM,
    Calculation,
    Expression,
    Number,
    Place,
    call_of,
    divided,
    joined,
    product_of,
    signed,
    within,
)
from minidl.diagnose.why.probe import cells_shown, holding
from minidl.engine import Array, Node, Op, Tensor, array_of, registry
from minidl.graph.interpreter import Interpreter
from minidl.graph.text import infix

_DEEPEST = 6  # ops within one another
_SUMS = (registry["sum"], registry["mean"])
_PICKS = (registry["gather"], registry["index"])
_SUPERSCRIPTS = {2: "²", 3: "³"}


def call_cell(
    op: Op, attrs: Mapping[str, Any], operands: Sequence[Expression | None]
) -> Expression:
    """One elementwise op on numbers, as it is written on paper."""
    given = [x for x in operands if x is not None]

    def compute(*values: Any) -> Any:
        rest = iter(values)
        inputs = [None if x is None else np.asarray(next(rest)) for x in operands]
        try:
            return op.kernel(*op.grouped(inputs), **attrs)
        except Exception:  # a learner's kernel may take nothing but whole tensors
            return np.nan

    power = given[-1]
    is_constant = isinstance(power, Number) and not power.place
    if op.symbol == "**" and is_constant and power.at(17) in _SUPERSCRIPTS:
        return _raised(given[0], int(power.at(17)))
    if (between := infix(op)) and len(given) == 2:
        return joined(given, f" {sign_of(op)} ", compute, between[1])
    if op.symbol and len(given) == 1:
        sign = op.symbol.replace("-", "−")
        return Calculation([sign, within(given[0], PRODUCT)], compute, SUM)
    if op is registry["bitwise_not"] and np.asarray(given[0].at(3)).dtype == bool:
        return Calculation(["not ", within(given[0], ATOM)], compute, 1)
    if op is registry["sqrt"]:
        return Calculation(["√", within(given[0], ATOM)], compute)
    return call_of("max" if op is registry["maximum"] else op.name, given, compute)


def _raised(x: Expression, power: int) -> Expression:
    return Calculation(
        [within(x, ATOM), _SUPERSCRIPTS[power]], lambda value: value**power, ATOM - 1
    )


class Worked:
    """A derivation run in float64. `places` says what each operand is, by its position."""

    def __init__(
        self, found: Derivation, values: Sequence[Any], places: Mapping[int, Place]
    ) -> None:
        self.found, self.places = found, places
        self.named: dict[str, Any] = {}  # what the definition's own names came to
        self.seed: Place | None = None  # an incoming gradient of 1 that was left out
        given = {node: _widened(values[k]) for node, k in found.operands.items()}
        self.values = Interpreter(given).run(found.nodes).values
        self._writes_sums = False

    def cell(self, index: Index, value: Any) -> Expression | None:
        """None if it has nothing to show, or does not come to the value, as on an overflow."""
        node, own = self._source(self.found.result, index)
        if not np.isclose(self._array(node)[own], value, rtol=1e-3, atol=1e-5, equal_nan=True):
            return None
        if node in self.found.operands or not node.inputs:
            return None
        if not self._opens(node):
            return self._by_its_definition(node, own, value)
        self._writes_sums = sum(x.op in _SUMS for x in self._written_out(node)) == 1
        written = (self._summed if node.op in _SUMS else self._elementwise)(node, own, _DEEPEST)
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
            if is_op and node not in found and (self._opens(node) or self._moves(node)):
                found.add(node)
                stack += node.parents
        return found

    def _opens(self, node: Node) -> bool:
        return node.op.family.is_elementwise or node.op in _SUMS

    def _moves(self, node: Node) -> bool:
        return node.op.view or node.op in _PICKS or node.op is registry["concat"]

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
        while (
            node not in self.found.operands and node.inputs and not node.label and self._moves(node)
        ):
            if node.op is registry["concat"]:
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
            elif x not in seen and not (x.inputs and self._moves(x)):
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
        elif is_op and depth and node.op in _SUMS and self._writes_sums:
            return self._summed(node, own, depth)
        return Number(value, self._place(node, own))

    def _elementwise(self, node: Node, index: Index, depth: int) -> Expression:
        inputs = [None if x is None else self._written(x, index, depth - 1) for x in node.inputs]
        first, *rest = [x for x in inputs if x is not None]
        if node.op is registry["cast"]:
            return first
        if node.op is registry["keep_where"]:
            mask = (
                rest[0]._replace(value=int(rest[0].value))
                if isinstance(rest[0], Number)
                else rest[0]
            )
            return product_of([first, mask], " × ")
        if node.op.chooses:
            return rest[0] if first.at(17) else rest[1]
        if node.op.symbol == "*":
            if node.inputs[0] is node.inputs[1]:
                return _raised(first, 2)
            if isinstance(first, Number) and _is_seed(first):
                self.seed = first.place
                return rest[0]
        return call_cell(node.op, node.attrs, inputs)

    def _summed(self, node: Node, index: Index, depth: int) -> Expression:
        (x,) = node.inputs
        values = self._array(x)
        mask = reduced_cells(node, values.shape, index)
        if node.op is registry["sum"] and x.inputs and x.op is registry["exp"]:
            mask = mask & (values != 0)  # those that a mask of -inf hides
        cells = np.argwhere(mask)
        term = partial(self._written, x, depth=depth - 1)
        total = long_sum(values[mask], lambda i: term(tuple(cells[i].tolist())))
        return divided(total, len(cells)) if node.op is registry["mean"] else total


def _is_seed(x: Number) -> bool:
    """The loss's own gradient, which is 1, goes without saying."""
    return bool(x.place and x.place.grad and x.place.cell == () and x.value == 1)


def _widened(x: Tensor) -> Tensor:
    array = array_of(x)
    return holding(array.astype(float) if array.dtype.kind == "f" else array, x)
