import base64
import io
import itertools
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import minidl as md
from minidl import nn
from minidl.viz import theme
from minidl.viz.drawing.repeats import find_repeats
from tests.viz import models
from tests.viz.reading import AWKWARD_NAMES, svg_of

MODELS = [models.two_inputs, models.mlp, models.cnn, models.lstm, models.rnn, models.ragged]
MODELS += [models.transformer]


def parts(svg, css):
    return [g for g in ElementTree.fromstring(svg).iter() if css in g.get("class", "").split()]


def lines(element):
    element = ElementTree.fromstring(element) if isinstance(element, str) else element
    return ["".join(text.itertext()) for text in element.iterfind(".//{*}text")]


def boxes(drawing):
    return {box.get("data-name"): box for box in parts(drawing.svg, "md-box")}


def extent(box):
    x, y = map(float, box.get("transform", "translate(0 0)")[10:-1].split())
    body = box.find("{*}rect")
    return x, y, x + float(body.get("width")), y + float(body.get("height"))


def size(drawing):
    svg = ElementTree.fromstring(drawing.svg)
    return int(svg.get("width")), int(svg.get("height"))


def test_each_op_is_one_box_under_the_learners_name():
    found = boxes(md.draw(*models.two_inputs()))
    assert list(found) == ["x1", "x2", "W", "b", "c", "mmul", "a", "h", "mul", "loss"]
    assert lines(found["c"]) == ["c = concat", "(4, 5)"]


def test_thumbnails_show_the_value_and_the_gradient():
    forward, *inputs = models.two_inputs()
    images = boxes(md.draw(forward, *inputs))["W"].iterfind(".//{*}image")
    shown = [Image.open(io.BytesIO(base64.b64decode(i.get("href").split(",")[1]))) for i in images]
    forward(*inputs).backward()
    W = inputs[2]
    np.testing.assert_array_equal(shown, [theme.scale(W.numpy()), theme.scale(W.grad.numpy())])


def test_numbers_are_written_in_the_label():
    x = md.tensor(3.0, requires_grad=True)
    y = 1 - x * 2
    drawing = md.draw(y)
    assert lines(boxes(drawing)["mul"]) == ["x * 2", "() scalar", "6", "-1"]
    assert "y = 1 − x * 2" in lines(drawing.svg)
    assert "−max" not in lines(drawing.svg)  # there are only digits, so no scale
    assert "x * y" in lines(md.draw(x * y).svg)


@pytest.mark.parametrize(
    ("shape", "mark"), [((3,), ["×4 rows"]), ((4, 1), ["×3 columns"]), ((), ["×12"]), ((4, 3), [])]
)
def test_a_broadcast_is_marked_on_its_edge(shape, mark):
    drawing = md.draw(lambda a, b: a + b, md.ones(4, 3), md.ones(shape))
    assert [lines(edge) for edge in parts(drawing.svg, "md-edge")] == [[], mark]


def test_operands_are_numbered_where_their_order_matters():
    graph = pygraphviz.AGraph(string=md.draw(lambda a, b: b - a, md.ones(2), md.ones(2)).source)
    order = {edge[0].attr["label"][0]: edge.attr["headlabel"] for edge in graph.edges()}
    assert order == {"b": "1", "a": "2"}
    chosen = md.draw(lambda x: md.where(x > 0, x, -x), md.ones(2))
    assert sorted(n for e in parts(chosen.svg, "md-edge") for n in lines(e)) == ["1", "2", "3"]
    assert len(parts(md.draw(lambda x: x * x, md.ones(2)).svg, "md-edge")) == 2


