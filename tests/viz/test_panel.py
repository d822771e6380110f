"""The step panel: formulas, pictures, clicks and the quiz."""

import json
import re
from functools import partial

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.core.node import Leaf
from minidl.graph.recording import record
from minidl.viz.panel import Panel
from tests.cases import Case, all_cases, normal
from tests.viz.reading import AWKWARD_NAMES, Page


def example():
    x1 = md.tensor([[1.0, -1], [2, 0], [0, 1], [-1, 2]], requires_grad=True)
    x2 = md.tensor([[1.0, 0, 2], [-1, 1, 1], [2, 1, 0], [0, -2, 1]], requires_grad=True)
    W = nn.Parameter(md.tensor([[1.0, 0, 1], [0, 1, -1], [-1, 2, 1], [1, 0, 0], [0, -1, 2]]))
    b = nn.Parameter(md.tensor([0.5, -0.5, 0.5]))
    c = md.concat([x1, x2], axis=1)
    a = c @ W + b
    h = a.relu()
    loss = (h * x2).sum()
    recording = record(loss)
    loss.backward()
    return Panel(recording), recording.steps, {"W": W, "x2": x2, "c": c}


def pages(target, *inputs):
    recording = record(target, *inputs)
    panel = Panel(recording)
    return [Page(panel.body(step)) for step in recording.steps]


def digits(page, figure, shape):
    tokens = (f"{figure}:{','.join(map(str, index))}" for index in np.ndindex(shape))
    return np.reshape([float(page.cells[token]) for token in tokens], shape).tolist()


def picks(panel, step):
    """The tokens of the cells that show as digits, the result's first."""
    scene = panel.scene(step)
    result = f"{scene.figures.index(scene.result)}:"
    return sorted(Page(panel.body(step)).cells, key=lambda token: not token.startswith(result))


def outlined(html):
    """The tokens of the cells in bold."""
    return set(re.findall(r'<g data-pick="([^"]+)"><rect[^>]*/><text[^>]*font-weight', html))


def test_formulas_are_in_the_learners_names():
    panel, steps, _ = example()
    assert [Page(panel.body(step))["formula"] for step in steps] == [
        "c = concat([x1, x2], axis=1)",
        "c @ W",
        "a = c @ W + b",
        "h = relu(a) = max(a, 0)",
        "h * x2",
        "loss = sum(h * x2)",
        "∂loss/∂loss = 1",
        "∂loss/∂(h * x2) = ∂loss/∂loss, copied to (4, 3)",
        "∂loss/∂h = ∂loss/∂(h * x2) * x2",
        "∂loss/∂x2 = ∂loss/∂(h * x2) * h",
        "∂loss/∂a = ∂loss/∂h * (a > 0)",
        "∂loss/∂(c @ W) = ∂loss/∂a",
        "∂loss/∂b = sum(∂loss/∂a) over axis 0",
        "∂loss/∂c = ∂loss/∂(c @ W) @ W.T",
        "∂loss/∂W = c.T @ ∂loss/∂(c @ W)",
        "∂loss/∂x1 = ∂loss/∂c[:, 0:2]",
        "∂loss/∂x2 += ∂loss/∂c[:, 2:5]",
    ]


def test_the_weight_gradient_step():
    panel, steps, tensors = example()
    assert "a = <mark>c @ W</mark> + b" in panel.source(steps[14])
    html = panel.body(steps[14], "2:2,2")
    page, expected = Page(html), tensors["W"].grad
    assert "(5, <mark>4</mark>) @ (<mark>4</mark>, 3) → (5, 3)" in html
    assert digits(page, 0, (5, 4)) == tensors["c"].T.tolist()
    assert digits(page, 2, (5, 3)) == expected.tolist()
    row, column = {f"0:2,{j}" for j in range(4)}, {f"1:{i},2" for i in range(4)}
    assert outlined(html) == row | column | {"2:2,2"}
    assert page["arithmetic"] == "1×2 + (−1)×1 + 2×0 + 0×0 = 1" and expected[2, 2] == 1
    assert page["check"].endswith("slope of 1 ✓")
    assert "def _(grad" in "".join(page.words) and len(page.texts["md-scale"]) == 3


def test_a_tensor_used_twice_shows_its_running_sum():
    panel, steps, tensors = example()
    html = panel.body(steps[16])
    page = Page(html)
    piece, earlier, total = (np.array(digits(page, k, (4, 3))) for k in (1, 2, 3))
    assert (piece + earlier).tolist() == total.tolist() == tensors["x2"].grad.tolist()
    assert "used twice" in page["sentence"] and "2 of 2" in page["sentence"]
    assert outlined(html) == {f"0:{i},{j}" for i in range(4) for j in (2, 3, 4)}
    clicked = Page(panel.body(steps[16], "3:0,2"))
    assert clicked["arithmetic"] == "7.5 from mul + 4 from c = 11.5"
    assert clicked["check"].endswith("11.5 ✓")


