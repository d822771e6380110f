import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["graphs.md", "files.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


def test_every_file_that_the_map_of_ideas_names_exists():
    links = re.findall(r"\]\((\.\./.*?)\)", (DOCS / "frameworks.md").read_text("utf-8"))
    assert links and [link for link in links if not (DOCS / link).exists()] == []
