"""Where in the learner's code something happened.

Each node keeps only a code object and an instruction offset, which is nearly free. The file, the
line and the expression are looked up when somebody asks.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from minidl.core.state import state

if TYPE_CHECKING:
    from minidl.core.node import Scope

Site: TypeAlias = tuple[CodeType, int]

# Our decorators, such as no_grad, run through contextlib and NumPy: not the learner's code either.
_OURS = (
    str(Path(__file__).parents[2]) + os.sep,
    contextlib.contextmanager.__code__.co_filename,
    np.errstate.__call__.__code__.co_filename,
)
# The course's models are there to be stepped through, like the learner's own code.
_EXAMPLES = [os.path.join(_OURS[0], "course", name) for name in ("gpt.py", "llama.py")]
_USUAL_MODULES = ("md", "minidl", "torch", "F", "functional", "nn")
_IS_3_13 = sys.version_info[:2] == (3, 13)
# While PyTorch code is recorded: what stands for one of its tensors or layers here.
stand_in = ContextVar[Callable[[Any], Any]]("stand_in", default=lambda x: x)


@functools.lru_cache(maxsize=1024)
def _is_our_file(file: str) -> bool:
    torch = getattr(
        sys.modules.get("torch"), "__file__", None
    )  # its layers are no learner's either
    is_pytorch = torch is not None and file.startswith(os.path.dirname(torch) + os.sep)
    return is_pytorch or (file.startswith(_OURS) and file not in _EXAMPLES)


def is_ours(code: CodeType) -> bool:
    return _is_our_file(code.co_filename)


def user_frame(skip: int = 0) -> FrameType:
    """The innermost frame that is not minidl's own.

    Looking at a frame costs time, so a caller that knows of `skip` more of ours can say so.
    """
    frame = sys._getframe(2 + skip)
    while _is_our_file(frame.f_code.co_filename) and (caller := frame.f_back):
        frame = caller
    return frame


def here() -> Site:
    frame = user_frame()
    return frame.f_code, frame.f_lasti


def where_called() -> tuple[Site | None, Scope | None]:
    """For `apply`: the line and the layer that the op now running belongs to."""
    if model := state.repeating or state.differentiating:  # it stands in for an earlier node
        return model.site, state.layer if state.repeating else model.layer
    frame = user_frame(skip=2)
    return (frame.f_code, frame.f_lasti), state.layer


def variables() -> Iterator[tuple[str, Any]]:
    """The names that the learner's running code can see, nearest first."""
    frame = user_frame()
    own, code = frame.f_locals, frame.f_code
    # Python 3.13.0 crashes on reading a comprehension's variable that a closure also uses.
    unsafe = set(code.co_cellvars) & set(code.co_varnames) if _IS_3_13 else ()
    visible = [*((name, own[name]) for name in own if name not in unsafe), *frame.f_globals.items()]
    if frame.f_globals.get("__name__", "").startswith("IPython."):  # it is showing a cell's result
        visible = list(vars(sys.modules["__main__"]).items())
    for name, value in visible:
        if not name.startswith(("_", ".", "@")):  # IPython keeps old results as _, _1, ...
            yield name, stand_in.get()(value)


class Location(NamedTuple):
    """A site, looked up. `text` is empty where there is no source to read."""

    file: str
    line: int
    text: str = ""  # the whole lines that the expression lies on
    span: tuple[int, int] = (0, 0)  # text[start:stop] is the expression
    target: str | None = None  # the variable that the expression is assigned to
    expression: ast.AST | None = None
    unpacked: tuple[str | None, ...] = ()  # the variables, if it is assigned to several

    @property
    def place(self) -> str:
        """Such as "gpt.py:31", or "Cell 3, line 2" in a notebook."""
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        # Colab's IPython is too old to be asked, but has the number in the file's name.
        cell = shell and getattr(shell.compile, "format_code_name", lambda file: None)(self.file)
        if found := re.match(r"(?:In ?\[|<ipython-input-)(\d+)", cell[1] if cell else self.file):
            return f"Cell {found[1]}, line {self.line}"
        return f"{os.path.basename(self.file)}:{self.line}"

    def __str__(self) -> str:
        if not self.text:
            return f"line {self.line} of {os.path.basename(self.file)}"
        return f"line {self.line}: {' '.join(self.text.split())}"


