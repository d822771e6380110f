import shutil

import pytest

from scripts.check_boundary import PACKAGE, problems


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("def f(x): return x._array", "_array is private"),
        ("def f(node): node.inputs = ()", "nodes never change"),
        ("from minidl.other import f", "import each other"),
    ],
)
def test_the_lint_rule_finds_a_crossing(tmp_path, code, complaint):
    package = tmp_path / "minidl"
    shutil.copytree(PACKAGE / "core", package / "core")
    (package / "other.py").write_text("from minidl.stray import g")
    (package / "stray.py").write_text("")
    assert problems(package) == []
    (package / "stray.py").write_text(code)
    (found,) = problems(package)
    assert complaint in found
