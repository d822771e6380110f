"""A model's code cannot branch on a size that only the data will give."""

import pytest

import minidl as md
from minidl import nn

QUESTIONS = {
    "==": lambda p: p.numel() == 0,
    "reflected": lambda p: 0 == p.shape[0],  # noqa: SIM300
    "!=": lambda p: p.size(0) != 0,
    "float": lambda p: p.size(0) == 0.0,
    "in a tuple": lambda p: p.size(0) in (0, 1),
    "in a set": lambda p: p.size(0) in {0, 1},
    "in a range": lambda p: p.size(0) in range(2),
    "in the shape": lambda p: 0 in p.shape,
    "whole shapes": lambda p: p.shape == (0,),
    "derived": lambda p: p.size(0) % 2 == 0,
    "two sizes": lambda p: p.size(0) == p[p > 1].size(0),
}


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_a_question_that_the_data_decides_is_refused(question):
    def choose(x):
        p = x[x > 0]
        return md.zeros(()) if question(p) else p.mean()

    with pytest.raises(md.NoValueError, match="unknown until data arrives"):
        md.trace(choose, md.ones(3))


def test_it_is_refused_on_inputs_too():
    with pytest.raises(md.NoValueError):
        assert md.Input(("n",)).shape[0] != 1


def test_a_question_with_one_answer_is_answered():
    def f(x):
        n = x.shape[0]
        assert (x * 2).shape == x.shape
        assert n not in (-1, None, n + 1, "n")
        assert {n: 1}[n] == 1
        return x + 1

    assert md.trace(f, md.Input(("n",)))(md.ones(2)).tolist() == [2, 2]


def test_shape_rules_and_passes_compare_expressions():
    @md.op(infer=lambda x: x._replace(shape=(1,)) if x.shape == (1,) else x)
    def twice(x, /):
        return 2 * x

    graph = md.trace(twice, md.Input(("n",)))
    same = md.compiler.rewrite(graph, lambda node, new: 1 / 0 if node.shape == (1,) else None)
    assert same(md.ones(2)).tolist() == [2, 2]


def halved(x):
    n = x.shape[-1]
    return nn.functional.pad(x, (0, n % 2))[..., ::2]  # its length names n twice


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: nn.functional.conv1d(x, md.ones(1, 1, 3), stride=2, padding=1),
        lambda x: nn.functional.max_pool1d(x, 2, ceil_mode=True),
        halved,
    ],
)
def test_deep_formulas_of_a_size_do_not_double(layer):
    def deep(x):
        for _ in range(40):  # at twice the cost a layer, this would never end
            x = layer(x)
        return x

    graph, x = md.trace(deep, md.Input((1, 1, "n"))), md.ones(1, 1, 9)
    assert graph(x).tolist() == deep(x).tolist()
    assert len(repr(graph.outputs[0].shape)) < 300


def test_a_chunk_keeps_its_check_after_an_edit():
    def second_half(x):
        h = x * 1
        half = h.chunk(2)[1]
        h.relu_()
        return half * 1

    graph = md.trace(second_half, md.Input(("n",)))
    assert graph(md.tensor([1.0, 2, -3, 4])).tolist() == [0, 4]
    with pytest.raises(md.ShapeError, match="being equal"):
        graph(md.ones(5))