def locate(site: Site) -> Location:
    # Code objects from different files can compare equal, so the file is part of the key.
    return _locate(site[0].co_filename, *site)


@functools.lru_cache(maxsize=4096)
def _locate(file: str, code: CodeType, offset: int) -> Location:
    first, last, start, stop = next(itertools.islice(code.co_positions(), offset // 2, None))
    lines = linecache.getlines(file)
    found = _expressions("".join(lines)).get((last, stop), [])
    # For a method call on a later line of a chain, Python starts the span at the method's name.
    exact = [pair for pair in found if (pair[0].lineno, pair[0].col_offset) == (first, start)]
    if not found or first is None:
        return Location(file, first or 0, "".join(lines[(first or 1) - 1 : last]).rstrip())
    expression, left = exact[-1] if exact else found[-1]
    rows = [line.encode() for line in lines[expression.lineno - 1 : last]]  # offsets count bytes
    before = rows[0][: expression.col_offset].decode()
    through = (b"".join(rows[:-1]) + rows[-1][:stop]).decode()
    text = b"".join(rows).decode().rstrip()
    span, several = (
        (len(before), len(through)),
        tuple(map(variable_name, getattr(left, "elts", ()))),
    )
    return Location(file, expression.lineno, text, span, variable_name(left), expression, several)


@functools.lru_cache(maxsize=16)
def _expressions(text: str) -> dict[tuple[Any, Any], list[tuple[Any, ast.AST | None]]]:
    """A file's expressions by where they end, outermost first, each with its assignment target."""
    try:
        tree = ast.parse(text)
    except SyntaxError:  # the file has changed since it ran
        return {}
    targets: dict[ast.AST, ast.AST] = {}
    found: dict[tuple[Any, Any], list[tuple[Any, ast.AST | None]]] = {}
    for part in ast.walk(tree):
        if isinstance(part, ast.Assign | ast.AnnAssign | ast.NamedExpr) and part.value:
            left = part.targets[0] if isinstance(part, ast.Assign) else part.target
            targets[part.value] = left
            if isinstance(left, ast.Tuple) and isinstance(part.value, ast.Tuple):
                targets.update(zip(part.value.elts, left.elts, strict=False))
        elif isinstance(part, ast.AugAssign):
            targets[part] = part.target
        if isinstance(part, ast.expr | ast.AugAssign):
            end = (part.end_lineno, part.end_col_offset)
            found.setdefault(end, []).append((part, targets.get(part)))
    return found


def variable_name(expression: ast.AST | None) -> str | None:
    """`h` for the expression `h` or `self.h`, and None for anything longer."""
    match expression:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
    return None


def operands(location: Location, op_name: str) -> list[ast.expr]:
    """The expressions that gave an op its inputs, in order, if the learner called it directly."""
    match location.expression:
        case ast.BinOp(left=a, right=b) | ast.AugAssign(target=a, value=b):
            return [a, b]
        case ast.Compare(left=a, comparators=[b]):
            return [a, b]
        case ast.UnaryOp(operand=a) | ast.Subscript(value=a) | ast.Attribute(value=a):
            return [a]
        case ast.Call(func=function):
            called = getattr(function, "attr", None) or getattr(function, "id", None)
            if {"cat": "concat", "matmul": "mmul"}.get(called or "", called) == op_name:
                return arguments(location)
    return []


def arguments(location: Location) -> list[ast.expr]:
    """What a call is given by position: first the tensor whose method it is, and lists as items."""
    call = location.expression
    if not isinstance(call, ast.Call):
        return []
    given = call.args
    if isinstance(call.func, ast.Attribute) and not _is_namespace(call.func.value, location.file):
        given = [call.func.value, *given]
    return [item for argument in given for item in getattr(argument, "elts", [argument])]


def _is_namespace(expression: ast.expr, file: str) -> bool:
    """Is this the `F` of `F.relu(x)` or the `self` of `self.act(x)`, and so no tensor?"""
    root = expression
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name):
        return False
    if root.id == "self":
        return root is expression
    in_notebook = isinstance(getattr(sys.modules["__main__"], root.id, None), ModuleType)
    return in_notebook or root.id in _USUAL_MODULES or root.id in _imported_as(file)


@functools.lru_cache(maxsize=16)
def _imported_as(file: str) -> list[str]:
    return re.findall(r"^\s*import [\w.]+ as (\w+)", "".join(linecache.getlines(file)), re.M)
