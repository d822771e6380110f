"""What an op is, as plain data: the one source of its text, its inline view and the reference.

Nothing here is written twice. It is all read from the op's signature, docstrings and source.
"""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minidl.core.features.attributes import REQUIRED, Attribute

if TYPE_CHECKING:
    from minidl.core.op import Op


class InputFacts(NamedTuple):
    name: str
    kind: str  # single, list or optional
    differentiable: bool

    def __str__(self) -> str:
        kind = {"single": "a tensor", "list": "a list of tensors"}.get(self.kind, self.kind)
        return f"{self.name}: {kind}{'' if self.differentiable else ', no gradient'}"


class AttributeFacts(NamedTuple):
    name: str
    type: str
    default: str | None  # None if it must be given
    checks: tuple[str, ...]

    def __str__(self) -> str:
        default = "required" if self.default is None else f"default {self.default}"
        return f"{self.name}: {'; '.join([self.type, *self.checks, default])}"


class GradientFacts(NamedTuple):
    inputs: tuple[str, ...]  # one rule can serve several
    sentence: str
    source: str


class Description(NamedTuple):
    """Everything that the registry knows about one op. Print it to read it."""

    name: str
    signature: str
    family: str
    builtin: bool
    doc: str
    example: str
    dtypes: tuple[str, ...]
    inputs: tuple[InputFacts, ...]
    attributes: tuple[AttributeFacts, ...]
    kernel: str
    shape_rule: str | None
    definition: str | None
    gradients: tuple[GradientFacts, ...]

    def __str__(self) -> str:
        sections = {
            "Example": self.example,
            "Family": self.family,
            "Inputs": "\n".join(map(str, self.inputs)),
            "Attributes": "\n".join(map(str, self.attributes)),
            "Dtypes": ", ".join(self.dtypes),
            "Kernel": self.kernel,
            "Shape rule": self.shape_rule or "none, so it runs only on real data",
            **{f"Gradient for {', '.join(rule.inputs)}": rule.source for rule in self.gradients},
            "Definition in simpler ops": self.definition,
        }
        parts = [f"{title}:\n{textwrap.indent(s, '    ')}" for title, s in sections.items() if s]
        return "\n\n".join(filter(None, [self.signature, self.doc, *parts]))


def describe(op: Op) -> Description:
    """Read an op's description off the op."""
    doc, prompt, example = (inspect.getdoc(op.kernel) or "").partition(">>>")
    served: dict[Callable[..., Any], list[str]] = {}
    for position, rule in sorted(op.rules.items()):
        served.setdefault(rule.body, []).append(op.inputs[position].name)
    return Description(
        name=op.name,
        signature=op.signature,
        family=op.family.value,
        builtin=op.builtin,
        doc=doc.strip(),
        example=prompt + example,
        dtypes=tuple(dtype.name for dtype in op.dtypes),
        inputs=tuple(
            InputFacts(name, kind, name not in op.constant and bool(i in op.rules or op.plain))
            for i, (name, kind) in enumerate(op.inputs)
        ),
        attributes=tuple(map(_attribute, op.attributes.values())),
        kernel=source_of(op.kernel),
        shape_rule=source_of(op.infer) if op.infer else None,
        definition=source_of(op.plain) if op.plain else None,
        gradients=tuple(
            GradientFacts(tuple(names), " ".join((body.__doc__ or "").split()), source_of(body))
            for body, names in served.items()
        ),
    )


def signature_of(op: Op) -> str:
    inputs = [f"{s.name}=None" if s.kind == "optional" else s.name for s in op.inputs]
    attributes = [
        name if a.default is REQUIRED else f"{name}={a.default!r}"
        for name, a in op.attributes.items()
    ]
    return f"{op.name}({', '.join(inputs + attributes)})"


def _attribute(attribute: Attribute) -> AttributeFacts:
    default = attribute.default
    shown = default.name if isinstance(default, np.dtype) else repr(default)
    checks = tuple(check.wanted for check in attribute.checks)
    kind = attribute.kind_text.replace("minidl.core.features.random.", "")
    return AttributeFacts(attribute.name, kind, None if default is REQUIRED else shown, checks)


def source_of(function: Callable[..., Any]) -> str:
    """A function as it was written, in a file or in a notebook cell."""
    function = inspect.unwrap(getattr(function, "func", function))  # `func`: inside a partial
    try:
        text = textwrap.dedent(inspect.getsource(function)).rstrip()
        return _lambda_text(function) or text
    except (OSError, TypeError, SyntaxError):  # typed at a plain prompt, or not Python
        return f"# The source of {getattr(function, '__name__', 'this')} is not available."


def _lambda_text(function: Any) -> str | None:
    """A lambda alone. For one, `inspect` returns the whole statement that it stands in."""
    if function.__name__ != "<lambda>":
        return None
    code = function.__code__
    spans = [p for p in code.co_positions() if None not in p and (p[2], p[3]) != (0, 0)]
    text = "".join(inspect.findsource(function)[0])
    around = [
        part
        for part in ast.walk(ast.parse(text))
        if isinstance(part, ast.Lambda) and all(_covers(part.body, span) for span in spans)
    ]
    return ast.unparse(around[-1]) if spans and around else None


def _covers(expression: Any, span: Any) -> bool:
    first, last, start, stop = span
    begins = (expression.lineno, expression.col_offset) <= (first, start)
    return bool(begins and (last, stop) <= (expression.end_lineno, expression.end_col_offset))
