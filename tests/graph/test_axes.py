"""Names and labels reach the axes that are the same, and no others."""

import gc

import numpy as np
import pytest
import torch

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.course.gpt import GPT
from minidl.ops import labelling
from tests.cases import all_cases

TOKENS = ("the", "cat", "sat", "on")


def names(axes):
    return [axis.name for axis in axes]


def labels(axes):
    return [axis.labels for axis in axes]


def last_axes(fn, *inputs):
    run = md.record(fn, *inputs)
    return run.axes(run.outputs[0])


def square():
    return md.label(md.randn(4, 4), "time", "feature", time=TOKENS)


def test_tokens_reach_both_axes_of_every_head():
    model, ids = GPT(4, 4, 16, 4, 2), md.tensor([[0, 1, 2, 3]] * 4)  # every size is 4
    assert md.label(ids, "batch", "time", time=TOKENS) is ids
    with md.record() as run:
        scores = model(ids)
        F.cross_entropy(scores.reshape(-1, 4), ids.reshape(-1)).backward()
    maps = [n for n in run.nodes if n.inputs and n.op.picture == "attention"]
    assert len(maps) == 2
    for node in [*maps, maps[0].inputs[0]]:
        assert names(run.axes(node)) == ["batch", "head", "query", "key"]
        assert labels(run.axes(node)) == [None, None, TOKENS, TOKENS]
    assert names(run.axes(scores)) == ["batch", "time", "class"]
    assert labels(run.axes(scores)) == [None, TOKENS, None]
    assert labels(run.axes("tokens.weight")) == [None, None]
    rows = run.axes(run.outputs[0].inputs[0])[0]
    assert (rows.name, rows.labels[5]) == ("batch·time", "1 cat")


def test_a_vocabulary_gives_the_tokens_and_the_classes():
    model = GPT(4, 4, 8, 2, 1)
    md.label(model.tokens.weight, "word", None, word=TOKENS)
    axes = last_axes(model, md.tensor([[3, 1, 1]]))
    assert labels(axes) == [None, ("on", "cat", "cat"), TOKENS] and axes[2].name == "word"


@pytest.mark.parametrize(
    ("fn", "expected_names", "expected_labels"),
    [
        (lambda x: x @ md.ones(4, 4), ["time", None], [TOKENS, None]),
        (lambda x: md.ones(4, 4) @ x, [None, "feature"], [None, None]),
        (lambda x: x @ x.T, ["time", "time"], [TOKENS, TOKENS]),
        (lambda x: x.sum(0), ["feature"], [None]),
        (lambda x: x.sum(1, keepdim=True).expand(4, 4), ["time", None], [TOKENS, None]),
        (lambda x: x[:1] + md.ones(4, 4), [None, "feature"], [None, None]),
        (lambda x: x[1:3, None, 0], ["time", None], [TOKENS[1:3], None]),
        (lambda x: x[[2, 0, 0, 1]], ["time", "feature"], [("sat", "the", "the", "cat"), None]),
        (lambda x: x.flip(0), ["time", "feature"], [TOKENS[::-1], None]),
        (lambda x: x.roll(1, 0), ["time", "feature"], [TOKENS[3:] + TOKENS[:3], None]),
        (lambda x: x.sort(0)[0], [None, "feature"], [None, None]),
        (lambda x: md.cat([x, x[:1]]), ["time", "feature"], [(*TOKENS, "the"), None]),
        (lambda x: md.stack([x] * 4), [None, "time", "feature"], [None, TOKENS, None]),
        (lambda x: x.reshape(2, 8), [None, None], [None, None]),
        (lambda x: x.reshape(2, 2, 4), [None, None, "feature"], [None] * 3),
        (lambda x: x.flatten().relu().reshape(4, 4), ["time", "feature"], [TOKENS, None]),
        (lambda x: x.T.flatten().reshape(4, 4), ["feature", "time"], [None, TOKENS]),
        (lambda x: md.einsum("tf,fg->gt", x, md.ones(4, 4)), [None, "time"], [None, TOKENS]),
        (lambda x: nn.LSTM(4, 4)(x)[0], ["time", None], [TOKENS, None]),
    ],
)
def test_labels_go_where_their_axis_goes(fn, expected_names, expected_labels):
    axes = last_axes(fn, square())
    assert (names(axes), labels(axes)) == (expected_names, expected_labels)


