"""Each notebook runs untouched. Then, in the same kernel, its claims and its checks are put to the
test, with what tests/course/lessons/<notebook's name>.py gives:

CLAIMS  code that asserts what the lesson's text says, such as the accuracy reached
WRONG   for each exercise, code that defines a plausible wrong answer
NEEDS   optional: fixtures that fetch what the notebook needs, or skip

Last, every cell is run a second time, as by a learner who scrolls back up.
"""

import ast
import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from minidl.course.handout import TOUR, notebooks

every_notebook = pytest.mark.parametrize("path", notebooks(), ids=lambda path: path.stem)


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def exercises(notebook):
    """(name, the call of check, the solution's code) for each exercise."""
    pairs = zip(tagged(notebook, "exercise"), tagged(notebook, "solution"), strict=True)
    for blank, solution in pairs:
        call = ast.parse(blank.source).body[-1].value
        code = re.search(r"```python\n(.*?)```", solution.source, re.DOTALL)[1]
        yield call.args[0].value, ast.unparse(call), code


def expecting(status, code, call):
    return f"{code}\nverdict = {call}\nassert verdict.status == {status!r}, verdict"


def once_more(cell):
    """Code that runs a cell again. One that trains is cut short, which keeps the test quick."""
    return f"""
with __import__("contextlib").suppress(_budget.OutOfTime), _budget.budget(0.3):
    exec({cell.source!r})"""


@every_notebook
def test_a_notebook_is_committed_clean(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert all(cell.source.startswith("<details>") for cell in tagged(notebook, "solution"))
    is_lesson = path.name not in (TOUR, "14_pretrained.ipynb")
    assert not is_lesson or 2 <= len(tagged(notebook, "exercise")) <= 4
    assert not is_lesson or any("progress()" in cell.source for cell in notebook.cells[-2:])


@pytest.mark.parametrize("number", range(len(notebooks()) - 1))
def test_a_notebook_links_to_the_next_and_to_nothing_missing(number):
    names = [path.name for path in notebooks()]
    text = "\n".join(cell.source for cell in nbformat.read(notebooks()[number], as_version=4).cells)
    links = re.findall(r"\]\((\S+\.ipynb)\)", text)
    assert names[number + 1] in links and set(links) <= set(names)


@every_notebook
def test_a_lesson_runs_twice_and_its_checks_tell_right_from_wrong(path, tmp_path, request):
    notebook = nbformat.read(path, as_version=4)
    known = runpy.run_path(Path(__file__).parent / "lessons" / f"{path.stem}.py")
    for fixture in known.get("NEEDS", ()):
        request.getfixturevalue(fixture)
    lesson, afterwards = list(notebook.cells), ["_names = dict(globals())", known["CLAIMS"]]
    for name, call, solution in exercises(notebook):
        afterwards.append(expecting("try again", known["WRONG"][name], call))
        afterwards.append(expecting("passed", solution, call))
    afterwards.append("globals().update(_names)\nimport minidl.course.budget as _budget")
    # From the bottom up, so that no cell is helped by a fresh run of those above it.
    afterwards += [once_more(cell) for cell in reversed(lesson) if cell.cell_type == "code"]
    notebook.cells += map(nbformat.v4.new_code_cell, afterwards)
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    client.execute()

    for cell in tagged(notebook, "exercise"):
        assert cell.outputs[-1].data["text/plain"].startswith("Not yet"), cell.source
    for cell in lesson:
        errors = [out.text for out in cell.get("outputs", ()) if out.get("name") == "stderr"]
        if "warns" in cell.metadata.get("tags", ()):
            assert "MistakeWarning" in "".join(errors), cell.source
        else:
            assert not errors, cell.source
