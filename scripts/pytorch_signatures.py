"""Compare every signature with PyTorch's, and write the differences into docs/pytorch.md:

    python -m scripts.pytorch_signatures

PyTorch's functions that are written in C++ have no signature, so theirs come from its type stubs.
"""

import ast
import contextlib
import functools
import importlib
import inspect
import re
from collections import defaultdict
from inspect import Parameter
from pathlib import Path

import minidl as md
from scripts.api_reference import public_modules

PAGE = Path(__file__).parents[1] / "docs" / "pytorch.md"
HEAD = "| Of | Missing | Keyword-only here | Otherwise |\n|---|---|---|---|\n"
TABLE = re.compile(re.escape(HEAD) + r"(\|.*\n)*")

# The page states these once, above the table.
NOWHERE = {"layout", "memory_format", "names", "out", "pin_memory"}
SYNONYMS = {"axis": "dim", "axes": "dims", "keepdims": "keepdim"}
CREATION_OPTIONS = {"device", "dtype", "generator", "requires_grad", "size"}
# Other things under the same name, and methods whose stubs are not what PyTorch takes.
SKIPPED = {"trace", "compiler.compile", "dtype", "Size", "Tensor.new", "Tensor.requires_grad_"}

BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
STARRED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@functools.cache
def stubs():
    """Each overload of each function that the stubs declare, by (class or None, name)."""
    folder, found = Path(importlib.import_module("torch").__file__).parent / "_C", defaultdict(list)
    for file in ("_VariableFunctions.pyi", "_nn.pyi", "__init__.pyi"):
        for top in ast.parse((folder / file).read_text(encoding="utf-8")).body:
            owner, members = (
                (top.name, top.body) if isinstance(top, ast.ClassDef) else (None, [top])
            )
            for member in members:
                if isinstance(member, ast.FunctionDef):
                    found[owner, member.name].append(member.args)
    return found


def from_stub(args):
    def default(node):
        with contextlib.suppress(ValueError):
            return ast.literal_eval(node)
        return Parameter.empty

    positional = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
    kinds = [
        (Parameter.POSITIONAL_OR_KEYWORD, positional, defaults),
        (Parameter.KEYWORD_ONLY, args.kwonlyargs, args.kw_defaults),
    ]
    return [
        Parameter(arg.arg, kind, default=default(node))
        for kind, listed, nodes in kinds
        for arg, node in zip(listed, nodes, strict=True)
    ]


def overloads(thing):
    """The lists of parameters that something of PyTorch's takes."""
    try:
        return [list(inspect.signature(thing).parameters.values())]
    except ValueError:
        owner = getattr(getattr(thing, "__objclass__", None), "__name__", None)
        return [from_stub(args) for args in stubs()[owner, thing.__name__]]


def pairs():
    """(name, ours, theirs) for every public function, class and method that both have."""
    torch = importlib.import_module("torch")
    for path, module in public_modules().items():
        prefix = path.split(".")[1:]
        other = functools.reduce(lambda owner, name: getattr(owner, name, None), prefix, torch)
        public = [md.Tensor, *filter(inspect.isclass, vars(module).values())]
        for name in module.__all__:
            ours, theirs = getattr(module, name), getattr(other, name, None)
            label = ".".join([*prefix, name]).replace("nn.functional", "F")
            if not callable(ours) or not callable(theirs):
                continue
            yield label, ours, theirs
            for member, method in inspect.getmembers(ours) if inspect.isclass(ours) else ():
                if member.startswith("_") or not inspect.isfunction(method):
                    continue
                bases = [base for base in ours.__mro__[1:] if base in public]
                is_inherited = any(getattr(base, member, None) is method for base in bases)
                if not is_inherited and callable(getattr(theirs, member, None)):
                    yield f"{label}.{member}", method, getattr(theirs, member)


def differences(ours, theirs):
    """The arguments that are missing, those that are keyword-only here, and other remarks."""
    listed = [p for p in inspect.signature(ours).parameters.values() if p.name != "self"]
    own = {SYNONYMS.get(p.name, p.name): p for p in listed if p.kind not in STARRED}
    own |= {p.name: p for p in listed if p.name in SYNONYMS.values()}  # where it has both
    order = [name for name, p in own.items() if p.kind in BY_POSITION]
    stars = {p.kind: p.name for p in listed if p.kind in STARRED}
    also = NOWHERE | set(getattr(ours, "variants", ()))
    if stars.get(Parameter.VAR_KEYWORD) == "options":
        also |= CREATION_OPTIONS
    forms = overloads(theirs)
    if "self" in inspect.signature(ours).parameters:
        forms = [form[1:] for form in forms]
    # The stubs also list deprecated forms, and those that start with a plain number, with a `self`.
    forms = [form for form in forms if all(p.name != "self" for p in form)]
    known = {SYNONYMS.get(p.name, p.name) for form in forms for p in form}
    findings = []
    for form in forms:
        found = {}
        for place, p in enumerate(form):
            name = SYNONYMS.get(p.name, p.name)
            mine, by_position = own.get(name), p.kind in BY_POSITION
            if p.kind in STARRED or name.startswith("_") or (mine is None and name in also):
                continue
            if mine is None:
                if by_position and place < len(order) and order[place] not in known:
                    if not takes_by_name(ours, name, place):
                        found[name] = f"`{name}` is `{own[order[place]].name}`"
                elif by_position and place == len(order) and Parameter.VAR_POSITIONAL in stars:
                    is_sizes = stars[Parameter.VAR_POSITIONAL] == "sizes"
                    is_taken = not (is_sizes and name == "dtype")
                    found[name] = f"`{name}` goes by position" if is_taken else "missing"
                else:
                    found[name] = "missing"
            elif by_position and name not in order:
                if Parameter.VAR_POSITIONAL not in stars:
                    found[name] = "keyword-only"
            elif by_position and len(forms) == 1 and order.index(name) != place:
                found[name] = f"`{name}` is argument {order.index(name) + 1}"
            elif len(forms) == 1 and defaults_differ(mine.default, p.default):
                found[name] = f"`{name}` defaults to `{mine.default!r}`"
        findings += found.items()
    missing, keyword_only = (
        [f"`{name}`" for name, what in dict.fromkeys(findings) if what == kind]
        for kind in ("missing", "keyword-only")
    )
    others = [what for _, what in dict.fromkeys(findings) if what.startswith("`")]
    return ", ".join(missing), ", ".join(keyword_only), ", ".join(others)


def takes_by_name(ours, name, place):
    """Whether a difference in this name is one that the page states for all functions."""
    is_flexible = isinstance(ours, md.Op) or hasattr(ours, "__wrapped__")
    if name == "input" and place == 0:
        return is_flexible or ours.__name__ == "forward"
    is_method = ours.__qualname__.startswith("Tensor.") if inspect.isfunction(ours) else False
    operands = [("tensors",), ("other", "mat2")][is_method:]
    return is_flexible and place < len(operands) and name in operands[place]


def defaults_differ(ours, theirs):
    """None and a missing default usually stand for a value that is worked out, so they pass."""
    plain = bool | int | float | str
    return isinstance(ours, plain) and isinstance(theirs, plain) and ours != theirs


def table():
    rows = defaultdict(list)
    for label, ours, theirs in pairs():
        if label not in SKIPPED and any(cells := differences(ours, theirs)):
            rows[cells].append(f"`{label}`")
    return HEAD + "".join(f"| {' | '.join([', '.join(v), *k])} |\n" for k, v in rows.items())


if __name__ == "__main__":
    text = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(TABLE.sub(lambda _: table(), text), encoding="utf-8")
