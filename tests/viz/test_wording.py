"""Titles, formulas and LaTeX, on real models."""

import inspect
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.graph.recording import record
from minidl.viz.drawing.diagram import Diagram, opened_to_fit
from minidl.viz.drawing.labels import box_label
from minidl.viz.drawing.outline import Outline
from minidl.viz.formulas.wording import Wording
from minidl.viz.panel import Panel
from tests.viz import models
from tests.viz.reading import Page

# What a formula may say besides the words of the model's own source.
MATHEMATICS = """
    loss where over axis axes at elsewhere copied the of each by to shared pixels
    cell maxima causal mask with and
    carried back through time step s weighted sums line turn T mT μ σ Φ x dx δ
    sum mean var exp log tanh max softmax one_hot relu gelu lstm concat arange zeros
    conv2d conv_transpose2d correlate max_pool2d adaptive_avg_pool2d dropout_mask
    reshape transpose permute contiguous padding kernel stride size shape dtype float32 p None
    weight bias weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0 running_mean running_var
    scores weights states statistics batch height width head query key feature class channel
"""


def worded(run):
    wording = Wording(run)
    return [wording.of(step) for step in run.steps]


def replayed(fn, *inputs):
    return record(fn(*inputs))


def recorded(fn, *inputs):
    with md.record() as run:
        fn(*inputs).backward()
    return run


@pytest.mark.parametrize("how", [record, replayed, recorded])
@pytest.mark.parametrize("model", ["gpt", "cnn", "small_cnn", "resnet", "lstm"])
def test_no_formula_has_a_made_up_name(model, how):
    source = inspect.getsource(models) + inspect.getsource(inspect.getmodule(models.GPT))
    known = set(re.findall(r"[^\W\d]\w*", source + MATHEMATICS))
    run = how(*getattr(models, model)())
    known |= set(run.paths.values())  # such as relu1, in a Sequential
    for step in worded(run):
        words = set(re.findall(r"(?<!\w)[^\W\d]\w*", re.sub("[²³]", "", step.formula)))
        assert step.is_minor or words <= known, step.formula
        assert not re.search(r"[a-z]_\d|_grad|input|…|\(no\. ", step.formula + step.title), step
        assert step.latex.count("{") == step.latex.count("}") and step.latex.isascii()


def test_the_formulas_of_the_courses_model():
    steps = {step.title: step for step in worded(record(*models.gpt()))}
    assert {
        "Forward: blocks.1 › attention › scores": "scores = (queries * 0.5) @ keys.mT",
        "Forward: blocks.1 › attention › weights": (
            "weights = softmax(scores + causal mask) over key"
        ),
        "Forward: tokens": "tokens = tokens.weight[ids]",
        "Forward: loss": "loss = −mean(log(softmax(scores)[targets]))",
        "Backward: loss → scores": "∂loss/∂scores = (softmax(scores) − one_hot(targets)) / 4",
        "Backward: blocks.1 › attention › gathered → values": (
            "∂loss/∂values = weights.mT @ ∂loss/∂gathered"
        ),
        "Backward: tokens → tokens.weight": (
            "∂loss/∂tokens.weight += one_hot(ids).T @ ∂loss/∂tokens"
        ),
    }.items() <= {title: step.formula for title, step in steps.items()}.items()
    assert steps["Forward: blocks.0 › norm1"].formula.startswith(
        "norm1 = (x − μ) / σ * norm1.weight + norm1.bias, where μ = mean(x), σ = √(var(x) + 1e-5)"
    )
    assert steps["Backward: loss → scores"].latex == (
        r"\frac{\partial \text{loss}}{\partial \text{scores}} = \frac{\text{softmax}\left("
        r"\text{scores}\right) - \text{one}\_\text{hot}\left(\text{targets}\right)}{4}"
    )


def test_a_name_is_cut_short_only_where_that_is_clear():
    formulas = [step.formula for step in worded(record(*models.gpt()))]
    assert "blocks.0.x = x + attention.mixed" in formulas
    assert "x = blocks.0.out + attention.mixed" in formulas


def test_ignored_labels_are_in_the_formula_and_not_in_the_count():
    scores, labels = md.zeros(3, 2, requires_grad=True), md.tensor([0, -100, 1])
    last = worded(record(lambda scores, labels: F.cross_entropy(scores, labels), scores, labels))[
        -1
    ]
    assert last.formula.endswith("* counted / 2, where counted = labels ≠ −100")


def test_what_changes_the_result_is_never_left_out():
    steps = worded(record(lambda x: x.cumsum(0).var(0), md.randn(3, requires_grad=True)))
    assert "reverse=True" in steps[-1].formula


