"""The arithmetic of a why: a textbook's, true as written, and linked to its cells."""

import math
import re

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl.core.node import Leaf
from minidl.diagnose.why import derivation
from minidl.diagnose.why.question import Explainer
from minidl.graph.interpreter import Interpreter
from minidl.graph.recording import record
from tests.cases import all_cases, normal
from tests.viz import models

FUNCTIONS = {"exp": math.exp, "log": math.log, "tanh": math.tanh, "max": max, "sqrt": math.sqrt}


def leaf(values):
    return md.tensor(values, md.float32, requires_grad=True)


def by_calculator(arithmetic):
    """Both sides, as a reader would key them in."""
    left, right = re.split(
        " [=≈] ", re.sub(r"\d+ more, together | from [^+≈=]*(?= [+≈=])", "", arithmetic)
    )
    for sign, python in {"×": "*", "÷": "/", "−": "-", "²": "**2", "√": "sqrt"}.items():
        left, right = left.replace(sign, python), right.replace(sign, python)
    return eval(left, dict(FUNCTIONS, inf=math.inf)), float(right)


def test_cross_entropy():
    scores, labels = leaf(np.log([[0.207, 0.793]] * 4)), md.tensor([0, 1, 1, 1])
    loss = F.cross_entropy(scores, labels)
    assert md.why(loss, of=scores, at=(0, 0), grad=True).arithmetic == "(0.207 − 1) ÷ 4 ≈ −0.198"
    assert md.why(loss).arithmetic.startswith("−(log(0.207) + log(0.793) + log(0.793)")


def test_layer_norm_says_which_number_is_which():
    x, weight, bias = leaf([[1, 5]]), leaf([3, 3]), leaf([7, 7])
    answer = md.why(F.layer_norm(x, (2,), weight, bias, eps=0), at=(0, 1))
    assert (answer.arithmetic, answer.legend) == (
        "(5 − 3) ÷ 2 × 3 + 7 = 10",
        "Here μ is 3, σ is 2.",
    )


def test_a_hidden_key_is_left_out_of_the_sum():
    weights = md.registry["attention_weights"](leaf([[0, 0, 5]] * 3), is_causal=True)
    assert md.why(weights, at=(1, 0)).arithmetic == "exp(0) ÷ (exp(0) + exp(0)) = 0.5"


def test_where_the_textbook_overflows_the_safeguard_shows():
    answer = md.why(leaf([1000, 1000]).softmax(0), at=0)
    assert answer.arithmetic.startswith("exp(1000 − 1000) ÷ ")


def test_a_cancelling_sum_carries_enough_digits():
    assert md.why(leaf([1.23456, -1.23333]).sum()).arithmetic == "1.23456 + (−1.23333) ≈ 0.00123"
    assert md.why(leaf([1.23456, 1.23333]).sum()).arithmetic.endswith("≈ 2.47")
    assert md.why(leaf([0.1, 0.25]).sum()).arithmetic == "0.1 + 0.25 = 0.35"
    lost = md.why(leaf([1e8, 1, -1e8]).sum()).arithmetic
    assert lost == "1e8 + 1 + (−1e8) ≈ 0, after rounding errors"


def test_cells_go_by_their_labels():
    x = md.label(leaf([[1, 2]]), "batch", "word", word=["the", "cat\n"])
    assert md.why((x * 2).sum(), of=x, at=(0, 1), grad=True).cell == "x.grad[0, “cat\\n”]"


@pytest.mark.parametrize("model", [lambda: models.gpt(1), models.small_cnn, models.resnet])
def test_every_step_adds_up_and_leads_on(model):
    md.manual_seed(0)
    run = record(*model())
    explainer, sums = Explainer(run), 0
    for step in run.steps:
        use = step.handoff
        if not step.node.inputs or (step.phase == "backward" and not use):
            continue
        values = (use.piece if use else run.values[step.node]).numpy()
        cell = tuple(map(int, np.unravel_index(np.abs(values).argmax(), values.shape)))
        why = explainer.piece(use, cell, check=False) if use else explainer.value(step.node, cell)
        links = [piece.place for piece in why.pieces if piece.place]
        assert links and all(len(p.cell) == len(p.node.shape) for p in links), why
        assert not use or any(place.grad for place in links) or not step.node.shape, why
        if why.terms is not None and why.turned:  # each factor is the very cell that it links to
            for piece in (piece for piece in why.pieces if piece.place):
                held = (run.grads if piece.place.grad else run.values)[piece.place.node]
                shown = float(piece.text.replace("−", "-"))
                assert held[piece.place.cell].item() == pytest.approx(shown, rel=0.01)
        if not why.arithmetic.startswith(("A copy", "Among")) and "rounding" not in why.arithmetic:
            left, right = by_calculator(why.arithmetic)
            assert left == pytest.approx(right, rel=0.01), why
            sums += 1
    assert sums > 15


def test_every_textbook_form_gives_the_numbers_of_its_code():
    tried = set()

    def check(found, values, expected, name):
        given = {node: values[k] for node, k in found.operands.items()}
        with np.errstate(all="ignore"):
            result = Interpreter(given).run(found.nodes).values[found.result].numpy()
        is_finite = np.isfinite(result)  # a textbook has no guard against overflow
        assert result.shape == expected.shape, name
        np.testing.assert_allclose(
            result[is_finite], expected.numpy()[is_finite], 1e-4, 1e-5, err_msg=name
        )

    for case in all_cases():
        inputs = case.tensors()
        if not any(x.inputs and _is_rewritten(x.op) for x in record(case, *inputs).nodes):
            continue

        def loss(*xs, case=case):
            y = case(*xs)
            return (y * md.tensor(normal(*y.shape))).sum()

        run = record(loss, *inputs)
        for step in (s for s in run.steps if not isinstance(s.node, Leaf)):
            op, values = step.node.op, step.node.inputs_in(run.values)
            if step.phase == "forward" and op.as_written:
                check(
                    derivation.of_definition(step.node, values),
                    values,
                    run.values[step.node],
                    op.name,
                )
                tried.add(op.name)
            elif use := step.handoff:
                values += [run.values[step.node], use.incoming]
                if (found := derivation.of_rule(use, values[:-1])).is_textbook:
                    check(found, values, use.piece, op.name)
    public = {
        op.name for op in md.registry.values() if op.as_written and not derivation.is_kernel(op)
    }
    assert public == tried


def test_showing_a_textbook_rule_leaves_the_real_one_in_place():
    x, rules = md.tensor([-1.0, 2], requires_grad=True), dict(md.relu.rules)
    run = record(lambda x: x.relu().sum(), x)
    step = run.steps[-1]
    values = [*step.node.inputs_in(run.values), run.values[step.node]]
    assert derivation.of_rule(step.handoff, values).is_textbook
    assert md.relu.rules == rules
    x.relu().sum().backward()
    assert x.grad.tolist() == [0, 1]


def _is_rewritten(op):
    return op.as_written or op.plain or op.rules_as_written
