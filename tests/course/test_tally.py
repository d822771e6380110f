"""Progress is read from the verdicts in saved notebooks."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from minidl.cli import main
from minidl.course import Verdict, progress


def save(path, *cells, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(nbformat.writes(new_notebook(cells=list(cells))), encoding)


def answered(name, status=None, only=None):
    cell = new_code_cell(f"# check('a comment')\ncheck({name!r}, f)")
    if status:
        data = Verdict(status, "so it is", name)._repr_mimebundle_()
        cell.outputs = [new_output("display_data", {only: data[only]} if only else data)]
    return cell


def test_what_is_passed_and_what_comes_next(tmp_path, capsys):
    save(tmp_path / "01.ipynb", answered("a", "passed"), answered("b", "passed", "text/plain"))
    save(tmp_path / "02.ipynb", answered("c", "try again"), answered("d"), encoding="utf-8-sig")
    save(tmp_path / ".ipynb_checkpoints" / "02.ipynb", answered("c", "passed"))
    (tmp_path / "03.ipynb").write_text('{"cells": [')
    found = progress(tmp_path)
    assert found.lessons == {
        "01": {"a": "passed", "b": "passed"},
        "02": {"c": "try again", "d": "not yet"},
    }
    main(["progress", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "Passed 2 of 4 exercises. Next: c, in 02." in printed and "03.ipynb is not a" in printed


def test_an_optional_exercise_is_counted_apart_and_comes_last(tmp_path):
    extra = answered("extra")
    extra.metadata.tags = ["exercise", "optional"]
    save(tmp_path / "01.ipynb", answered("a", "passed"), answered("a", "try again"), extra)
    save(tmp_path / "02.ipynb", answered("b"))
    assert repr(progress(tmp_path)).splitlines()[:2] == [
        "Passed 1 of 2 exercises, and 0 of 1 optional ones. Next: b, in 02.",
        "01  ✓ (○)",
    ]
    save(tmp_path / "02.ipynb", answered("b", "passed"))
    assert progress(tmp_path).next == ("01", "extra")


def test_a_pass_in_an_old_copy_of_a_lesson_still_counts(tmp_path):
    save(tmp_path / "01.ipynb", answered("a"), answered("b"))
    save(tmp_path / "01_old.ipynb", answered("a", "passed"), answered("b"))
    assert repr(progress(tmp_path)).startswith("Passed 1 of 2 exercises. Next: b, in 01.")


def test_fresh_lessons_start_at_the_first(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["lab", "--copy-only"])
    main(["progress"])
    assert "Passed 0 of" in capsys.readouterr().out
    assert progress("minidl-lessons").next[0] == "01_broadcasting"
    with pytest.raises(SystemExit):
        main(["progress", "nowhere"])
    assert "no folder nowhere" in capsys.readouterr().err