@pytest.mark.parametrize("model", MODELS)
def test_real_models_fit_a_screen_with_no_overlap(model):
    drawing = md.draw(*model())
    assert np.less_equal(size(drawing), (950, 760)).all()
    for a, b in itertools.combinations(map(extent, parts(drawing.svg, "md-box")), 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_short_runs_sideways_and_deep_runs_down_with_weights_beside():
    assert "rankdir=LR" in md.draw(*models.two_inputs()).source
    deep = md.draw(*models.transformer())
    assert "rankdir=TB" in deep.source
    weight, head, bias = (
        extent(boxes(deep)[name]) for name in ("head.weight", "head", "head.bias")
    )
    assert weight[2] < head[0] < head[2] < bias[0]
    assert weight[1] < head[3] and head[1] < weight[3]


def test_a_lone_model_has_no_frame_even_with_a_loss_after_it():
    x = md.Input((2, 3))
    net = md.Graph([x], (x @ nn.Parameter(md.ones(3, 3))).relu())
    drawing = md.draw(lambda x: net(x).sum(), md.ones(2, 3))
    assert {"mmul", "relu", "sum"} <= set(boxes(drawing)) and not parts(drawing.svg, "md-frame")


def test_repeats_fold_and_depth_opens_them():
    program = models.transformer(blocks=12)
    assert "blocks: Block ×12" in lines(md.draw(*program).svg)
    assert {f"blocks.{i}" for i in range(12)} <= set(boxes(md.draw(*program, depth=2)))
    assert "blocks.11.qkv" in boxes(md.draw(*program, depth=3))


def test_a_loop_with_no_module_shows_one_turn_and_counts_the_rest():
    text = lines(md.draw(*models.rnn(50)).svg)
    assert "loop: slice, …, tanh ×50" in text
    assert "slice, …, tanh ×49 more" in text
    assert [line for line in text if line.startswith("mmul")] == ["mmul", "mmul"]


@given(st.text("abc", max_size=40))
def test_repeats_are_true_and_do_not_overlap(text):
    end = 0
    for start, period, times in find_repeats(text):
        assert start >= end and times >= 3
        end = start + period * times
        assert text[start:end] == text[start : start + period] * times
    assert end or not any(text[i] * 3 == text[i : i + 3] for i in range(len(text)))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 99)), min_size=1, max_size=60),
    st.sampled_from([None, 0, 1, 2, 9]),
)
def test_any_program_draws_every_op_exactly_once(program, depth):
    layers = [nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2))]
    W = nn.Parameter(md.ones(2))

    def run(x):
        seen = [x]
        for kind, earlier in program:
            other = W if kind == 2 else seen[earlier % len(seen)]
            seen.append(layers[kind](seen[-1]) if kind < 2 else seen[-1] - other)
        return seen[-1].sum()

    diagram = md.draw(run, md.ones(3, 2), depth=depth)._painter.diagram
    drawn = [node for box in diagram.boxes if box.role == "forward" for node in box.nodes]
    assert drawn == diagram.outline.top.ops
    assert len(drawn) == 1 + sum(3 if kind == 1 else 1 for kind, _ in program)


def test_many_inputs_share_a_box():
    pieces = [md.ones(1, requires_grad=True) for _ in range(1000)]
    assert "1,000 inputs" in lines(md.draw(md.concat(pieces)).svg)


def test_too_much_is_refused_with_advice():
    x = md.tensor(1.0, requires_grad=True)
    for count in range(20_001):
        x = -x
        if count == 700:
            with pytest.raises(md.ArgumentError, match="702 boxes.*smaller depth"):
                md.draw(x, depth=5)
    for view in (md.draw, md.step):
        with pytest.raises(md.ArgumentError, match="20,001 ops.*one layer"):
            view(x)


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "&lt;", r"\N \"", "<b>x</b>", "$x$", "a  b"])
def test_names_show_as_typed(name, capfd):
    drawing = md.draw(md.ones(2, requires_grad=True).named(name).exp())
    assert lines(boxes(drawing)[name])[0] == name
    assert name in repr(drawing)
    assert capfd.readouterr().err == ""
    by_graphviz = pygraphviz.AGraph(string=drawing.source).draw(format="svg", prog="dot")
    assert name in [line.replace("\xa0", " ") for line in lines(by_graphviz.decode())]


def test_control_characters_leave_the_svg_well_formed():
    assert r"a\x00\n" in lines(md.draw(md.ones(2).named("a\0\n")).svg)


def test_nan_is_flagged_even_outside_the_slice_shown():
    values = np.ones((2, 50, 50), np.float32)
    values[1, 7, 7] = -1
    found = boxes(md.draw(lambda x: x.log(), values))
    assert "NaN" in lines(found["log"]) and "NaN" not in lines(found["x"])


def test_a_graph_draws_its_shapes_and_its_unused_inputs():
    x, spare = md.Input(("batch", 3), name="x"), md.Input((2,), name="spare")
    drawing = md.draw(md.Graph([x, spare], x + nn.Parameter(md.ones(3))))
    assert {"x", "spare", "(batch, 3)", "×batch rows"} <= set(lines(drawing.svg))
    assert not boxes(drawing)["add"].findall(".//{*}image")


