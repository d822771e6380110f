"""The manual's examples run, its messages are the real ones, and its links lead somewhere."""

import contextlib
import functools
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


def links(text):
    """Each local link, as its path and the anchor after any #."""
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)


@functools.cache
def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path, _ in links(PAGES[0].read_text(encoding="utf-8"))}
    assert set(PAGES[1:]) <= linked


def test_the_reading_order_has_every_file_that_a_product_runs_through():
    page = ROOT / "docs" / "architecture.md"
    order = page.read_text(encoding="utf-8").partition("Then, by interest")[0]
    listed = {(page.parent / path).resolve() for path, _ in links(order)}
    a, b = md.tensor(2.0, requires_grad=True), md.tensor(3.0, requires_grad=True)
    md.mul.plans.clear()  # so that making the plan is seen too
    seen = set()
    sys.setprofile(lambda frame, *_: seen.add(frame.f_code.co_filename))
    try:
        (a * b).backward()
    finally:
        sys.setprofile(None)
    ours = {Path(file) for file in seen if Path(file).is_relative_to(Path(md.__file__).parent)}
    assert ROOT / "minidl" / "core" / "backward.py" in ours
    assert ours <= listed


def test_the_api_page_is_current():
    assert api_reference.REFERENCE.read_text(encoding="utf-8") == api_reference.reference()
