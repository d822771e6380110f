"""Each notebook's running time and peak memory, untouched and on one core, as a Markdown table.

python benchmarks/lessons.py    (Linux)
"""

import os
import tempfile
import time

import nbformat
from nbclient import NotebookClient

from minidl.course.handout import notebooks

PEAK = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"


def measure(path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(PEAK))
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
        return time.perf_counter() - started, int(notebook.cells[-1].outputs[0].text) * 1024 / 1e6


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the kernels inherit it
    print("| Notebook | Seconds | Peak MB |\n|---|--:|--:|")
    for path in notebooks():
        seconds, megabytes = measure(path)
        print(f"| {path.stem} | {seconds:.1f} | {megabytes:.0f} |", flush=True)
