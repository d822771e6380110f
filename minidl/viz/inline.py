"""What a notebook shows for a tensor, a Module, a Graph, an op or a Why on a cell's last line.

Only plain HTML and images are used, since that is what an untrusted notebook keeps.
"""

from collections.abc import Iterable
from html import escape
from itertools import groupby
from typing import Any

from minidl.core.features.describe import describe
from minidl.diagnose.comparing import Comparison
from minidl.diagnose.finding import prose_html
from minidl.diagnose.why.cells import Why
from minidl.engine import Op, Tensor
from minidl.graph.graph import Graph
from minidl.nn.members import join
from minidl.nn.module import Module
from minidl.ops.reduce.accumulation import Blockwise
from minidl.viz.blocks import picture_of
from minidl.viz.tensor_view import show

_MOST_LAYERS, _MOST_PARAMETERS = 60, 4
_LEFT = 'style="text-align:left"'


def mimebundle(obj: Any) -> dict[str, Any]:
    """The ways to show `obj`, by MIME type. IPython adds the plain repr itself.

    The larger views are imported late, so that a tensor does not wait for them.
    """
    if isinstance(obj, Tensor):
        return show(obj)._repr_mimebundle_()
    if isinstance(obj, Blockwise):
        return picture_of(obj)._repr_mimebundle_()
    if isinstance(obj, Why):
        from minidl.viz.panel.why_picture import why_html

        return {"text/html": why_html(repr(obj), *obj.asked)} if obj.asked else {}
    if isinstance(obj, Comparison):
        return {"text/html": _comparison(obj)}
    if isinstance(obj, Graph):
        from minidl.viz.drawing import draw

        return {"text/html": draw(obj).html}
    return {"text/html": _op(obj) if isinstance(obj, Op) else _module(obj)}


def _comparison(found: Comparison) -> str:
    tensors = [side.tensor for side in found.sides]
    both = [x is not None and show(x)._repr_mimebundle_()["text/html"] for x in tensors]
    table = _table(["first", "second"], [[html or "" for html in both]]) if found else ""
    return prose_html(repr(found)) + table


def _table(headings: list[str], rows: list[list[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th {_LEFT}>{heading}</th>" for heading in headings)
    body = "".join(
        f"<tr>{''.join(f'<td {_LEFT}>{cell}</td>' for cell in row)}</tr>" for row in rows
    )
    return (
        f'<table style="margin-left:0"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    )


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(parameter.spec.numel for parameter in parameters)


def _module(module: Module) -> str:
    """One row a layer. A run of like layers is listed once, as in "0 to 11, ×12"."""
    rows: list[list[str]] = []
    # What is held in several places is counted at the first of them.
    parameters = dict(Module.named_parameters(module))
    homes = {id(x): path for path, x in (*Module.named_modules(module), *parameters.items())}
    stack = [([("", module)], "", 0)]
    while stack and len(rows) <= _MOST_LAYERS:
        run, outer, depth = stack.pop()
        (name, layer), path = run[0], join(outer, run[0][0])
        if depth or layer._parameters or not layer._modules:
            names = f"{name} to {run[-1][0]}, ×{len(run)}" if len(run) > 1 else name
            rows.append(
                ["&emsp;" * (depth - 1) + escape(names), *_facts(layer, path, len(run), homes)]
            )
        if homes[id(layer)] == path:
            stack += [(inner, path, depth + 1) for inner in reversed(_runs(layer, path, homes))]
    if stack:
        rows.append(["…", "print(model) lists the rest", "", ""])
    mode = "training" if module._mode.training else "evaluation"
    count = _count(parameters.values())
    title = f"<b>{escape(type(module).__name__)}</b>: {count:,} parameters, in {mode} mode"
    return f"<div>{title}</div>{_table(['name', 'layer', 'its own parameters', 'numbers'], rows)}"


def _counted_at(layer: Module, path: str, homes: dict[int, str]) -> list[Tensor]:
    return [p for key, p in Module.named_parameters(layer, path) if homes[id(p)] == key]


def _facts(layer: Module, path: str, copies: int, homes: dict[int, str]) -> list[str]:
    """What it is, its own parameters, and how many numbers it adds to the model."""
    extra = type(layer).extra_repr(layer)
    kind = type(layer).__name__ + (f"({extra})" if extra else "")
    if homes[id(layer)] != path:
        return [escape(kind), f"shared with {escape(homes[id(layer)] or 'the model')}", "0"]
    own = [
        f"{escape(name)} {p.shape}"
        + ("" if p.requires_grad else " frozen")
        + ("" if homes[id(p)] == join(path, name) else f" tied to {escape(homes[id(p)])}")
        for name, p in layer._parameters.items()
        if p is not None
    ]
    own = own if len(own) <= _MOST_PARAMETERS else [*own[:_MOST_PARAMETERS], "…"]
    count = f"{_count(_counted_at(layer, path, homes)):,}"
    return [escape(kind), ", ".join(own), f"{copies} × {count}" if copies > 1 else count]


def _runs(layer: Module, path: str, homes: dict[int, str]) -> list[list[tuple[str, Module]]]:
    """Its named children, with numbered neighbours that are alike put together."""

    def likeness(named: tuple[str, Module]) -> Any:
        name, child = named
        if not name.isdigit():
            return name
        if homes[id(child)] != join(path, name):
            return id(child)
        own = _counted_at(child, join(path, name), homes)
        return repr(child), [(p.shape, p.requires_grad) for p in own]

    children = [(name, child) for name, child in layer._modules.items() if child is not None]
    return [list(run) for _, run in groupby(children, likeness)]


def _op(op: Op) -> str:
    facts = describe(op)
    sentences = {name: rule.sentence for rule in facts.gradients for name in rule.inputs}
    rows = [
        [escape(x.name), escape(str(x).partition(": ")[2]), escape(sentences.get(x.name, ""))]
        for x in facts.inputs
    ]
    rows += [[escape(a.name), escape(str(a).partition(": ")[2]), ""] for a in facts.attributes]
    sources = {
        "kernel": facts.kernel,
        "shape rule": facts.shape_rule,
        **{f"gradient for {', '.join(rule.inputs)}": rule.source for rule in facts.gradients},
        "definition in simpler ops": facts.definition,
    }
    folded = "".join(
        f"<details><summary>{escape(title)}</summary><pre>{escape(code)}</pre></details>"
        for title, code in sources.items()
        if code
    )
    title = f"<div><b><code>{escape(facts.signature)}</code></b> ({facts.family})</div>"
    example = f"<pre>{escape(facts.example)}</pre>" if facts.example else ""
    table = _table(["argument", "is", "going backward"], rows) if rows else ""
    return f"{title}<p>{escape(facts.doc)}</p>{example}{table}{folded}"
