"""`from_numpy` copies, and a print says so if the array has changed since."""

import copy
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest

import minidl as md

PARTS = {
    "whole": lambda a: a,
    "row": lambda a: a[1],
    "backwards": lambda a: a[::-1, ::-2],
    "transposed": lambda a: a.T,
    "one number": lambda a: a[1, 2, ...],
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("show", [str, "{}".format, lambda t: repr(t.detach()[...])])
def test_printing_after_a_change_warns_once(order, part, show):
    a = np.arange(6.0).reshape(2, 3).copy(order)
    t = md.from_numpy(PARTS[part](a))
    before = show(t)
    a[1, 2] += 1
    with pytest.warns(md.MistakeWarning, match="has changed since") as caught:
        assert show(t) == before
    assert [warning.filename for warning in caught] == [__file__]
    show(t)


def test_nothing_else_warns():
    a = np.array([[np.nan, 1], [2, 3]])
    row, edited = md.from_numpy(a[0]), md.from_numpy(a[0]).add_(1)
    whole = md.from_numpy(a)
    copies = [md.tensor(a), md.as_tensor(a, md.float32), whole.clone(), copy.deepcopy(whole)]
    copies.append(pickle.loads(pickle.dumps(whole)))
    a[1] = 0
    assert all("nan" in repr(t) for t in [row, edited, *copies])


def test_as_tensor_warns_where_pytorch_would_share():
    t = md.as_tensor(a := np.ones(2))
    a += 1
    with pytest.warns(md.MistakeWarning, match="has changed since"):
        repr(t)


def test_the_array_is_not_kept_alive():
    t = md.from_numpy((a := np.ones(3))[1:])
    held = weakref.ref(a)
    del a
    assert held() is None
    assert t.tolist() == [1, 1]


def test_a_notebook_warns_each_time_that_the_cell_is_run(tmp_path):
    cell = "import minidl, numpy; a = numpy.ones(2); t = minidl.from_numpy(a); a += 1; t"
    code = f"import IPython; shell = IPython.InteractiveShell(ipython_dir={str(tmp_path)!r})\n"
    code += f"shell.run_cell({cell!r})\n" * 2
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.count("<this cell>:1: MistakeWarning: The NumPy array") == 2