def test_every_offered_pick_is_answered_and_checked():
    panel, steps, _ = example()
    for step in steps:
        shown = Page(panel.body(step)).cells
        for token in picks(panel, step)[::3]:
            page = Page(panel.body(step, token))
            assert (
                f" = {shown[token].replace('T', 'True').replace('F', 'False')}?".replace("-", "−")
                in page["why"]
            )
            assert all(check.endswith("✓") for check in page.texts.get("md-check", []))


@pytest.mark.parametrize("token", ["", "9:0,0", "2:7,7", "2:0", "x", "2:0@0.5,0.5", "2:@e,e"])
def test_a_token_that_names_no_cell_is_no_pick(token):
    panel, steps, _ = example()
    assert panel.body(steps[14], token) == panel.body(steps[14])


def test_a_heat_map_can_be_clicked():
    recording = record(lambda x, W: x @ W, md.ones(20, 30), md.arange(1200.0).reshape(30, 40))
    panel, (step,) = Panel(recording), recording.steps
    assert 'data-pick-at="2:"' in panel.body(step) and picks(panel, step) == []
    assert "[5, 39] = 18570?" in Page(panel.body(step, "2:@1,0.27"))["why"]


def test_one_large_cell_does_not_bleach_a_heat_map():
    values = np.full((30, 30), 0.02, "f")
    values[0, 0] = 1
    assert "≥0.02" in pages(lambda x: x.clone(), md.tensor(values))[0].words


def test_pictures_show_without_a_click():
    panel, steps, _ = example()
    broadcast, summed, mask = (Page(panel.body(steps[i])) for i in (2, 12, 3))
    assert broadcast.texts["md-caption"][1] == "b, copied to 4 rows"
    assert digits(broadcast, 1, (4, 3)) == [[0.5, -0.5, 0.5]] * 4
    assert "b was copied to 4 rows" in summed["why"]
    assert Page(panel.body(steps[0]))["arithmetic"] == "A copy of x2[0, 2] = 2"
    assert "5 of the 12 cells of a" in mask["why"]
    assert {"partial", "combined", "0:4"} <= set(Page(panel.body(steps[5])).words)

    recording = record(lambda x, w: F.conv2d(x, w), md.ones(1, 1, 5, 5), md.ones(1, 1, 3, 3))
    window = {t for t in outlined(Panel(recording).body(recording.steps[0])) if t[0] == "0"}
    assert window == {f"0:0,0,{i},{j}" for i in (1, 2, 3) for j in (1, 2, 3)}
    rows = md.tensor(np.ones((3, 2)), lod=[[0, 2, 3]])
    assert pages(lambda x: md.sequence_pool(x, "sum"), rows)[0].words.count("seq 1") == 2
    attention = pages(lambda x: F.scaled_dot_product_attention(x, x, x), md.randn(4, 2))
    assert any({"query", "key"} <= set(page.words) for page in attention)


def test_single_numbers_have_no_line_of_shapes():
    shown = pages(lambda x: (x * 3).expand(2).sum(), md.tensor(2.0))
    assert [page["shapes"] for page in shown] == ["", "() → (2,)", "(2,) → ()"]


def test_a_long_heading_keeps_only_the_definition():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))
    last = pages(lambda x: model(x), md.ones(1, 2))[-1]
    assert last["formula"] == "linear2 = relu1 @ linear2.weight.T + linear2.bias"


def test_a_graph_without_data_shows_shape_inference():
    x, W = md.Input(("batch", 5), name="x"), nn.Parameter(md.zeros(5, 5)).named("W")
    recording = record(md.Graph([x], x @ W))
    html = Panel(recording).body(recording.steps[0])
    assert "(batch, <mark>5</mark>) @ (<mark>5</mark>, 5) → (batch, 5)" in html
    assert "source of the shape rule" in html and "batch" in Page(html).words


def test_a_learners_op_with_no_shape_rule():
    @md.op
    def my_cube(x):
        """Cube each element."""
        return x**3

    @md.op
    def my_square(x):
        return x**2

    @my_cube.gradient("x")
    def _(grad, x):
        """Three times the square."""
        return grad * (3 * my_square(x))

    forward, *_, backward = pages(
        lambda v: my_cube(v).sum(), md.tensor([1.0, 2.0], requires_grad=True)
    )
    assert (forward["sentence"], forward["arithmetic"]) == ("Cube each element.", "my_cube(2) = 8")
    assert backward["formula"] == "∂loss/∂v = ∂loss/∂my_cube(v) * (3 * my_square(v))"
    assert (backward["sentence"], backward["arithmetic"]) == (
        "Three times the square.",
        "1×12 = 12",
    )


def test_a_rule_that_reads_a_tensor_from_outside():
    w = md.tensor([[2.0]], requires_grad=True).named("w")
    slope = md.mmul(w, w, transpose_a=True)

    @md.op
    def times_four(x):
        return 4 * x

    times_four.gradient("x")(lambda grad: grad * slope)
    before = slope.node.order, slope.node.inputs, dict(slope.node.attrs)
    last = pages(lambda v: times_four(v).sum(), md.ones(1, 1, requires_grad=True))[-1]
    assert last["arithmetic"] == "1×4 = 4"
    assert before == (slope.node.order, slope.node.inputs, slope.node.attrs)


