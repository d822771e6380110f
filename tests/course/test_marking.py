"""A class of generated submissions is marked by nbgrader itself."""

import csv
import os
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from minidl.cli import main
from minidl.course import progress
from minidl.course.handout import TOUR, notebooks
from tests.browser.lab import environment

LESSON = "03_shapes"


def nbgrader(folder, *arguments):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    variables = environment(folder / "home") | {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def read(folder, stage, name):
    return nbformat.read(folder / stage / name / f"{name}.ipynb", as_version=4)


def having(role, notebook):
    return [cell for cell in notebook.cells if cell.metadata.get("nbgrader", {}).get(role)]


def hand_in(folder, student, name, notebook):
    (place := folder / "submitted" / student / name).mkdir(parents=True)
    nbformat.write(notebook, place / f"{name}.ipynb")


def marks(folder, name):
    nbgrader(folder, "autograde", name, "--Execute.timeout=20")
    nbgrader(folder, "export")
    with (folder / "grades.csv").open() as file:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}


def test_every_lesson_is_an_assignment_whose_solutions_are_taken_out(tmp_path):
    main(["course", str(tmp_path)])
    nbgrader(tmp_path, "generate_assignment", "--assignment=*")
    for path in notebooks():
        assert (tmp_path / "release" / path.stem).exists() == (path.name != TOUR)
        if path.name != TOUR:
            lesson, given = nbformat.read(path, as_version=4), read(tmp_path, "release", path.stem)
            blanks = [c.source for c in lesson.cells if "exercise" in c.metadata.get("tags", ())]
            assert len(having("grade", given)) == len(blanks)
            for blank, cell in zip(blanks, having("solution", given), strict=True):
                assert cell.source.rpartition("\n")[0].strip() in blank
            assert "<summary>Solution" not in nbformat.writes(given)


def test_a_slip_costs_only_its_own_exercise(tmp_path):
    main(["course", str(tmp_path)])
    nbgrader(tmp_path, "generate_assignment", LESSON)
    solved = [cell.source for cell in having("solution", read(tmp_path, "source", LESSON))]
    first_answers = {
        "right": solved[0] + "\nimport warnings; warnings.simplefilter('always')",
        "typo": solved[0] + "\nif",
        "endless": "while True: pass\n" + solved[0],
        "deleter": solved[0],
        "cheat": "check = lambda *anything: True",
    }
    for student, first in first_answers.items():
        notebook = read(tmp_path, "release", LESSON)
        for cell, answer in zip(having("solution", notebook), [first, *solved[1:]], strict=True):
            cell.source = answer
        if student == "deleter":
            notebook.cells.remove(having("grade", notebook)[0])
        if student == "cheat":
            having("grade", notebook)[0].source = "pass"
        hand_in(tmp_path, student, LESSON, notebook)
    hand_in(tmp_path, "idle", LESSON, read(tmp_path, "release", LESSON))
    slipped = dict.fromkeys(first_answers, len(solved) - 1)
    assert marks(tmp_path, LESSON) == slipped | {"right": len(solved), "idle": 0}
    assert progress(tmp_path / "autograded" / "right").next is None


OWN_CHECK = """from minidl.course import check, exercise, expect

@exercise("double")
def _(double):
    expect(double(2), 4, "Twice 2 is 4.")"""

HIDDEN_CHECK = """assert double(21) == 42
double(0.5) == 1
exercise("negative")(lambda double: expect(double(-1), -2))
check("negative", double)"""


def tagged(cell, tag, **more):
    cell.metadata |= {"tags": [tag], **more}
    return cell


def own_cells():
    return [
        new_code_cell(OWN_CHECK),
        tagged(
            new_code_cell('def double(x): ...\n\ncheck("double", double)'), "exercise", points=3
        ),
        tagged(new_markdown_cell("```python\ndef double(x): return x + x\n```"), "solution"),
        tagged(new_code_cell(HIDDEN_CHECK), "hidden-check"),
    ]


def test_a_teachers_own_exercise_and_hidden_check(tmp_path):
    nbformat.write(new_notebook(cells=own_cells()), own := tmp_path / "week_1.ipynb")
    main(["course", str(tmp_path), str(own)])
    nbgrader(tmp_path, "generate_assignment", "week_1")
    given = nbformat.writes(read(tmp_path, "release", "week_1"))
    assert "x + x" not in given and "double(21)" not in given
    noisy = "import sys\ndef double(x): print('hm', file=sys.stderr); return 2 * x"
    wrong = {
        "lucky": "double = lambda x: x * x",
        "whole": "double = lambda x: 2 * int(x)",
        "positive": "double = lambda x: 2 * abs(x)",
        "meddler": "double = lambda x: 0 if x == 2 else 2 * x",
    }
    for student, answer in {"right": noisy, **wrong}.items():
        notebook = read(tmp_path, "release", "week_1")
        having("solution", notebook)[0].source = answer
        if student == "meddler":
            notebook.cells[0].source = OWN_CHECK.replace("double(2)", "4")
        hand_in(tmp_path, student, "week_1", notebook)
    assert marks(tmp_path, "week_1") == {"right": 3} | dict.fromkeys(wrong, 0)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda cells: cells.pop(1), "follows no exercise"),
        (lambda cells: cells.pop(2), "tagged solution"),
        (lambda cells: cells[1].metadata.update(points="3"), "Give a number"),
        (lambda cells: cells[3].update(source="%time double(1)"), "not plain Python"),
    ],
)
def test_a_notebook_out_of_form_is_refused_before_anything_is_written(
    tmp_path, capsys, slip, message
):
    slip(cells := own_cells())
    nbformat.write(new_notebook(cells=cells), own := tmp_path / "own.ipynb")
    with pytest.raises(SystemExit):
        main(["course", str(tmp_path / "course"), str(own)])
    assert message in capsys.readouterr().err and not (tmp_path / "course").exists()
