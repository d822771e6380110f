"""Handing out the notebooks."""

import json
from pathlib import Path

TOUR = "00_tour.ipynb"


def notebooks() -> list[Path]:
    """The lessons in order. A wheel carries them here, and a checkout keeps them at its top."""
    packaged = Path(__file__).parent / "notebooks"
    folder = packaged if packaged.is_dir() else Path(__file__).parents[2] / "notebooks"
    return sorted(folder.glob("*.ipynb"))


def without_solutions(text: str) -> str:
    notebook = json.loads(text)
    cells = notebook["cells"]
    notebook["cells"] = [c for c in cells if "solution" not in c["metadata"].get("tags", ())]
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def hand_out(folder: Path, solutions: bool = True) -> tuple[list[Path], list[Path]]:
    """Copy the lessons to `folder`. Return those copied, and those left because they were there."""
    folder.mkdir(parents=True, exist_ok=True)
    copied, kept = [], []
    for notebook in notebooks():
        text, target = notebook.read_text(encoding="utf-8"), folder / notebook.name
        try:
            with target.open("x", encoding="utf-8") as file:  # "x": never over a learner's work
                file.write(text if solutions else without_solutions(text))
            copied.append(target)
        except FileExistsError:
            kept.append(target)
    return copied, kept
