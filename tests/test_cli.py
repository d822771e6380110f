import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

import nbformat
import pytest
from jupyterlab.labapp import LabApp

from minidl.cli import lab_arguments, main
from minidl.course.handout import TOUR, notebooks


def test_copy_only_never_overwrites(tmp_path, capsys):
    folder = tmp_path / "my lessons"
    folder.mkdir()
    (folder / TOUR).write_text("my work")
    main(["lab", str(folder), "--copy-only"])
    assert (folder / TOUR).read_text() == "my work"
    for notebook in notebooks()[1:]:
        assert (folder / notebook.name).read_bytes() == notebook.read_bytes()
    assert "Left 1 that were already there" in capsys.readouterr().out


def test_no_solutions_removes_those_cells_and_no_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["lab", "--no-solutions", "--copy-only"])
    for notebook in notebooks():
        full, bare = (
            json.loads(path.read_bytes())["cells"]
            for path in (notebook, tmp_path / "minidl-lessons" / notebook.name)
        )
        assert bare == [cell for cell in full if "solution" not in cell["metadata"].get("tags", ())]
        assert "<summary>Solution" not in json.dumps(bare)


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="cannot copy the lessons to .*file"):
        main(["lab", str(tmp_path / "file"), "--copy-only"])


def test_the_users_options_replace_our_defaults(tmp_path):
    arguments = lab_arguments(tmp_path, ["--no-browser", "--notebook-dir=elsewhere"])
    assert arguments.count("--no-browser") == 1
    assert not any("root_dir" in argument for argument in arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--no-solution"], "Did you mean --no-solutions?"),
        (["--port"], "needs a value"),
        (["--port", "many"], "port"),
        (["one", "--notebook-dir", "two"], "one folder"),
        (["--copy-only", "--install-from", "a\nb"], "not an address"),
    ],
)
def test_bad_arguments_copy_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["lab", *arguments])
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments", [["--port", "8890", "here"], ["--notebook-dir=here"], ["--notebook-dir", "here"]]
)
def test_the_folder_that_is_named_is_the_one_used(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    launched = []
    monkeypatch.setattr(LabApp, "launch_instance", lambda argv: launched.extend(argv))
    main(["lab", *arguments])
    assert [path.name for path in tmp_path.iterdir()] == ["here"]
    assert f"--ServerApp.root_dir={tmp_path.resolve() / 'here'}" in launched


def test_only_a_copy_that_lacks_some_text_or_a_cell_is_called_older(tmp_path, capsys):
    main(["lab", str(tmp_path), "--copy-only", "--no-solutions"])
    for lesson, kind in zip(notebooks()[1:3], ["code", "markdown"], strict=True):
        notebook = json.loads((tmp_path / lesson.name).read_bytes())
        next(cell for cell in notebook["cells"] if cell["cell_type"] == kind)["source"] = "other"
        (tmp_path / lesson.name).write_text(json.dumps(notebook))
    shorter = json.loads(notebooks()[3].read_bytes())
    assert shorter["cells"].pop()["cell_type"] == "code"
    (tmp_path / notebooks()[3].name).write_text(json.dumps(shorter))
    main(["lab", str(tmp_path), "--copy-only"])
    assert f"was edited: {notebooks()[2].name}, {notebooks()[3].name}\n" in capsys.readouterr().out


def test_an_install_cell_comes_first_and_keeps_its_address_as_text(tmp_path):
    main(["lab", str(tmp_path), "--copy-only", "--install-from", "minidl @ file:///a b/$x;y"])
    for lesson in notebooks():
        notebook = nbformat.read(tmp_path / lesson.name, as_version=4)
        nbformat.validate(notebook)
        assert notebook.cells[0].source == "%pip install -q 'minidl @ file:///a b/$$x;y'"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_listening(port):
    for _ in range(600):
        with (
            contextlib.suppress(ConnectionRefusedError),
            socket.create_connection(("127.0.0.1", port)),
        ):
            return
        time.sleep(0.1)


def test_lab_prints_the_tours_address_and_keeps_authentication_on(tmp_path):
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "RUNTIME")}
    command = [sys.executable, "-m", "minidl", "lab", tmp_path / "work", "--ip", "127.0.0.1"]
    command += ["--port", str(free_port()), "--no-browser"]
    with subprocess.Popen(
        command, env=os.environ | folders, stderr=subprocess.PIPE, text=True
    ) as lab:
        try:
            printed = (
                re.search(r"(http://127.0.0.1:\d+)/lab/tree/00_tour.ipynb\?token=(\w+)", line)
                for line in lab.stderr
            )
            address, token = next(filter(None, printed)).groups()
            wait_until_listening(int(address.rpartition(":")[2]))
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(f"{address}/api/contents", timeout=60)
            with urllib.request.urlopen(f"{address}/api/contents/{TOUR}?token={token}") as reply:
                assert json.load(reply)["type"] == "notebook"
            news = "lab/api/settings/@jupyterlab/apputils-extension:notification"
            with urllib.request.urlopen(f"{address}/{news}?token={token}") as reply:
                assert json.load(reply)["schema"]["properties"]["fetchNews"]["default"] == "false"
        finally:
            lab.kill()
