import copy

import matplotlib.pyplot as plt
import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.core.features.random import default_generator


def network(*middle):
    return nn.Sequential(nn.Linear(4, 8), *(middle or [nn.Tanh()]), nn.Linear(8, 3))


def loss_of(model):
    x = md.tensor(np.random.default_rng(0).normal(size=(16, 4)), dtype=md.float32)
    return F.cross_entropy(model(x), md.arange(16) % 3)


def flat(tensors):
    return np.concatenate([t.detach().numpy().ravel() for t in tensors]).astype(float)


def lines(ax, kind):
    return [line for line in ax.lines if line.get_gid() == kind]


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_gradient_flow_is_each_layers_root_mean_square():
    model = network()
    from_loss = md.viz.gradient_flow(loss_of(model))
    from_function = md.viz.gradient_flow(lambda scale: loss_of(model) * scale, 1.0)
    loss_of(model).backward()
    layers = [flat(p.grad for p in model[i].parameters()) for i in (0, 2)]
    for ax in (md.viz.gradient_flow(model), from_loss, from_function):
        heights = lines(ax, "run")[0].get_ydata()
        np.testing.assert_allclose(heights, [np.sqrt(np.mean(g**2)) for g in layers], rtol=1e-5)
        assert texts(ax.get_xticklabels()) == ["linear0", "linear2"]
        assert ax.get_yscale() == "log"


def test_two_deep_runs_fit_one_screen():
    ax = None
    for bend in (nn.Sigmoid, nn.ReLU):
        model = network(*[layer for _ in range(20) for layer in (bend(), nn.Linear(8, 8))])
        ax = md.viz.gradient_flow(loss_of(model), ax=ax, label=bend.__name__)
    sigmoid, relu = (line.get_ydata() for line in lines(ax, "run"))
    low, high = ax.get_ylim()
    assert low < sigmoid[0] < 1e-12 and max(sigmoid[-1], np.nanmax(relu)) < high
    assert len(ax.get_xticklabels()) == 22 and ax.figure.bbox.height <= 500
    assert texts(ax.get_legend().get_texts())[:2] == ["Sigmoid", "ReLU"]


def with_grad(value):
    p = md.ones(2, dtype=md.float64, requires_grad=True)
    p.grad = None if value is None else md.full((2,), value, dtype=md.float64)
    return p


def test_gradients_with_no_place_on_a_log_scale_are_marked():
    values = {"a": 0, "b": None, "c": np.nan, "d": np.inf, "e.w": 1e-200, "e.b": None, "f": 1e200}
    ax = md.viz.gradient_flow({name: with_grad(value) for name, value in values.items()})
    marks = {line.get_gid(): list(line.get_xdata()) for line in ax.lines[1:]}
    assert marks == {"exactly 0": [0], "no gradient": [1, 5], "NaN": [2], "infinite": [3]}
    assert list(ax.lines[0].get_ydata()[[4, 6]]) == [1e-200, 1e200]
    assert texts(ax.get_legend().get_texts()) == list(marks)
    untouched = md.viz.gradient_flow(network())
    untouched.figure.canvas.draw()
    assert "backward()" in untouched.get_legend().get_texts()[0].get_text()


def test_a_second_run_lines_up_by_name_or_else_by_position():
    ax = md.viz.gradient_flow({"a": with_grad(1), "b": with_grad(1)})
    md.viz.gradient_flow({"b": with_grad(2)}, ax=ax)
    md.viz.gradient_flow({name: with_grad(3) for name in "axy"}, ax=ax)
    assert [list(line.get_xdata()) for line in ax.lines] == [[0, 1], [1], [0, 1, 2]]
    assert texts(ax.get_xticklabels()) == ["a", "b / x", "y"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["_hidden", r"$\frac$", "<script>", "ij,jk->ik", "слой\\"])
def test_names_show_as_typed(name):
    ax = md.viz.gradient_flow({name: with_grad(1)}, label=name)
    host = md.viz.histograms(with_grad(1).tanh().named(name).sum())
    shown = [*ax.get_xticklabels(), *ax.get_legend().get_texts()]
    shown += host.child_axes[0].get_yticklabels()
    ax.figure.canvas.draw()
    host.figure.canvas.draw()
    assert texts(shown) == [name] * 3 and not any(text.get_parse_math() for text in shown)


