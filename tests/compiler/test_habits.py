"""Each cell of habits/*.txt is run twice, as eager code and compiled, and must see the same things.

In a cell, `compile` is md.compile or does nothing. `run(f)` calls f twice and takes its gradient,
and `see(...)` notes anything else. A cell that marks a line `# warns` must run uncompiled, with one
warning that names that line. Any other must compile, and one that says `# once` in a single trace.
"""

import builtins
import contextlib
import copy
import io
import linecache
import random
import warnings
from pathlib import Path

import numpy as np
import pytest

import minidl as md
from minidl.compiler import UncompiledWarning

CELLS = {
    f"{path.stem}: {title}": code
    for path in sorted(Path(__file__).with_name("habits").glob("*.txt"))
    for cell in path.read_text().split("# %% ")[1:]
    for title, code in [cell.split("\n", 1)]
}


def frozen(value):
    if isinstance(value, md.Tensor):
        return str(value.spec), value.requires_grad, value.detach().numpy().copy()
    if isinstance(value, dict):
        return frozen(list(value.items()))
    return [*map(frozen, value)] if isinstance(value, list | tuple) else copy.copy(value)


def assert_same(got, expected):
    if isinstance(expected, list | tuple):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)
    else:
        assert got == expected


def observe(title, compile):
    """All that a cell sees and prints, and where it leaves the three random streams."""
    seen, printed, code = [], io.StringIO(), CELLS[title]

    def see(*values):
        seen.append(frozen(values))

    def run(f, *args, **keywords):
        for _ in range(2):
            x = md.randn(4, 3, requires_grad=True)
            y = f(x, *args, **keywords)
            if y.requires_grad:
                (y * md.randn(y.shape)).sum().backward()
            see(y, x.grad)

    file = f"<{title}>"
    linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
    names = {"md": md, "nn": md.nn, "F": md.nn.functional, "np": np, "__name__": "__main__"}
    names |= {"compile": compile, "run": run, "see": see}
    for seed in (md.manual_seed, np.random.seed, random.seed):
        seed(0)
    with contextlib.redirect_stdout(printed):
        exec(builtins.compile(code, file, "exec"), names)
    assert seen
    see(printed.getvalue(), md.rand(()), np.random.rand(), random.random())
    return seen


@pytest.mark.parametrize("title", CELLS)
def test_compiled_equals_eager(title):
    made, lines = [], CELLS[title].splitlines()

    def compile(fn):
        made.append(md.compile(fn))
        return made[-1]

    expected = observe(title, lambda fn: fn)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UncompiledWarning)
        assert_same(observe(title, compile), expected)
    marked = [number for number, line in enumerate(lines, 1) if line.endswith("# warns")]
    assert [warning.lineno for warning in caught] == marked, [str(w.message) for w in caught]
    for warning in caught:
        assert f"line {warning.lineno}: " in str(warning.message)
    if "# once" in lines:
        assert len(made[0].report.traces) == 1, made[0].report.traces
