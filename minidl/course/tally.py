"""How far a learner has come, read from the verdicts in their saved notebooks. Nothing is run."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from minidl.course.handout import Cell, read, source_of
from minidl.course.verdict import MIME_TYPE, SIGNS
from minidl.diagnose.finding import Prose
from minidl.serialization import FileError

_CALL = re.compile(r"""^[^#\n]*\bcheck\(\s*["']([^"'\n]+)["']""", re.MULTILINE)


@dataclass(repr=False)
class Progress(Prose):
    """`lessons` has, for each notebook, the status of each of its exercises."""

    lessons: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def next(self) -> tuple[str, str] | None:
        """The first exercise that is not passed, as (lesson, exercise)."""
        statuses = ((k, name, s) for k, found in self.lessons.items() for name, s in found.items())
        return next(((lesson, name) for lesson, name, s in statuses if s != "passed"), None)

    def __repr__(self) -> str:
        if not self.lessons:
            return "\n".join(["No saved notebook here has an exercise.", *self.notes])
        width, lines = max(map(len, self.lessons)), []
        for lesson, statuses in self.lessons.items():
            signs = " ".join(SIGNS[status] for status in statuses.values())
            lines.append(f"{lesson:{width}}  {signs}")
        every = [status for statuses in self.lessons.values() for status in statuses.values()]
        coming = "Next: {1}, in {0}.".format(*self.next) if self.next else "That is all of them."
        key = ", ".join(f"{sign} {status}" for status, sign in SIGNS.items())
        total = f"Passed {every.count('passed')} of {len(every)} exercises. {coming}"
        return "\n".join([total, *lines, f"{key}. Only what is saved counts.", *self.notes])


def progress(folder: str | os.PathLike[str] = ".") -> Progress:
    """What is passed and what comes next, in the notebooks saved in a folder or just below it."""
    root, found = Path(folder), Progress()
    if not root.is_dir():
        raise FileError(f"There is no folder {root}.")
    for path in sorted([*root.glob("*.ipynb"), *root.glob("[!.]*/*.ipynb")]):
        try:
            statuses = dict(pair for cell in read(path)["cells"] for pair in _statuses(cell))
        except FileError as error:
            found.notes.append(str(error))
            continue
        if statuses:
            found.lessons[path.relative_to(root).with_suffix("").as_posix()] = statuses
    return found


def _statuses(cell: Cell) -> Iterator[tuple[str, str]]:
    names = _CALL.findall(source_of(cell)) if cell["cell_type"] == "code" else []
    shown = [output.get("data", {}) for output in cell.get("outputs", ())]
    verdicts = {
        data[MIME_TYPE]["name"]: data[MIME_TYPE]["status"] for data in shown if MIME_TYPE in data
    }
    # Version 0.1 saved a verdict as text alone.
    words = ["".join(data.get("text/plain", "")).partition(":")[0].lower() for data in shown]
    fallback = next((word for word in words if word in SIGNS and not verdicts), "not yet")
    for name in names:
        yield name, verdicts.get(name, fallback)