class OwnOptimizer:
    def __init__(self, params):
        self.params = list(params)

    def step(self):
        with md.no_grad():
            for p in self.params:
                p -= 0.01 * p.grad.sign()


@pytest.mark.parametrize(
    "make", [md.optim.AdamW, lambda p: md.optim.SGD(p, 0.1, momentum=0.9), OwnOptimizer]
)
def test_update_ratios_foretell_the_real_step(make):
    model = network()
    optimizer = make(model.parameters())
    loss_of(model).backward()
    optimizer.step()
    before = [flat(model[i].parameters()) for i in (0, 2)]
    ax = md.viz.update_ratios(model, optimizer)
    optimizer.step()
    after = [flat(model[i].parameters()) for i in (0, 2)]
    real = [np.linalg.norm(b - a) / np.linalg.norm(a) for a, b in zip(before, after, strict=True)]
    np.testing.assert_allclose(lines(ax, "run")[0].get_ydata(), real, rtol=1e-5)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_run_of_several_steps_is_plotted_at_its_last(by_hand):
    model = network()
    optimizer = md.optim.SGD(model.parameters(), 0.1)
    with md.record() as run:
        for _ in range(3):
            before = [flat(model[i].parameters()) for i in (0, 2)]
            optimizer.zero_grad()
            loss_of(model).backward()
            if by_hand:
                with md.no_grad():
                    for p in model.parameters():
                        p *= 0.9
                        p -= 0.1 * p.grad
            else:
                optimizer.step()
    after = [flat(model[i].parameters()) for i in (0, 2)]
    real = [np.linalg.norm(b - a) / np.linalg.norm(a) for a, b in zip(before, after, strict=True)]
    np.testing.assert_allclose(lines(md.viz.update_ratios(run), "run")[0].get_ydata(), real, 1e-5)
    recorded, live = (lines(md.viz.gradient_flow(x), "run")[0].get_ydata() for x in (run, model))
    np.testing.assert_allclose(recorded, live, 1e-5)


def test_update_ratios_mark_what_stays_and_what_starts_from_zero():
    weights = {"left out": with_grad(1), "zero": with_grad(1), "unused": with_grad(None)}
    weights["zero"].data.zero_()
    ax = md.viz.update_ratios(weights, md.optim.SGD([weights["zero"], weights["unused"]]))
    marks = {line.get_gid(): list(line.get_xdata()) for line in ax.lines[2:]}
    assert marks == {
        "exactly 0": [0],
        "weights of 0, or\nan infinite update": [1],
        "no gradient": [2],
    }


def test_the_zeros_of_relu_do_not_flatten_the_other_bars():
    left = md.viz.histograms(md.linspace(-1, 1, 2001).requires_grad_().relu().sum()).child_axes[0]
    tops = left.patches[0].get_data().values
    assert tops.argmin() == 0 and (tops[1:] / tops[0] > 0.7).all()


@pytest.mark.parametrize(("factor", "label"), [(50, "value"), (1e4, "size (log scale)")])
def test_activations_of_very_different_sizes_get_a_log_scale(factor, label):
    small = md.tensor([0.0, 2, 2], requires_grad=True).relu()
    left = md.viz.histograms((small * factor).relu().sum()).child_axes[0]
    assert left.get_xlabel() == label
    tops, edges, _ = left.patches[1].get_data()
    place = 2 * factor if label == "value" else np.log10(2 * factor)
    assert edges[tops.argmin()] <= place <= edges[tops.argmin() + 1]


def test_histograms_count_values_and_stuck_units():
    x = md.tensor([[-1.0, 1, 9, -9], [-2, 0.5, 9, 0]], requires_grad=True)
    kept = x.relu()
    squashed = kept.tanh()
    _, (left, right) = plt.subplots(1, 2)
    md.viz.histograms((squashed * 0.01).sum(), ax=(left, right))
    assert texts(left.get_yticklabels()) == ["kept", "squashed"]
    spreads = [f"std {t.detach().numpy().std():.2g}" for t in (kept, squashed)]
    assert texts(left.texts) == [f"{spreads[0]}\n50% dead", f"{spreads[1]}\n25% saturated"]
    assert right.texts[1].get_text() == "rms 0.01"
    tops, edges, _ = left.patches[0].get_data()
    counts = np.histogram(kept.detach().numpy(), edges)[0]
    np.testing.assert_allclose(tops / tops.min(), np.minimum(counts / 2.5, 1))  # zeros are cut off
    tops, edges, _ = right.patches[1].get_data()
    assert edges[tops.argmin()] == pytest.approx(-2, abs=edges[1] - edges[0] + 1e-6)