def test_the_outermost_module_has_no_frame():
    x = md.Input((3,), name="x")
    graph = md.Graph(x, x.exp().sum())
    assert not parts(md.draw(graph, md.ones(3)).svg, "md-frame")


def test_banners_say_what_is_missing():
    assert "no history" in " ".join(lines(md.draw(md.ones(2) * 2).svg))
    w = nn.Parameter(md.ones(2))
    loss = (w * w).sum()
    with md.no_grad():
        w += 1
    assert "w changed after" in " ".join(lines(md.draw(loss).svg))


def test_a_tint_adds_up_in_a_fold_and_prints_its_scale():
    amounts = {"blocks.0.qkv": 2, "blocks.0.up": 3.5, "blocks.1": 11, "loss": 1}
    drawing = md.draw(*models.transformer(), tint=amounts, unit="ms")
    last = {name: lines(box) for name, box in boxes(drawing).items()}
    assert "5.5 ms" in last["blocks.0"] and "11 ms" in last["blocks.1"] and "1 ms" in last["loss"]
    assert lines(drawing.svg)[-2:] == ["0", "11 ms"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": -1}, "whole number"),
        ({"depth": 1.5}, "whole number"),
        ({"tint": {"los": 1}}, "Did you mean 'loss'"),
        ({"tint": {"loss": float("nan")}}, "from 0 up"),
        ({"tint": [1]}, "dict"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(md.ArgumentError, match=message):
        md.draw(*models.two_inputs(), **options)


def test_saving(tmp_path):
    drawing = md.draw(*models.two_inputs())
    for suffix in ("svg", "dot", "PNG"):
        drawing.save(tmp_path / f"graph.{suffix}")
    assert (tmp_path / "graph.svg").read_text("utf-8") == drawing.svg == svg_of(drawing)
    assert (tmp_path / "graph.dot").read_text("utf-8") == drawing.source
    image = Image.open(tmp_path / "graph.PNG").convert("RGB")
    np.testing.assert_allclose(image.size, np.multiply(size(drawing), 2), atol=2)
    colours = {theme.hex_of(colour) for _, colour in image.getcolors(1 << 24)}
    assert {theme.LIGHT[f"{role}-fill"] for role in ("input", "parameter", "forward")} <= colours
    with pytest.raises(md.ArgumentError, match="A drawing saves as"):
        drawing.save(tmp_path / "graph.jpg")
    assert not (tmp_path / "graph.jpg").exists()


def test_it_draws_in_silence_with_no_dot_on_the_path():
    code = """if True:
        import sys, minidl as md
        from tests.viz import models
        assert "×50" in md.draw(*models.rnn()).svg
        assert not {"matplotlib", "ipywidgets"} & set(sys.modules)
    """
    root = os.path.dirname(os.path.dirname(md.__file__))
    bare = os.environ | {"PATH": ""}
    run = subprocess.run([sys.executable, "-c", code], cwd=root, env=bare, capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for dot is a shell script")
def test_without_pygraphviz_it_runs_dot_from_the_path(monkeypatch, tmp_path):
    program = models.mlp()
    expected = md.draw(*program).svg
    (tmp_path / "layout.py").write_text(
        "import sys, pygraphviz\n"
        "assert sys.argv[1:] == ['-Kdot', '-Tjson0']\n"
        "graph = pygraphviz.AGraph(string=sys.stdin.read())\n"
        "sys.stdout.buffer.write(graph.draw(format='json0', prog='dot'))\n"
    )
    (tmp_path / "dot").write_text(f'#!/bin/sh\n"{sys.executable}" "{tmp_path}/layout.py" "$@"\n')
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert md.draw(*program).svg == expected


def test_without_graphviz_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ImportError, match="pip install"):
        md.draw(*models.two_inputs())


def test_a_box_says_what_it_is_and_not_its_number_in_a_graph():
    graph = md.trace(lambda w: w[0].exp() * w[1].exp(), md.ones(2))
    titles = [line.split("  ")[1] for line in repr(md.draw(graph)).splitlines()[1:]]
    assert titles == ["w", "w[0]", "exp", "w[1]", "exp", "exp(w[0]) * exp(w[1])"]


def test_a_tint_takes_the_names_that_a_run_does():
    run = md.record(nn.Sequential(nn.Linear(2, 2), nn.Tanh()), md.ones(1, 2))
    drawn = repr(md.draw(run, tint={"0": 3, "0.weight": 5}, unit="ms"))
    assert "3 ms" in drawn and "5 ms" in drawn
