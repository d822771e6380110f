"""Random programs of views, edits, .data, detach and no_grad, against PyTorch.

minidl must give PyTorch's values and gradients, or an error that points at a line. Never anything
else, whether the program runs eagerly, is recorded as it runs, or is traced.
"""

import random
import re
import warnings

import numpy as np
import pytest

import minidl as md
from minidl.core.features.tracing import Tape
from minidl.core.state import using
from tests.peers import assert_alike, outcome

VIEWS = [
    "{x}[0]", "{x}[1:]", "{x}[..., ::2]", "{x}[..., -1]", "{x}[None]", "{x}.transpose(0, -1)",
    "{x}.reshape(-1)", "{x}.view({x}.shape)", "{x}.expand({x}.shape)", "{x}.diagonal()",
    "{x}.contiguous()", "{x}.detach()", "{x}.data",
]  # fmt: skip
COPIES = ["{x} * 2", "{x}.clone()", "{x} * {y}", "{x}.tanh()", "T.ones_like({x})", "{x}[[0, 0]]"]
EDITS = [
    "{x} += {y}", "{x} *= {y}", "{x} -= 1", "{x}.mul_({x})", "{x}.tanh_()", "{x}.zero_()",
    "{x}.copy_({y})", "{x}[0] = {y}", "{x}[-1] += {y}", "{x}[[1, 0]] *= 3", "{x}[{x} > 0.1] = 2",
    "{x}.masked_fill_({x} < 0.1, 1)", "{x}.clamp_(min=0.1)", "{x}.data *= 2", "{x}.data[0] += 1",
    "{x}.data = {x}.data + 1",
]  # fmt: skip
START = ["h = a * 1", "g = b + w", "k = T.zeros(3, 3, dtype=T.float64)"]
STATE = np.random.default_rng(0).normal(size=(4, 3, 3))


def random_program(torch, seed):
    """Lines that PyTorch accepts, and the names that they define."""
    rng, lines, names = random.Random(seed), list(START), ["h", "g", "k", "w", "buffer"]
    scope = dict(zip(("a", "b", "w", "buffer"), map(torch.tensor, STATE), strict=True), T=torch)
    for name in "abw":
        scope[name].requires_grad_()
    exec("\n".join(lines), scope)
    for _ in range(rng.randint(2, 9)):
        x, y = rng.choice(names + names[-2:] * 2), rng.choice([*names, "a"])
        if scope[x].untyped_storage().data_ptr() == scope[y].untyped_storage().data_ptr():
            y += ".clone()"  # in PyTorch, an edit that reads what it writes is undefined
        new, is_edit = f"v{len(names)}", rng.random() < 0.5
        form = rng.choice(EDITS) if is_edit else f"{new} = {rng.choice(VIEWS * 2 + COPIES)}"
        if ".data = " in form and scope[x]._is_view():
            continue  # PyTorch would send the gradient by the strides of the new memory
        line = "with T.no_grad(): " * (rng.random() < 0.2) + form.format(x=x, y=y)
        try:
            exec(line, scope)
        except (RuntimeError, IndexError):
            continue
        lines.append(line)
        names += [] if is_edit else [new]
    return lines, names


def run(T, lines, names, how):
    """Every tensor's last values, and the gradients of a, b and w."""
    text = "\n    ".join(["def program(T, a, b, w, buffer):", *lines])
    scope = {}
    exec(f"{text}\n    return [x * 1 for x in ({', '.join(names)})]", scope)
    buffer = T.tensor(STATE[3])

    def fn(T, a, b, w):
        def program(a, b):
            return scope["program"](T, a, b, w, buffer)

        if how == "traced":
            results = md.trace(program, a, b)(a, b)
        else:
            with using(tape=Tape(symbolic=False) if how == "recorded" else None):
                results = program(a, b)
        return [*results, w.detach(), buffer.detach()]

    return outcome(T, fn, list(STATE[:3]))


def noticed(line):
    """PyTorch misses edits through .data, and its gradient is then wrong. This form it notices."""
    line = re.sub(r"(\w+)\.data = ", r"\1.detach().add_(0); \1.data = ", line)
    return re.sub(r"\.data(?! = )", ".detach()", line.replace(".data *= 2", ".data.mul_(2)"))


def verdict(torch, seed, how):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lines, names = random_program(torch, seed)
        try:
            run(torch, map(noticed, lines), names, "eager")
            expected = run(torch, lines, names, "eager")
        except RuntimeError:
            return "no answer"
        try:
            assert_alike(run(md, lines, names, how), expected)
        except md.MinidlError as error:
            assert "line " in str(error), "\n".join(lines)
            return "refused"
        except AssertionError as error:
            raise AssertionError("\n".join([f"seed {seed}", *lines[len(START) :]])) from error
    return "agreed"


@pytest.mark.parametrize("how", ["eager", "recorded", "traced"])
def test_random_programs_give_pytorchs_result_or_an_error(torch, how):
    verdicts = [verdict(torch, seed, how) for seed in range(150)]
    assert verdicts.count("agreed") > 20 * verdicts.count("refused")