def test_histograms_say_what_they_cannot_draw():
    def notes(*arguments, **keywords):
        host = md.viz.histograms(*arguments, **keywords)
        host.figure.canvas.draw()
        return [texts(ax.texts) for ax in host.child_axes]

    broken = md.tensor([np.nan, 1.0], requires_grad=True)
    assert notes((broken.tanh() ** 2).sum()) == [["50% NaN"], ["50% NaN"]]
    assert notes(((-with_grad(1)).relu() * 0).sum()) == [["std 0\n100% dead"], ["all exactly 0"]]
    assert notes(network(), md.randn(5, 4))[1] == ["no gradient"]
    assert len(notes(loss_of(network()), names=["linear0", "linear0.weight"])[0]) == 2
    assert len(notes(network(nn.Identity()), md.randn(5, 4))[0]) == 2  # it falls back to layers
    deep = md.viz.histograms(network(*[nn.Tanh() for _ in range(50)]), md.randn(5, 4))
    assert "40 of 50" in deep.child_axes[0].get_title("left")


def test_histograms_fit_recurrent_layers_and_small_axes():
    memory = nn.LSTM(4, 4)
    host = md.viz.histograms(memory(md.randn(9, 2, 4))[0].sum())
    assert texts(host.child_axes[0].get_yticklabels()) == ["lstm"]
    deep = network(*[nn.Tanh() for _ in range(20)])
    small = md.viz.histograms(deep, md.randn(5, 4), ax=plt.subplots(figsize=(9, 2))[1])
    assert "9 of 20" in small.child_axes[0].get_title("left")


def test_plots_change_nothing():
    model = network(nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5))
    optimizer, x = md.optim.Adam(model.parameters()), md.randn(8, 4)
    loss_of(model).backward()
    optimizer.step()
    plt.figure()  # the backend is chosen

    def everything():
        memory = [t for state in optimizer.state.values() for t in state.values()]
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters()), *memory]
        return flat(tensors).tolist(), default_generator.get_state(), copy.deepcopy(plt.rcParams)

    before = everything()
    md.viz.gradient_flow(model)
    md.viz.gradient_flow(lambda x: model(x).sum(), x)
    md.viz.histograms(lambda x: model(x).sum(), x)
    md.viz.update_ratios(model, optimizer)
    assert everything() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: md.viz.gradient_flow(m, md.ones(2, 4)), "start from a loss"),
        (lambda m: md.viz.gradient_flow(nn.ReLU()), "no parameters"),
        (lambda m: md.viz.gradient_flow([1.0]), "float, not a tensor"),
        (lambda m: md.viz.gradient_flow(m, ax="left"), "one matplotlib Axes"),
        (lambda m: md.viz.histograms(m), "need data"),
        (lambda m: md.viz.histograms(md.ones(3)), "no history"),
        (lambda m: md.viz.histograms(loss_of(m), names=["tanh2"]), "Did you mean 'tanh1'"),
        (lambda m: md.viz.update_ratios(m, 0.1), "Expected an optimizer"),
        (lambda m: md.viz.update_ratios(m, md.optim.SGD(network().parameters())), "holds none"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(md.MinidlError, match=message):
        call(network())
    assert not plt.get_fignums()


def test_a_unit_of_a_convolution_over_time_is_a_channel():
    conv = nn.Conv1d(1, 4, 1)
    conv.weight.data, conv.bias.data = md.zeros(4, 1, 1), md.tensor([1.0, -1, -1, -1])
    ax = md.viz.histograms(nn.Sequential(conv, nn.ReLU()), md.randn(2, 1, 5))
    assert any("75% dead" in text.get_text() for text in ax.child_axes[0].texts)
