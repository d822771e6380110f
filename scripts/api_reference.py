"""Write docs/api.md from the public names and their docstrings: python scripts/api_reference.py"""

import enum
import importlib
import inspect
import re
from pathlib import Path

import minidl as md

REFERENCE = Path(__file__).parents[1] / "docs" / "api.md"
SUBMODULES = (
    "rules nn nn.functional nn.init nn.utils nn.utils.rnn optim optim.lr_scheduler utils.data "
    "utils.checkpoint autograd autograd.functional func linalg cuda backends.cudnn backends.mps "
    "utils.tensorboard vision.datasets vision.transforms vision.transforms.functional vision.utils "
    "distributions random testing datasets compiler viz course"
)
MADE_FOR_YOU = (md.Op, md.Run, md.compiler.Report)  # nobody calls these classes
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


def call(thing):
    """How it is called, with each default as a user would write it."""
    listed = parameters(thing)
    if listed is None or isinstance(thing, enum.EnumType) or thing in MADE_FOR_YOU:
        return ""
    shown = [p.replace(default=...) if " at 0x" in repr(p.default) else p for p in listed]
    text = str(inspect.Signature(shown)).replace("Ellipsis", "...")
    return re.sub(r"dtype\('(\w+)'\)|<([\w.]+): '\w+'>", lambda found: found[1] or found[2], text)


def table(path, things, homes):
    """A row for each thing. `homes` has the path of the module where each first had one."""
    rows = ["| Name | What it is |", "|---|---|"]
    for name, thing in things.items():
        own = min(
            things, key=lambda n: (things[n] is not thing, n != getattr(thing, "__name__", n))
        )
        home, first = homes.setdefault(id(thing), (path, own))
        if (home, first) == (path, name):
            summary = " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())
            cells = name + call(thing), summary
        else:
            cells = name, f"The same as `{first if home == path else f'{home}.{first}'}`."
        rows.append("| `{}` | {} |".format(*(text.replace("|", r"\|") for text in cells)))
    return rows


def names(listed):
    return ", ".join(f"`{name}`" for name in listed) + "."


def reference():
    modules, homes = public_modules(), {}
    contents = ", ".join(f"[{path}](#{path.replace('.', '')})" for path in modules)
    lines = [OPENING, f"\n{contents.replace('[minidl.', '[')}."]
    for path, module in modules.items():
        things = {name: getattr(module, name) for name in sorted(module.__all__)}
        things = {name: x for name, x in things.items() if not inspect.ismodule(x)}
        ours = {
            n: x for n, x in things.items() if getattr(x, "__module__", "").startswith("minidl")
        }
        lines.append(f"\n## {path}")
        if ours:
            lines += ["", *table(path, ours, homes)]
        if values := [name for name in things if name not in ours]:
            lines.append(f"\nValues and types: {names(values)}")
    for kind in (md.Tensor, md.nn.Module):
        members = [name for name in dir(kind) if not name.startswith("_")]
        lines += [f"\n## Members of {kind.__name__}\n", names(members)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
