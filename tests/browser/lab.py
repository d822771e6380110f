"""A real JupyterLab and a real Chromium, for tests and for the pictures in the docs.

notebook = lab.open(["import minidl as md", "md.step(loss)"])  # or the path of a notebook
notebook.run_all()
notebook.output(1).get_by_role("button", name="Next").click()
"""

import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

REPOSITORY = Path(__file__).parents[2]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 90  # seconds, for a server or a kernel to start on a busy machine

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},  # keep every cell in the page
}
_KERNEL_IS_READY = """() => {
    const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
    return kernel?.status === "idle" && kernel.connectionStatus === "connected";
}"""
_ERRORS = """() => jupyterapp.shell.currentWidget.model.toJSON().cells
    .flatMap(cell => cell.outputs ?? [])
    .filter(output => output.output_type === "error" || output.name === "stderr")
    .map(output => output.text ?? output.traceback.join("\\n"))"""


@contextmanager
def chromium():
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # its sandbox cannot start as root
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=_QUIET, chromium_sandbox=not is_root
        )
        yield browser
        browser.close()


def environment(home):
    """Variables that keep Jupyter's settings and state in `home`, and import this checkout."""
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    folders += ["JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    inherited = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    return (
        inherited | {name: str(home / name) for name in folders} | {"PYTHONPATH": str(REPOSITORY)}
    )


def notebook_of(cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    code = [nbformat.v4.new_code_cell(cell) for cell in cells]
    return nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel})


@contextmanager
def serve(browser, home):
    """Run JupyterLab on 127.0.0.1, with all its files under the folder `home`."""
    variables, token = environment(home), secrets.token_hex(16)
    for plugin, values in _SETTINGS.items():
        path = Path(
            variables["JUPYTERLAB_SETTINGS_DIR"], f"@jupyterlab/{plugin}.jupyterlab-settings"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    folder, log = home / "notebooks", home / "server.log"
    folder.mkdir()
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--port=0", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=variables | {"JUPYTER_TOKEN": token}, stderr=output
        )
    try:
        yield Lab(
            browser, _address(server, Path(variables["JUPYTER_RUNTIME_DIR"]), log), token, folder
        )
    finally:
        server.terminate()
        server.wait(PATIENCE)


def _address(server, runtime, log):
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(StopIteration, json.JSONDecodeError):  # not written yet, or only partly
            return json.loads(next(runtime.glob("jpserver-*.json")).read_text())["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")


class Lab:
    """A running server. `folder` is its working folder."""

    def __init__(self, browser, url, token, folder):
        self.browser, self.url, self.token, self.folder = browser, url, token, folder
        self._numbers = itertools.count()

    def open(self, source, height=1000, width=1200):
        """Open a copy of the notebook at a path, or a new one made of a list of code cells."""
        name = f"notebook{next(self._numbers)}"
        path = self.folder / f"{name}.ipynb"
        if isinstance(source, list):
            nbformat.write(notebook_of(source), path)
        else:
            shutil.copy(source, path)
        page = self.browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE * 1000)
        address = f"{self.url}lab/workspaces/{name}/tree/{path.name}?token={self.token}"
        page.goto(address)
        page.wait_for_function(_KERNEL_IS_READY)
        page.evaluate("jupyterapp.shell.collapseLeft()")
        return Notebook(page, path, address)


class Notebook:
    """An open notebook. `page` is Playwright's. Use it in a `with` block, or `close` it."""

    def __init__(self, page, path, address):
        self.page, self.path, self.address = page, path, address

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        """Run every cell, and fail if one raised or wrote to stderr."""
        self.command("notebook:run-all-cells")
        self.page.wait_for_function(_KERNEL_IS_READY)
        assert not self.errors(), "\n".join(self.errors())

    def restart_kernel(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.page.wait_for_function(_KERNEL_IS_READY)

    def reopen(self):
        """Save it, stop its kernel, and load it again with a new one."""
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        self.page.goto(self.address)
        self.page.wait_for_function(_KERNEL_IS_READY)

    def errors(self):
        return self.page.evaluate(_ERRORS)

    def output(self, cell):
        """The output area of a cell, counting from 0."""
        return self.page.locator(".jp-Notebook .jp-Cell").nth(cell).locator(".jp-OutputArea").first

    def evaluate(self, expression):
        """The value of a Python expression in the kernel. It must be one that JSON can hold."""
        script = """async code => {
            const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            const request = kernel.requestExecute({code: "", user_expressions: {value: code}});
            return (await request.done).content.user_expressions.value;
        }"""
        code = f"__import__('IPython').display.JSON([{expression}])"
        reply = self.page.evaluate(script, code)
        assert reply["status"] == "ok", reply["evalue"]
        return reply["data"]["application/json"][0]

    def set_theme(self, name):
        """Switch to "Light" or "Dark". The server remembers it, so switch back afterwards."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(
            f'body[data-jp-theme-name="JupyterLab {name}"]', state="attached"
        )
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def close(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        self.page.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()
