"""The engine's switches belong to one thread and one cell, and importing it changes little else."""

import os
import subprocess
import sys
import threading

import pytest

import minidl as md
from minidl import engine


def printed(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize("block", ["md.no_grad()", "engine.taping()"])
def test_no_cell_starts_in_the_state_that_an_interrupted_one_left(block):
    code = f"""
from IPython import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("import minidl as md; from minidl import engine")
shell.run_cell("{block}.__enter__(); raise KeyboardInterrupt")
shell.run_cell("y = md.ones(1, requires_grad=True) * 2; print(y.requires_grad, y.is_symbolic)")
"""
    assert printed(code) == "True False"


def test_a_cell_may_turn_gradients_off_for_the_next():
    code = """
from IPython import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("import minidl as md")
shell.run_cell("md.set_grad_enabled(False)")
shell.run_cell("print(md.is_grad_enabled())")
"""
    assert printed(code) == "False"


def test_another_threads_backward_keeps_this_ones_batch_and_cuts():
    def train():
        w = md.ones(1000, requires_grad=True)
        w.detach()
        (w * md.randn(1000)).sum().backward()

    train()
    batch, cuts = list(map(id, engine.state.latest_batch)), len(engine.state.cuts)
    thread = threading.Thread(target=train)
    thread.start()
    thread.join()
    assert batch and list(map(id, engine.state.latest_batch)) == batch
    assert len(engine.state.cuts) == cuts


def test_repeated_seeds_are_recorded_under_no_grad():
    x, v = md.tensor(3.0, requires_grad=True), md.tensor(1.0, requires_grad=True)
    y = x * x
    with md.no_grad():
        (slope,) = md.autograd.grad([y, y], x, [v, v], create_graph=True)
    assert md.autograd.grad(slope, v)[0].item() == 12


def test_safetensors_loads_only_when_a_file_is_touched():
    assert printed("import sys, minidl; print('safetensors' in sys.modules)") == "False"


@pytest.mark.parametrize(("setting", "calls"), [("0", "0"), ("", "2")])
def test_an_environment_variable_leaves_the_allocator_alone(setting, calls):
    code = """
from unittest import mock
import numpy
with mock.patch("ctypes.CDLL") as libc, mock.patch("platform.libc_ver", lambda: ("glibc", "2")):
    import minidl
print(libc().mallopt.call_count)
"""
    assert printed(code, MINIDL_TUNE_MALLOC=setting) == calls


def test_a_comment_does_not_silence_a_warning():
    p, y = md.zeros(4, 1), md.zeros(4)
    with pytest.warns(md.MistakeWarning, match="broadcast"):
        p - y  # keepdim=True
