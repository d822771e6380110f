"""Lessons as an nbgrader course. nbgrader does all the marking: this only writes its notebooks.

An exercise becomes two cells. The first has the blank and then the solution, which nbgrader takes
out for the students. The second is locked, calls the check, and carries the points.
"""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.course import handout
from minidl.course.handout import TOUR, Cell, code_cell, source_of, tags_of

CONFIG = '''\
"""nbgrader's settings for this course. Run its commands in this folder."""

from pathlib import Path

c = get_config()  # noqa: F821
c.CourseDirectory.root = str(Path(__file__).parent)
c.CourseDirectory.course_id = "minidl"
c.ClearSolutions.code_stub = {"python": "pass  # Write your answer in this cell."}
c.Execute.timeout = 120  # seconds for one cell. An endless loop is then interrupted.
c.IgnorePattern.enabled, c.IgnorePattern.pattern = True, ".*"  # a warning costs no points
'''


def make_course(
    folder: Path, own: Sequence[Path] = (), install_from: str | None = None
) -> tuple[list[Path], list[Path]]:
    """Write an assignment for each lesson, or else for each of a teacher's `own` notebooks.

    Return the files that were written, and those left because they were there.
    """
    texts = {folder / "nbgrader_config.py": CONFIG}
    for path in own or [path for path in handout.notebooks() if path.name != TOUR]:
        notebook, target = handout.read(path), folder / "source" / path.stem / f"{path.stem}.ipynb"
        if target in texts:
            raise ArgumentError(f"Two notebooks are named {path.name}, and one assignment is too.")
        cells = [*handout.install_cells(install_from), *_marked(notebook["cells"], path)]
        for number, cell in enumerate(cells):
            cell["id"] = f"cell-{number}"
        texts[target] = handout.as_text(notebook | {"nbformat_minor": 5}, cells)
    return handout.write_new(texts)


def _marked(cells: list[Cell], path: Path) -> Iterator[Cell]:
    waiting, names = cells[::-1], set[str]()
    while waiting:
        cell = waiting.pop()
        number = len(cells) - len(waiting)
        where = f"Cell {number} of {path.name}"
        if part := _part_of_exercise(cell):
            raise ArgumentError(f"{where} is tagged {part}, but follows no exercise.")
        if "exercise" not in tags_of(cell):
            yield _carried_over(cell, number)
            continue
        parts: dict[str, str] = {}
        while waiting and (part := _part_of_exercise(waiting[-1])) and part not in parts:
            parts[part] = _code_in(waiting.pop())
        if not parts.get("solution"):
            raise ArgumentError(
                f"{where} must be followed by a cell tagged solution, with a ```python block."
            )
        blank, call, name = _split(source_of(cell), where)
        if name in names:
            raise ArgumentError(f"{where} checks {name!r}, as an earlier one does.")
        names.add(name)
        answer = f"{blank}\n\n\n### BEGIN SOLUTION\n{parts['solution']}\n### END SOLUTION"
        yield code_cell("", answer.lstrip(), nbgrader=_role(f"{name}-answer", solution=True))
        test = f"from minidl.course import check\n\ndisplay(verdict := {call})\nassert verdict"
        if hidden := parts.get("hidden-check"):
            hidden = _asserted(hidden, f"The hidden check of {name!r} in {path.name}")
            test += f"\n### BEGIN HIDDEN TESTS\n{hidden}\n### END HIDDEN TESTS"
        role = _role(name, grade=True, locked=True, points=_points(cell, where))
        yield code_cell("", test, nbgrader=role, tags=tags_of(cell))


def _part_of_exercise(cell: Cell) -> str | None:
    return next((tag for tag in tags_of(cell) if tag in ("solution", "hidden-check")), None)


def _points(cell: Cell, where: str) -> float:
    points: float = cell["metadata"].get("points", 1)
    if type(points) not in (int, float) or not 0 <= points < math.inf:
        raise ArgumentError(f'{where} has "points": {points!r}. Give a number, 0 or more.')
    return points


def _role(name: str, **role: Any) -> dict[str, Any]:
    plain = {"grade": False, "solution": False, "locked": False, "task": False}
    return plain | role | {"grade_id": re.sub(r"[^a-zA-Z0-9_-]", "_", name), "schema_version": 3}


def _parsed(source: str, where: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise ArgumentError(f"{where} is not plain Python: {error.msg}.") from None


def _split(source: str, where: str) -> tuple[str, str, str]:
    """An exercise's blank, the call of `check` that ends it, and the exercise's name."""
    match _parsed(source, where).body[-1:]:
        case [ast.Expr(ast.Call(ast.Name("check"), [ast.Constant(str(name)), *_])) as last]:
            blank = "\n".join(source.split("\n")[: last.lineno - 1]).rstrip()
            return blank, ast.unparse(last), name
    raise ArgumentError(f'{where} is an exercise, so it must end with check("its-name", ...).')


def _asserted(source: str, where: str) -> str:
    """nbgrader gives full points unless a cell raises, which a bare `check(...)` never does."""

    class Assert(ast.NodeTransformer):
        def visit_Expr(self, statement: ast.Expr) -> ast.stmt:
            match statement.value:
                case ast.Call(ast.Name("check") | ast.Attribute(attr="check")) | ast.Compare():
                    return ast.Assert(statement.value, None)
            return statement

    return ast.unparse(Assert().visit(_parsed(source, where)))


def _code_in(cell: Cell) -> str:
    if cell["cell_type"] == "code":
        return source_of(cell).strip()
    return "\n\n".join(re.findall(r"```python\r?\n(.*?)\s*```", source_of(cell), re.DOTALL))


def _carried_over(cell: Cell, number: int) -> Cell:
    """A cell that is no part of an exercise. Most stay as they are, for learners to play with."""
    source = source_of(cell)
    if cell["cell_type"] == "markdown":  # each lesson now has a folder of its own
        return cell | {"source": re.sub(r"\]\((\w+)\.ipynb\)", r"](../\1/\1.ipynb)", source)}
    if re.search(r"^@[\w.]*exercise\(", source, re.MULTILINE):  # nbgrader undoes edits to this
        return code_cell("", source, nbgrader=_role(f"checks-in-cell-{number}", locked=True))
    return cell
