"""How far a learner has come, read from the verdicts in their saved notebooks. Nothing is run."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from minidl.course.handout import Cell, read, source_of, tags_of
from minidl.course.verdict import MIME_TYPE, SIGNS
from minidl.diagnose.finding import Prose
from minidl.serialization import FileError

_CALL = re.compile(r"""^[^#\n]*\bcheck\(\s*["']([^"'\n]+)["']""", re.MULTILINE)
_WORST_FIRST = ["not yet", "try again", "passed"]


@dataclass(repr=False)
class Progress(Prose):
    """`lessons` has, for each notebook, the status of each of its exercises."""

    lessons: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    optional: set[str] = field(default_factory=set)  # the names of those that may be left out

    def _names(self, status: str | None = None) -> set[str]:
        """An exercise counts once, though a learner may keep an old copy of its lesson."""
        pairs = (pair for statuses in self.lessons.values() for pair in statuses.items())
        return {name for name, its_status in pairs if status in (None, its_status)}

    @property
    def next(self) -> tuple[str, str] | None:
        """The first exercise that is not passed, as (lesson, exercise). Optional ones come last."""
        passed = self._names("passed")
        every = ((lesson, name) for lesson, statuses in self.lessons.items() for name in statuses)
        left = [(lesson, name) for lesson, name in every if name not in passed]
        return min(left, key=lambda exercise: exercise[1] in self.optional, default=None)

    def __repr__(self) -> str:
        if not self.lessons:
            return "\n".join(["No saved notebook here has an exercise.", *self.notes])
        width, rows = max(map(len, self.lessons)), []
        for lesson, statuses in self.lessons.items():
            signs = (
                f"({SIGNS[status]})" if name in self.optional else SIGNS[status]
                for name, status in statuses.items()
            )
            rows.append(f"{lesson:{width}}  {' '.join(signs)}")
        passed, needed = self._names("passed"), self._names() - self.optional
        total = f"Passed {len(passed & needed)} of {len(needed)} exercises"
        key = ", ".join(f"{sign} {status}" for status, sign in SIGNS.items())
        if self.optional:
            total += f", and {len(passed & self.optional)} of {len(self.optional)} optional ones"
            key += ", ( ) optional"
        coming = "Next: {1}, in {0}.".format(*self.next) if self.next else "That is all of them."
        lines = [f"{total}. {coming}", *rows, f"{key}. Only what is saved counts.", *self.notes]
        return "\n".join(lines)


def progress(folder: str | os.PathLike[str] = ".") -> Progress:
    """What is passed and what comes next, in the notebooks saved in a folder or just below it."""
    root, found = Path(folder), Progress()
    if not root.is_dir():
        raise FileError(f"There is no folder {root}.")
    for path in sorted([*root.glob("[!.]*.ipynb"), *root.glob("[!.]*/[!.]*.ipynb")]):
        try:
            cells = read(path)["cells"]
        except FileError as error:
            found.notes.append(str(error))
            continue
        for cell in cells:
            for name, status in _statuses(cell):
                lesson = path.relative_to(root).with_suffix("").as_posix()
                statuses = found.lessons.setdefault(lesson, {})
                # An experiment in a second cell does not take a pass away.
                statuses[name] = max(status, statuses.get(name, status), key=_WORST_FIRST.index)
                if "optional" in tags_of(cell):
                    found.optional.add(name)
    return found


def _statuses(cell: Cell) -> Iterator[tuple[str, str]]:
    """The name and the status of each exercise that a cell checks."""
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