def test_next_passes_over_rearranging_and_bookkeeping():
    steps = worded(recorded(*models.resnet())) + worded(recorded(*models.gpt(1)))
    minor = {step.node.op.name for step in steps if step.is_minor}
    major = {step.node.op.name for step in steps if not step.is_minor}
    assert {"reshape", "transpose", "slice"} <= minor - major
    assert {"batch_norm", "batch_statistics", "conv2d", "mmul"} <= major - minor
    assert "running_average" not in major
    assert not worded(record(lambda x: x.T, md.ones(2, 3)))[0].is_minor  # it is all there is


def test_a_gradient_that_backward_was_given_is_not_called_1():
    x = md.ones(2, requires_grad=True)
    with md.record() as run:
        y = x * 2
        y.backward(md.tensor([3.0, 4.0]))
    assert worded(run)[1].formula == "∂y/∂y = what was given"


def test_a_name_is_text_in_latex():
    x = md.ones(2, requires_grad=True).named(r"a}\input{x}$%_^~#&")

    latex = worded(record(-x))[0].latex
    assert latex == r"-\text{a}\}\backslash \text{input}\{\text{x}\}\$\%\_\wedge \sim \#\&"


def test_a_source_line_names_its_file():
    run = record(*models.gpt(1))
    assert re.match(r"gpt\.py:\d+x", Page(Panel(run).source(run.steps[0]))["source"])


def test_a_source_line_names_its_cell(tmp_path):
    code = """if True:
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("import minidl as md", store_history=True)
        shell.run_cell("x = md.ones(2, requires_grad=True)\\ny = x * 2", store_history=True)
        print(shell.user_ns["y"].node.location.place)"""
    printed = subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=os.environ | {"IPYTHONDIR": str(tmp_path)}
    )
    assert printed.strip() == "Cell 2, line 2"


def boxes(run):
    outline = Outline(run)
    diagram = Diagram(outline, outline.top, opened_to_fit(outline, outline.top, ranks=30))
    titles = {box: box_label(box, outline.names).title for box in diagram.boxes}
    return list(titles.values()), [(titles[e.source], titles[e.target]) for e in diagram.edges]


@pytest.mark.parametrize("how", [record, replayed, recorded])
def test_one_call_is_one_box(how):
    def enlarged(x):
        large = F.interpolate(x, scale_factor=2, mode="bilinear")
        return large.sum()

    _, edges = boxes(how(enlarged, md.randn(1, 1, 2, 2, requires_grad=True)))
    assert [target for _, target in edges] == ["large = interpolate", "sum"]

    layers = [nn.Upsample(scale_factor=2, mode="bilinear"), nn.BatchNorm2d(1), nn.Tanh()]
    model = nn.Sequential(*layers)
    titles, edges = boxes(how(lambda x: model(x).sum(), md.randn(2, 1, 2, 2, requires_grad=True)))
    assert len(titles) == 5 and edges == list(pairwise(titles))


def test_a_graphs_batch_norm_is_one_box_too():
    graph = md.trace(nn.Sequential(nn.BatchNorm1d(2), nn.Tanh()), md.randn(3, 2))
    titles, edges = boxes(record(graph))
    assert len(titles) == 3 and edges == list(pairwise(titles))


def test_calls_that_a_loop_makes_one_after_another_stay_apart():
    def twice(x):
        for _ in range(2):
            x = x.tanh()
        return x

    assert len(boxes(record(twice, md.ones(2)))[0]) == 3


@pytest.mark.parametrize(
    ("notation", "formula", "latex", "arithmetic"),
    [
        ("√{x}", "√(a + 1)", r"\sqrt{a + 1}", "√4"),
        (
            "half({x}, {k})",
            "half(a + 1, 2)",
            r"\text{half}\left(a + 1\text{, }2\right)",
            "half(4, 2)",
        ),
        ("{x}.half()", "(a + 1).half()", r"{\left(a + 1\right)}\text{.half()}", "4.half()"),
        ("{x} over {k}", "(a + 1) over 2", r"\left(a + 1\right)\text{ over }2", "(4 over 2)"),
        (lambda node: None, "noted(a + 1)", r"\text{noted}\left(a + 1\right)", "noted(4)"),
    ],
)
def test_an_op_of_the_learners_is_written_as_it_declares(notation, formula, latex, arithmetic):
    @md.op(infer=md.rules.same_as_input, family=md.Family.TRANSFORM, notation=notation)
    def noted(x, /, k: int = 2):
        return x / k

    run = md.record(lambda a: noted(a + 1), md.tensor([3.0]))
    step = worded(run)[-1]
    assert (step.formula, step.latex) == (formula, latex)
    assert md.why(run).arithmetic == f"{arithmetic} = 2"


def test_the_views_and_diagnoses_compare_no_op_with_a_name():
    package = Path(md.__file__).parent
    asking = re.compile(r"op\.name (==|!=|in\b)|match \S*op\.name|registry\[[\"']")
    files = [*package.glob("viz/**/*.py"), *package.glob("diagnose/**/*.py")]
    assert [file.name for file in files if asking.search(file.read_text("utf-8"))] == []
