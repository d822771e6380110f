import pytest

import minidl as md
from minidl import nn


def shared_layer():
    x, fc = md.Input(("batch", 4), name="x"), nn.Linear(4, 4)
    return md.Graph(x, fc(fc(x).relu().named("<b>h")).T.sum().named("total")).freeze("fc.bias")


def test_counts_with_sizes_filled_in():
    summary = shared_layer().summary(batch=10)
    assert [(row.op, row.shape, row.parameters, row.flops, row.bytes) for row in summary.rows] == [
        ("Input", (10, 4), 0, 0, 160),
        ("linear", (10, 4), 20, 360, 160),
        ("relu", (10, 4), 0, 40, 160),
        ("linear", (10, 4), 0, 360, 160),
        ("transpose", (4, 10), 0, 0, 0),
        ("sum", (), 0, 40, 4),
    ]
    assert (summary.parameters, summary.trainable, summary.parameter_bytes) == (20, 16, 80)
    assert (summary.flops, summary.bytes) == (800, 644)


def test_unknown_sizes_give_formulas():
    *_, total, footnote = repr(shared_layer().summary()).splitlines()
    assert total.split() == ["Total", "20", "80*batch", "64*batch", "+", "4"]
    assert footnote == "20 parameters in 80 bytes: 16 trainable, 4 frozen."


def test_names_stay_text_in_html():
    page = shared_layer().summary()._repr_html_()
    assert "&lt;b&gt;h" in page and "<b>" not in page


def test_a_size_must_be_the_graphs_and_whole():
    with pytest.raises(md.ArgumentError, match="Did you mean 'batch'"):
        shared_layer().summary(bacth=1)
    with pytest.raises(md.ArgumentError, match="whole number"):
        shared_layer().summary(batch=-1)


def test_the_printed_program():
    x = md.Input(("n", 2), name="x")
    W = nn.Parameter(md.ones(2), requires_grad=False)
    y = md.concat([x, x * W], axis=1)[:, 1::2].named("y")
    assert repr(md.Graph(x, [y, x])).splitlines() == [
        "Graph(x: (n, 2) float32):",
        "    W = frozen parameter               # (2,) float32",
        "    mul = mul(x, W)                    # (n, 2) float32",
        "    concat = concat([x, mul], axis=1)  # (n, 4) float32",
        "    y = slice(concat, key=(:, 1::2))   # (n, 2) float32",
        "    return y, x",
    ]
