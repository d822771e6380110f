"""Handing out the notebooks. No file that is already there is ever written over."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from minidl.core.errors import ArgumentError
from minidl.serialization import FileError

TOUR = "00_tour.ipynb"
Notebook: TypeAlias = dict[str, Any]
Cell: TypeAlias = dict[str, Any]


def notebooks() -> list[Path]:
    """The lessons in order. A wheel carries them here, and a checkout keeps them at its top."""
    packaged = Path(__file__).parent / "notebooks"
    folder = packaged if packaged.is_dir() else Path(__file__).parents[2] / "notebooks"
    return sorted(folder.glob("*.ipynb"))


def read(path: Path) -> Notebook:
    try:
        notebook: Notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            source_of(cell), tags_of(cell), cell["cell_type"]
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FileError(f"{path} is not a notebook, or is damaged: {cause}.") from None
    return notebook


def source_of(cell: Cell) -> str:
    return "".join(cell["source"])


def tags_of(cell: Cell) -> list[str]:
    return list(cell["metadata"].get("tags", ()))


def code_cell(name: str, source: str, **metadata: Any) -> Cell:
    empty: Cell = {"execution_count": None, "outputs": []}
    return {"cell_type": "code", "id": name, "metadata": metadata, "source": source} | empty


def as_text(notebook: Notebook, cells: Iterable[Cell]) -> str:
    return json.dumps(notebook | {"cells": list(cells)}, indent=1, ensure_ascii=False) + "\n"


def install_cells(address: str | None) -> list[Cell]:
    """For Colab, where each lesson starts on a new machine."""
    if address is None:
        return []
    if not address.strip() or not address.isprintable() or address.startswith("-"):
        raise ArgumentError(f"{address!r} is not an address that pip can install from.")
    # IPython would take $name and {name} for variables.
    quoted = shlex.quote(address).replace("{", "{{").replace("}", "}}").replace("$", "$$")
    return [code_cell("install", f"%pip install -q {quoted}")]


def without_solutions(text: str) -> str:
    notebook = json.loads(text)
    return as_text(notebook, (c for c in notebook["cells"] if "solution" not in tags_of(c)))


def write_new(texts: dict[Path, str]) -> tuple[list[Path], list[Path]]:
    """Return the files that were written, and those left because they were there."""
    written, kept = [], []
    for target, text in texts.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with target.open("x", encoding="utf-8") as file:  # "x": never over somebody's work
                file.write(text)
            written.append(target)
        except FileExistsError:
            kept.append(target)
    return written, kept


def hand_out(
    folder: Path, solutions: bool = True, install_from: str | None = None
) -> tuple[list[Path], list[Path]]:
    """Copy the lessons to `folder`. Return those copied, and those left because they were there."""
    first, texts = install_cells(install_from), {}
    for path in notebooks():
        text = path.read_text(encoding="utf-8")
        text = as_text(notebook := read(path), first + notebook["cells"]) if first else text
        texts[folder / path.name] = text if solutions else without_solutions(text)
    return write_new(texts)


def is_outdated(copy: Path) -> bool:
    """Does the installed lesson have a cell that this copy lacks?

    Learners edit the code, so a code cell is also known by its id.
    """
    try:
        cells = read(copy)["cells"]
    except FileError:
        return False
    sources = {source_of(cell).strip() for cell in cells}
    ids = {cell.get("id") for cell in cells if cell["cell_type"] == "code"}
    (installed,) = (read(path) for path in notebooks() if path.name == copy.name)
    return any(
        source_of(cell).strip() not in sources and cell["id"] not in ids
        for cell in installed["cells"]
        if "solution" not in tags_of(cell)
    )
