"""Write docs/ops.md from the registry, and list any new op among those that saved files may use.

Run it after adding an op or changing a docstring: python scripts/op_reference.py
"""

import json
import re
from pathlib import Path

import minidl as md
import minidl.compiler  # registers the meta-op
from minidl.core.features.describe import Description, describe
from minidl.engine import dt

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs" / "ops.md"
PROMISED = ROOT / "tests" / "serialization" / "promised_ops.json"

OPENING = """\
# Op reference

<!-- Made by scripts/op_reference.py. Edit the ops' docstrings, and run it again. -->

Every built-in op, as `md.registry[name]` describes it. The registry also shows the source of each
[kernel, shape rule and gradient rule](architecture.md#glossary). Ops are what graphs and pictures
are made of. To call one, use its function in the [API](api.md), whose arguments may differ; some
functions, such as `md.stack`, are several ops. Those named `..._grad` serve the backward pass.

An input that is not listed is one tensor, and gets a gradient. The examples assume `md`, `nn`, `F`
and `np`.
"""


def built_in_ops() -> list[md.Op]:
    return [op for op in md.registry.values() if op.builtin]


def reference() -> str:
    ops = built_in_ops()
    lines = [OPENING, "| Family | Ops |", "|---|---|"]
    for family in md.Family:
        if links := [f"[{op.name}](#{op.name})" for op in ops if op.family is family]:
            lines.append(f"| {family.value} | {', '.join(links)} |")
    return "\n".join([*lines, *map(entry, ops)]) + "\n"


def entry(op: md.Op) -> str:
    facts = describe(op)
    file = op.kernel.__module__.replace(".", "/") + ".py"
    lines = [f"\n## {op.name}\n", f"`{facts.signature}`\n", prose(facts.doc)]
    lines += [f"\n```python\n{facts.example}\n```"] if facts.example else []
    dtypes = "all" if op.dtypes == dt.ALL else ", ".join(facts.dtypes)
    lines += ["", f"- Family: {facts.family}. Dtypes: {dtypes}. Source: [{file}](../{file})."]
    lines += [f"- Input `{x}`" for x in facts.inputs if x.kind != "single" or not x.differentiable]
    lines += [f"- Attribute `{fact}`" for fact in facts.attributes]
    for rule in facts.gradients:
        lines.append(f"- Gradient for {', '.join(rule.inputs)}: {prose(rule.sentence)}")
    lines += ["- It also has a definition in simpler ops."] if facts.definition else []
    return "\n".join(lines)


def prose(text: str) -> str:
    """Outside `code`, a * is multiplication and a < is less-than, not Markdown."""
    return re.sub(r"(`[^`]*`)|([*<$])", lambda found: found[1] or "\\" + found[2], text)


def interface(facts: Description) -> dict[str, dict[str, str | None]]:
    """What a saved node relies on: its op's inputs, and its attributes with their defaults."""
    return {
        "inputs": {x.name: x.kind for x in facts.inputs},
        "attributes": {a.name: a.default for a in facts.attributes},
    }


def main() -> None:
    REFERENCE.write_text(reference(), encoding="utf-8")
    promised = {op.name: interface(describe(op)) for op in built_in_ops()}
    if PROMISED.exists():  # an old promise is never rewritten
        promised |= json.loads(PROMISED.read_text(encoding="utf-8"))
    rows = [f"  {json.dumps(name)}: {json.dumps(promised[name])}" for name in sorted(promised)]
    PROMISED.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