def test_quiz_hides_the_answer_and_marks_replies():
    panel, steps, tensors = example()
    shape = panel.question(steps[1])
    assert Page(shape.html)["shapes"] == "(4, 5) @ (5, 3) → ?"
    assert [shape.check(reply)[0] for reply in ["(4, 3)", "4x3", "3, 4", "4", ""]] == [
        1,
        1,
        0,
        0,
        0,
    ]
    assert [panel.question(steps[5]).check(reply)[0] for reply in ["()", "1", ""]] == [1, 0, 0]
    gradient = panel.question(steps[14])
    row, column = map(int, re.search(r"W\.grad\[(\d), (\d)\]", gradient.html).groups())
    answer = tensors["W"].grad[row, column].item()
    assert Page(gradient.html).words.count("?") == 15
    assert gradient.check(f" {answer} ")[0] and not gradient.check(str(answer + 0.25))[0]
    assert json.loads(json.dumps(gradient.accepted))["numbers"] == [answer]


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_show_as_typed(name):
    x = md.ones(2, 30, requires_grad=True).named(name)
    recording = record(md.concat([x, x], 1).sum())
    panel = Panel(recording)
    for step in (recording.steps[0], recording.steps[-1]):
        for html in (panel.body(step, "1:@0,0"), panel.question(step).html):
            page = Page(html)
            assert name in page["formula"] and "script" not in page.tags
    assert Page(panel.body(recording.steps[0]))["caption"].startswith(f"{name} (2,")


def test_a_step_is_bounded():
    pieces = [md.ones(1, requires_grad=True) for _ in range(2000)]
    recording = record(md.concat(pieces).sum())
    panel = Panel(recording)
    assert all(len(panel.body(recording.steps[i])) < 30_000 for i in (0, 1, 1000))
    recording = record(lambda x: x.relu(), md.randn(1500, 1500))
    assert len(Panel(recording).body(recording.steps[0])) < 200_000


def test_viewing_changes_nothing():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    recording = record(model(md.randn(5, 3)).tanh().sum())
    state = {name: x.tolist() for name, x in model.state_dict().items()}
    md.manual_seed(3)
    panel = Panel(recording)
    first = [panel.body(step, picks(panel, step)[0]) for step in recording.steps]
    assert first == [panel.body(step, picks(panel, step)[0]) for step in recording.steps]
    drawn = md.rand(2).tolist()
    md.manual_seed(3)
    assert drawn == md.rand(2).tolist()
    assert state == {name: x.tolist() for name, x in model.state_dict().items()}
    assert all(parameter.grad is None for parameter in model.parameters())


def test_every_op_renders_forward_and_backward():
    """Also the ops that only a gradient rule or a graph reaches: they are stepped in a program."""
    shown = set()

    def show_new_steps(recording, is_smooth):
        panel = Panel(recording)
        for step in recording.steps:
            op, use = step.node.op, step.handoff
            key = (op.name, use and op.slot_of(use.position), recording.is_symbolic)
            if (
                key in shown
                or isinstance(step.node, Leaf)
                or (step.phase == "backward" and not use)
            ):
                continue
            shown.add(key)
            page = Page(panel.body(step, next(iter(picks(panel, step)), None)))
            assert page["formula"] and page["sentence"], key
            assert Page(panel.question(step).html)["why"]
            if is_smooth and "c" not in {node.dtype.kind for node in recording.nodes}:
                assert "✗" not in page["table"] and "chain rule gives" not in page["table"], key

    rows = (normal(3), [[0, 2, 3]])  # elsewhere lod_like is only made, and never differentiated
    for case in [*all_cases(), Case("lod_like", md.registry["lod_like"], [normal(3), rows])]:

        def loss(*xs, case=case):
            y = case(*xs)
            weights = md.tensor(normal(*y.shape))
            return md.registry["cast"](((y * y + y) * weights).sum(), md.float64)

        def program(*xs, loss=loss, again=True):
            total, wanted = loss(*xs), [x for x in xs if x.requires_grad]
            if not total.requires_grad:
                return total
            pieces = md.autograd.grad(total, wanted, create_graph=again, materialize_grads=True)
            return sum(((piece * piece).abs().sum() for piece in pieces), total)

        show_new_steps(record(loss, *case.tensors()), case.smooth)
        show_new_steps(record(program, *case.tensors()), False)
        show_new_steps(record(partial(program, again=False), *case.tensors()), False)
        show_new_steps(record(case.fn, *case.placeholders()), False)

    ops = [op for op in md.registry.values() if op.builtin]
    forward = {name for name, slot, _ in shown if slot is None}
    backward = {name for name, slot, _ in shown if slot is not None}
    assert [op.name for op in ops if op.name not in forward] == []
    assert " ".join(op.name for op in ops if op.rules and op.name not in backward) == ""