def test_each_tensor_keeps_its_own_labels():
    other = md.label(md.randn(4, 4), "place", None, place="abcd")
    with md.record() as run:
        doubled = other * 2
        total = square() + doubled
    assert run.axes(doubled)[0][:2] == ("place", tuple("abcd"))
    assert run.axes(total)[0][:2] == ("time", TOKENS)


@pytest.mark.parametrize("batch", ["slice", "indices", "loader"])
def test_a_batch_keeps_its_data_sets_names(batch):
    data = md.datasets.fashion(train=False)
    x, y = {
        "slice": lambda: data[:10],
        "indices": lambda: (data.images[:50][md.arange(10)], data.labels[:50][md.arange(10)]),
        "loader": lambda: next(iter(md.utils.data.DataLoader(data, 10, shuffle=True))),
    }[batch]()
    model = nn.Sequential(
        nn.Conv2d(1, 10, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(10, 10)
    )
    run = md.record(F.cross_entropy(model(x), y))
    assert names(run.axes(x)) == ["batch", "channel", "height", "width"]
    assert names(run.axes("0.weight")) == ["filter", "channel", "height", "width"]
    assert labels(run.axes("3")) == [None, tuple(data.classes)]
    assert labels(run.axes("3.weight")) == [tuple(data.classes), None]


def test_rows_picked_outside_a_run_do_not_keep_the_labels_of_others():
    axes = last_axes(lambda x: x * 2, square()[[3, 2, 1, 0]])
    assert (names(axes), labels(axes)) == (["time", "feature"], [None, None])


def test_a_result_can_be_labelled_and_dropped_and_a_run_never_changes():
    def fn(x):
        return md.label(x * 2, "row", "column", column="ab").relu()

    x = md.ones(2, 2)
    run = md.record(fn, x)
    md.label(x, "later", None)
    assert names(run.axes(x)) == ["row", "column"]
    assert labels(run.axes(run.outputs[0])) == [None, ("a", "b")]
    replayed = md.record(fn(md.ones(2, 2, requires_grad=True)).sum(0))
    assert labels(replayed.axes(replayed.outputs[0])) == [("a", "b")]


def test_a_learners_op_can_name_its_axes():
    @md.op(infer=md.rules.same_as_input, axes={"out": "... pitch"})
    def my_notes(x):
        return x.copy()

    assert names(last_axes(lambda x: my_notes(x) + 1, md.ones(2, 2))) == [None, "pitch"]


def test_every_op_gives_labels_that_fit():
    for case in all_cases():
        inputs = case.tensors()
        for x in inputs:
            if isinstance(x, md.Tensor):
                along = {f"a{k}": range(size) for k, size in enumerate(x.shape)}
                md.label(x, *along, **along)
        run = md.record(lambda *xs, case=case: case(*xs), *inputs)
        for each in (run, md.record(case.fn, *case.placeholders())):
            for node in each.nodes:
                for size, axis in zip(node.shape, each.axes(node), strict=True):
                    assert axis.labels is None or len(axis.labels) == size, case


def test_a_graph_without_data_has_axes():
    x = md.label(md.Input(("n", "t", 6)), "batch", "time", "feature")
    y = x.reshape(-1, 6).relu().reshape(x.shape)[:, 1:].transpose(1, 2)
    run = md.record(y)
    assert names(run.axes(y)) == ["batch", "feature", "time"]


@pytest.mark.parametrize("make", [md.ones, np.ones, torch.ones])
def test_labels_last_no_longer_than_their_tensor(make):
    x = md.label(make(2), "side", side=np.array(["left", "right"]))
    assert labelling.labelling_of(x).axes[0].labels == ("left", "right")
    key = id(x)
    del x
    gc.collect()
    assert key not in labelling._table


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["batch"], {}, "needs 2 names"),
        (["a", "a"], {}, "Two axes are named 'a'"),
        ([["a", "b"]], {}, "one by one"),
        (["a", "b"], {"c": "xy"}, "labels for 'c'"),
        (["a", "b"], {"b": "xy"}, "3 places, but 2 labels"),
        (["a", "b"], {"a": {"x": 1, "y": 0}}, "in the order of the axis"),
    ],
)
def test_mistakes_are_named(arguments, keywords, message):
    with pytest.raises(md.MinidlError, match=message):
        md.label(md.ones(2, 3), *arguments, **keywords)
    with pytest.raises(md.ArgumentError, match="not list"):
        md.label([1, 2], "a")
