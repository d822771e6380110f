import base64
import math
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from minidl.viz.training import curve, monitor


def svg_of(watch):
    html = watch._repr_mimebundle_()["text/html"]
    return base64.b64decode(re.search(r"base64,(.*?)\"", html)[1]).decode()


def words_of(watch):
    return list(ElementTree.fromstring(svg_of(watch)).itertext())


def test_metrics_at_different_rates_share_the_steps(capsys):
    w = md.ones(1, requires_grad=True)
    with md.viz.monitor() as watch:
        for i in range(5):
            watch.log(loss=w * i)
            if i % 2 == 0:
                watch.log(val_loss=np.float32(i), right=i > 0)
    assert watch.history == {"loss": [0, 1, 2, 3, 4], "val_loss": [0, 2, 4], "right": [0, 1, 1]}
    assert watch.steps == {"loss": [0, 1, 2, 3, 4], "val_loss": [0, 2, 4], "right": [0, 2, 4]}
    assert {type(value) for values in watch.history.values() for value in values} == {float}
    assert words_of(watch).count("step") == 2  # the two losses share a chart
    assert capsys.readouterr() == ("step 4 | loss 4 | val_loss 4 | right 1\n", "")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (dict(a=1, b=md.ones(3)), r"b has shape \(3,\)"),
        (dict(a="1"), "real numbers"),
        (dict(a=None), "real numbers"),
        (dict(a=1j), "real numbers"),
        (dict(a=1, step=0.5), "whole number"),
        (dict(a=1, step=9), "went back from 10 to 9"),
        ({f"m{i}": 1 for i in range(24)}, "up to 24 names"),
    ],
)
def test_a_bad_log_keeps_nothing(call, message):
    watch = md.viz.monitor()
    watch.log(a=2, step=10)
    with pytest.raises(md.MinidlError, match=message):
        watch.log(**call)
    assert (watch.history, watch.steps) == ({"a": [2]}, {"a": [10]})


def test_a_number_needs_a_name():
    with pytest.raises(md.MinidlError, match="Name each number"):
        md.viz.monitor().log(0.5)


def test_nan_is_marked_and_names_are_text():
    name, watch = '<script>"a|b" 损失 $x$\\', md.viz.monitor()
    for value in [1, 2, math.nan, math.inf, 3]:
        watch.log(**{name: value})
    assert {f"{name}: 3", "× first NaN at step 2"} <= set(words_of(watch))
    assert "first NaN at step 2" in repr(watch)
    ax = watch.plot()
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), watch.history[name])
    assert list(ax.lines[1].get_xdata()) == [2, 3]
    assert ax.get_legend().get_texts()[0].get_text() == name
    with pytest.raises(md.MinidlError, match="Nothing was logged as 'loss'"):
        watch.plot("loss")


@given(st.lists(st.floats(), min_size=1, max_size=6), st.booleans())
def test_any_numbers_can_be_drawn(values, log_scale):
    watch = md.viz.monitor(log_scale=log_scale)
    for value in values:
        watch.log(loss=value)
    assert not re.search("nan|inf", "".join(re.findall(r' (?:d|y|points)="(.*?)"', svg_of(watch))))


def test_points_lie_on_the_grid_lines_of_their_values():
    watch = md.viz.monitor(log_scale=True)
    for value in (100, 10, 1):
        watch.log(loss=value)
    grid = re.findall(r'd="M58,([\d.]+)H', svg_of(watch))
    path = re.search(r'd="M58.0,(\S+) \S+,(\S+) \S+,(\S+)"', svg_of(watch))
    assert list(path.groups()) == grid[::-1]


def test_a_long_history_keeps_its_spike_in_a_small_summary():
    values = np.random.default_rng(0).random(100_003)
    values[54_321], values[777] = 50, np.nan
    often, once = curve.Curve(), curve.Curve()
    for step, value in enumerate(values.tolist()):
        often.add(step, value)
        once.add(step, value)
        if step % 4999 == 0:
            often.blocks()
    blocks = often.blocks()
    assert curve.MOST_BLOCKS // 2 <= len(blocks) <= curve.MOST_BLOCKS
    assert (blocks["count"].sum(), blocks["finite"].sum()) == (100_003, 100_002)
    assert blocks["high"].max() == 50 and blocks["sum"].sum() == pytest.approx(np.nansum(values))
    for field in blocks.dtype.names:
        np.testing.assert_allclose(blocks[field], once.blocks()[field])


@pytest.mark.parametrize("cost", [0.001, 0.05, 1.0])
def test_drawing_takes_its_share_whatever_it_costs(monkeypatch, cost):
    clock = {"training": 0.0, "drawing": 0.0}
    monkeypatch.setattr(monitor, "perf_counter", lambda: sum(clock.values()))
    monkeypatch.setattr(
        monitor._Terminal, "update", lambda self: clock.update(drawing=clock["drawing"] + cost)
    )
    with md.viz.monitor() as watch:
        for _ in range(10_000):
            clock["training"] += 0.05
            watch.log(loss=1.0)
    assert 5 * cost < clock["drawing"] < 0.025 * clock["training"]


def test_a_terminal_gets_one_line_even_after_an_interrupt(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(monitor, "SHORTEST_WAIT", 0)
    monkeypatch.setattr(monitor, "DRAWING_SHARE", math.inf)
    with pytest.raises(KeyboardInterrupt), md.viz.monitor() as watch:
        watch.log(loss=2)
        watch.log(loss=1)
        raise KeyboardInterrupt
    out = capsys.readouterr().out
    assert out.count("\n") == 1
    assert [part.strip() for part in out.split("\r")] == [
        "step 0 | loss 2",
        *["step 1 | loss 1"] * 2,
    ]


def test_named_runs_share_a_chart():
    sgd = md.viz.monitor("SGD")
    for step in range(40):
        sgd.log(loss=1 / (step + 1))
    adam = md.viz.monitor("Adam", beside=sgd)
    adam.log(loss=0.5)
    words = words_of(adam)
    assert {"SGD loss: 0.025", "Adam loss: 0.5", "30"} <= set(words) and words.count("step") == 1
    assert adam.history == {"loss": [0.5]} and repr(adam) == "Adam | step 0 | loss 0.5"
    assert [line.get_label() for line in adam.plot("loss").lines] == ["SGD loss", "Adam loss"]
    with pytest.raises(md.ArgumentError, match="a name each"):
        md.viz.monitor("SGD", beside=[sgd])
    with pytest.raises(md.ArgumentError, match="takes a monitor"):
        md.viz.monitor("Adam", beside="SGD")


def test_an_interrupted_run_continues_on_the_same_curve():
    watch = md.viz.monitor()
    with pytest.raises(KeyboardInterrupt), watch:
        watch.log(loss=3.0)
        raise KeyboardInterrupt
    with watch:
        watch.log(loss=2.0)
    assert watch.history == {"loss": [3, 2]} and watch.steps == {"loss": [0, 1]}
