"""What a graph costs, worked out from its shapes alone. With unknown sizes, counts are formulas."""

from __future__ import annotations

import functools
import html
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from minidl.core.errors import ArgumentError, did_you_mean
from minidl.core.features.display import Printable
from minidl.core.features.runtime_attributes import resolve
from minidl.core.features.sizes import Size, Unknown
from minidl.engine import Family, Leaf, Node, Shape, Spec, dt
from minidl.graph.interpreter import unknown_names
from minidl.graph.printing import shortened

if TYPE_CHECKING:
    from minidl.graph.graph import Graph

_TITLES = ("Name", "Op", "Shape", "Dtype", "Parameters", "FLOPs", "Bytes")
_FIRST_COUNT = _TITLES.index("Parameters")


class Row(NamedTuple):
    name: str
    op: str
    shape: Shape
    dtype: str
    parameters: int  # those that this node is the first to read, so shared ones count once
    flops: Size
    bytes: Size  # of the result. A view takes none.


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """A row for each Input and op, and the totals. It prints as a table."""

    rows: tuple[Row, ...]
    parameters: int
    trainable: int
    parameter_bytes: int
    flops: Size
    bytes: Size

    def _cells(self) -> list[tuple[str, ...]]:
        total = ("Total", "", "", "", self.parameters, self.flops, self.bytes)
        return [_TITLES, *(tuple(map(_cell, row)) for row in (*self.rows, total))]

    def _footnote(self) -> str:
        return (
            f"{self.parameters:,} parameters in {self.parameter_bytes:,} bytes: "
            f"{self.trainable:,} trainable, {self.parameters - self.trainable:,} frozen."
        )

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        titles, *rows, total = (
            "  ".join(
                cell.ljust(width) if column < _FIRST_COUNT else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in cells
        )
        rule = "-" * len(titles)
        return "\n".join([titles, rule, *shortened(rows), rule, total, self._footnote()])

    def _repr_html_(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            sides = ["left"] * _FIRST_COUNT + ["right"] * (len(row) - _FIRST_COUNT)
            cells = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        titles, *rows, total = self._cells()
        body = shortened([line(row, "td") for row in rows], "<tr><td>{:,} more</td></tr>")
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'  # a $ in a name is not mathematics
            f"<table><thead>{line(titles, 'th')}</thead><tbody>{''.join(body)}</tbody>"
            f"<tfoot>{line(total, 'th')}</tfoot></table><p>{self._footnote()}</p></div>"
        )


def _cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value)


def flops_of(node: Node) -> Size:
    """One for each element made or reduced, unless the op has its own count. Moves are free."""
    op = node.op
    specs = [_spec_of(source) for source in node.inputs]
    count: Size = 0
    if op.flops is not None:
        count = op.flops(node.spec, *op.grouped(specs), **node.attrs)
    elif op.family.is_elementwise:
        count = node.spec.numel
    elif op.family in (Family.REDUCTION, Family.INDEX_REDUCTION) and specs[0] is not None:
        count = specs[0].numel
    return count


def _spec_of(source: Any) -> Spec | None:
    if isinstance(source, Node):
        return source.spec
    return None if source is None else Spec((), dt.OF_SCALAR[type(source)])


def _total(counts: Iterable[Size]) -> Size:
    return sum(count * times for count, times in Counter(counts).items())


def summarize(graph: Graph, given: dict[str, int]) -> Summary:
    nodes = [*graph.inputs, *graph.nodes]
    names = unknown_names([node.shape for node in nodes])
    for name, size in given.items():
        if name not in names:
            raise ArgumentError(f"This graph has no size {name!r}.{did_you_mean(name, names)}")
        if type(size) is not int or size < 0:
            raise ArgumentError(f"The size {name} must be a whole number, not {size!r}.")
    sizes: dict[str, Size] = {name: given.get(name, Unknown.named(name)) for name in names}
    parameters = list(graph.parameters())
    uncounted = {id(x): x.spec.numel for x in parameters}

    # Arithmetic on unknown sizes is slow, and a long graph has few different ones.
    filled_in = functools.cache(lambda value: resolve(value, sizes))
    bytes_of = functools.cache(lambda spec: spec.numel * spec.dtype.itemsize)

    def row(node: Node) -> Row:
        read = (id(source.tensor) for source in node.parents if isinstance(source, Leaf))
        count = sum(uncounted.pop(key, 0) for key in read)
        op, flops = ("Input", 0) if isinstance(node, Leaf) else (node.op.name, flops_of(node))
        is_view = not isinstance(node, Leaf) and node.op.view
        size = 0 if is_view else bytes_of(node.spec)
        shape, flops, size = filled_in((node.shape, flops, size))
        return Row(str(node.name), op, shape, node.dtype.name, count, flops, size)

    rows = tuple(map(row, nodes))
    return Summary(
        rows,
        parameters=sum(x.spec.numel for x in parameters),
        trainable=sum(x.spec.numel for x in parameters if x.requires_grad),
        parameter_bytes=sum(x.spec.numel * x.dtype.itemsize for x in parameters),
        flops=_total(row.flops for row in rows),
        bytes=_total(row.bytes for row in rows),
    )
