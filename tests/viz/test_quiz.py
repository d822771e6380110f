import pytest

import minidl as md
from minidl.graph.recording import record
from minidl.viz.panel import Panel
from tests.viz.reading import Page


def gradient_question(*slopes):
    """The stepper asks for w.grad, which is the sum of these slopes."""
    factors = md.tensor(list(slopes))
    run = record(lambda w: (w * factors).sum(), md.tensor([1.0], requires_grad=True))
    return Panel(run).question(run.steps[-1])


MARKING = [
    ([0.02345], ["0.02345", "0.023", "0.0235", "2.3e-2"], ["0.01", "0.02", "0.024", "-0.023"]),
    ([5.12345, -5.1], ["0.02345", "0.023"], ["0.01", "0", "0.03"]),
    ([0.1, 27.9], ["28", "28.0", " = 28"], ["27", "28.4", "30", "28, 28", ""]),
    ([128.0], ["128"], ["130", "127.6"]),
    ([1 / 3], ["1/3", "1 ÷ 3", "2/6", "0.33", ".333"], ["0.3", "1/0", "1 3", "3", "1e999"]),
    ([-0.25], ["−0.25", "-1/4", "- 1/4"], ["0.25", "-0.2"]),
]


@pytest.mark.parametrize(("slopes", "right", "wrong"), MARKING)
def test_a_gradient_is_marked_by_its_own_size(slopes, right, wrong):
    question = gradient_question(*slopes)
    assert [reply for reply in right + wrong if question.check(reply)[0]] == right


def test_terms_that_cancel_are_given_with_enough_digits():
    assert "5.1234, " in Page(gradient_question(5.12341, -5.1).html)["why"]
    assert "In " not in Page(gradient_question(2.0, 3.0).html)["why"]


def test_it_does_not_ask_for_a_shape_that_is_on_the_screen():
    run = record(lambda x: x.reshape(2, -1).exp().reshape(-1), md.ones(6))
    asked = [Panel(run).question(step) for step in run.steps]
    for question, step in zip(asked, run.steps, strict=True):
        page, sizes = Page(question.html), ", ".join(map(str, step.node.shape))
        assert "What is the shape" not in page["why"] or f"({sizes})" not in page["formula"]
        assert question.check(question.accepted["answer"])[0]
    run = record(lambda x: x.reshape(2, 3), md.ones(6))
    question = Panel(run).question(run.steps[0])
    assert "How many numbers" in question.html and question.check("6")[0]
