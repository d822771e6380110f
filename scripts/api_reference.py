"""Write docs/api.md from the public names and their docstrings: python scripts/api_reference.py"""

import importlib
import inspect
from pathlib import Path

import minidl as md

REFERENCE = Path(__file__).parents[1] / "docs" / "api.md"
SUBMODULES = (
    "rules nn nn.functional nn.init nn.utils nn.utils.rnn optim optim.lr_scheduler utils.data "
    "utils.checkpoint autograd autograd.functional func linalg cuda backends.cudnn backends.mps "
    "utils.tensorboard vision.datasets vision.transforms vision.transforms.functional vision.utils "
    "distributions random testing datasets compiler viz course"
)
OPENING = """\
# API

<!-- Made by scripts/api_reference.py. Edit the docstrings, and run it again. -->

Every public name. Anything else, and any name that starts with `_`, may change. `help(name)` says
more, and the [op reference](ops.md) has each op's attributes and gradients."""


def public_modules():
    """Each public module, by the path that a user writes."""
    paths = {f"minidl.{name}": f"minidl.{name}" for name in SUBMODULES.split()}
    paths["minidl.rules"] = "minidl.core.rules"
    return {"minidl": md} | {shown: importlib.import_module(path) for shown, path in paths.items()}


def parameters(thing):
    """A callable's parameters, or None for a value, a module or an exception."""
    is_ours = getattr(thing, "__module__", "").startswith("minidl")
    is_error = inspect.isclass(thing) and issubclass(thing, BaseException)
    if not callable(thing) or not is_ours or is_error or thing is md.Family:
        return None
    listed = inspect.signature(thing).parameters.values()
    return [p.replace(annotation=p.empty) for p in listed if not p.name.startswith("_")]


def row(name, thing):
    listed = parameters(thing)
    if listed is None and not getattr(thing, "__module__", "").startswith("minidl"):
        return None
    shown = [p.replace(default=...) if " at 0x" in repr(p.default) else p for p in listed or ()]
    call = "" if listed is None else str(inspect.Signature(shown)).replace("Ellipsis", "...")
    summary = " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())
    return "| `{}` | {} |".format(*(text.replace("|", r"\|") for text in (name + call, summary)))


def names(listed):
    return ", ".join(f"`{name}`" for name in listed) + "."


def reference():
    lines = [OPENING]
    for path, module in public_modules().items():
        things = {name: getattr(module, name) for name in sorted(module.__all__)}
        rows = {name: row(name, x) for name, x in things.items() if not inspect.ismodule(x)}
        lines += [
            f"\n## {path}\n",
            "| Name | What it is |",
            "|---|---|",
            *filter(None, rows.values()),
        ]
        if values := [name for name, text in rows.items() if text is None]:
            lines.append(f"\nValues and types: {names(values)}")
    for kind in (md.Tensor, md.nn.Module):
        members = [name for name in dir(kind) if not name.startswith("_")]
        lines += [f"\n## Members of {kind.__name__}\n", names(members)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
