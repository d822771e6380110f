"""The manual's examples run, its messages are the real ones, and its links lead somewhere."""

import contextlib
import io
import linecache
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import minidl as md
from scripts import api_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A Python block, and the text block right below it, if any, which holds what it says.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n```text\n(.*?)```)?", re.DOTALL)


def examples(page):
    return [found.groups() for found in EXAMPLE.finditer(page.read_text(encoding="utf-8"))]


def run(code, namespace):
    """Run code as a cell, with its source on record so that messages can quote it."""
    name = f"<example {hash(code)}>"
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    exec(compile(code, name, "exec"), namespace)


def said_by(code, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as out, warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            run(code, namespace)
        except (md.MinidlError, md.MistakeWarning) as error:
            print(f"{type(error).__name__}: {error}")
    return out.getvalue()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name != "ops.md"], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code, shown in examples(page):
        if "import torch" in code:
            request.getfixturevalue("torch")
        if shown is None:
            run(code, namespace)
        else:
            assert said_by(code, namespace) == shown


def test_the_readmes_example_learns_in_plain_python(tmp_path):
    ((code, _),) = examples(PAGES[0])
    report = "print((model(digits.images).argmax(1) == digits.labels).float().mean().item())"
    done = subprocess.run([sys.executable, "-c", code + report], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert float(done.stdout) > 0.8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_is_current():
    assert api_reference.REFERENCE.read_text(encoding="utf-8") == api_reference.reference()
