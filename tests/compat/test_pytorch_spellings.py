"""Lines from popular PyTorch courses, which must run unchanged and give PyTorch's results."""

import importlib
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from minidl import nn
from minidl.core.state import using
from minidl.nn import functional as F
from tests.peers import agree

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 3, 4))
WITH_GRADIENTS = [
    "T.add(a, b, alpha=2), T.sub(input=a, other=b, alpha=0.5), T.div(a, b, rounding_mode=None)",
    "T.exp(input=a), T.sum(input=a, dim=0), T.clamp(input=a, min=0), T.zeros_like(input=a)",
    "T.cat(tensors=[a, b], dim=1), a.mul(other=b), T.maximum(input=a, other=b), a.mm(mat2=b.T)",
    "T.permute(input=a, dims=(1, 0)), F.softmax(input=a, dim=1), F.linear(input=a, weight=b)",
    "T.linalg.norm(a), T.linalg.norm(a, 1, dim=1, keepdim=True), T.linalg.norm(b[0], ord=3)",
    "T.linalg.vector_norm(a, 1), T.linalg.norm(a, 'fro', (0, 1))",
    "F.cosine_similarity(a, b), F.cosine_similarity(a[:, None], b[None, :, :1], dim=-1)",
    "F.logsigmoid(a * 20), F.logsigmoid(a * 1e4)",
    "F.kl_div(a.log_softmax(1), b.softmax(1), reduction='batchmean')",
    "F.kl_div(a, b.detach().relu(), reduction='none'), F.kl_div(a, b.exp())",
    "T.nn.KLDivLoss(reduction='sum', log_target=True)(a, b)",
    "T.nn.utils.rnn.pad_sequence([a[:1], b, a[:0]])",
    "T.nn.utils.rnn.pad_sequence([a, b[1:]], True, -1)",
    "T.autograd.Variable(a) * b",
    "F.interpolate(a[None, None], scale_factor=(2, 1.1), mode='bilinear')",
    "a.add(T.tensor([200], dtype=T.uint8), alpha=2), a.sub(T.tensor([200]).byte(), alpha=-2)",
    "T.addcmul(a, T.tensor([200]).byte(), T.tensor([200]).byte(), value=2)",
    "T.autograd.grad((a**3).sum(), a, None, True, True, True, False)",
    "T.autograd.functional.jacobian(lambda x: x.softmax(0), a[0], create_graph=True)",
    "T.autograd.functional.jacobian(lambda x, y: x * y.sin(), (a, b))",
    "T.autograd.functional.hessian(lambda x: x.logsumexp(0, keepdim=True), a[0])",
]
WITHOUT_GRADIENTS = [
    "T.Tensor(a.size()).zero_()",
    "T.FloatTensor(a.size()).zero_(), a.new(b.size()).zero_(), T.LongTensor((3, 4))",
    "a.view(b.T.size()), T.zeros(a.size()), a[0].expand(b.size()), F.layer_norm(a, b.size())",
    "T.div(a, b, rounding_mode='floor'), T.div((a * 9).long(), 2, rounding_mode='trunc')",
    "T.rand_like(input=a) * 0, a.repeat(64, 128).sum(), a.repeat(64, 128).mean(1)",
    "F.cosine_similarity(a * 1e-12, b), F.cosine_similarity(a * 0, b)",
    "T.histogram(a.float(), density=True)",
    "a.histogram(3, range=(-1.0, 1.0))",
    "T.histogram(a, a.new([-1, 0, 3]))",
    "a.new(2, 3).zero_(), a.long().new([1, 2]), a.new()",
    "a.long().new(T.tensor([3])), a.new(range(3)), T.Tensor((1.0, 2)), T.Tensor((1, -2))",
    "T.addcdiv(a, T.tensor([200]).byte(), b, value=2)",  # PyTorch's own gradient wraps at 256
    "a.unsqueeze_(-1), a, b[:1].squeeze_(), b",
    "a.T.data_ptr() == a.data_ptr(), a[1].data_ptr() - a.data_ptr()",
]


def run(line):
    return lambda T, a, b: eval(line, {"T": T, "F": T.nn.functional, "a": a, "b": b})


@pytest.mark.parametrize("line", WITH_GRADIENTS + WITHOUT_GRADIENTS)
def test_a_line_gives_what_pytorch_gives(torch, line):
    agree(torch, run(line), A, B, gradient=line in WITH_GRADIENTS)


def test_alpha_scales_in_the_precision_of_the_sum():
    one = md.tensor([1.0], dtype=md.float64)
    assert one.add(md.tensor([3]), alpha=0.1).item() == 1 + 3 * 0.1
    assert one.sub(md.tensor([3.0]), alpha=0.1).item() == 1 - 3 * 0.1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("T.linalg.norm(a, 2)", "matrix norm"),
        ("T.trace(a)", r"diagonal\(\).sum"),
        ("a.requires_grad_().unsqueeze_(0)", r"x = x.unsqueeze\("),
        ("a.new(a.shape)", "new_zeros"),
        ("T.Tensor(a.shape)", r"Tensor\(\*shape\).*a list"),
        ("T.FloatTensor(a.size()[1:])", "a shape or data"),
        ("T.DoubleTensor(a.sum().shape)", "a shape or data"),
        ("a.scatter(0, T.zeros(1, 1).long(), b, value=5)", "only one"),
        ("F.interpolate(a[None], 2.5)", "scale_factor"),
        ("T.histogram(a.long())", "bincount"),
        ("T.optim.SGD(T.nn.Linear(2, 2).parameters, 0.1)", "with the brackets"),
        ("T.autograd.grad(a, a, only_inputs=False)", "only_inputs"),
        ("T.autograd.Variable(a.numpy())", "takes a tensor"),
        ("F.kl_div(a, b, reduction='batch')", "batchmean"),
        ("F.interpolate(a, 2)", "batch, channels"),
        ("F.interpolate(a[None, None], 2, mode='bicubic')", "not 'bicubic'"),
        ("F.interpolate(a[None], 2, 2.0)", "only one"),
        ("F.interpolate(a[None], (2, 2))", "does not fit"),
        ("F.interpolate(a[None].long(), 2, mode='linear')", "needs floats"),
    ],
)
def test_a_line_is_refused_with_its_cause(line, message):
    with pytest.raises(md.MinidlError, match=message):
        run(line)(md, md.tensor(A), md.tensor(B))


@pytest.mark.parametrize(
    "path",
    [
        "autograd.function",
        "autograd.functional",
        "backends.cudnn",
        "linalg",
        "nn.init",
        "nn.parameter",
        "nn.utils.clip_grad",
        "nn.utils.rnn",
        "optim.lr_scheduler",
        "optim.optimizer",
        "utils.data.dataset",
        "utils.data.sampler",
    ],
)
def test_a_submodule_imports_under_pytorchs_path(path):
    assert importlib.import_module(f"minidl.{path}").__all__


def test_the_result_of_size_is_a_tuple_to_files_and_graphs(tmp_path):
    x, path = md.ones(2, 3), tmp_path / "saved"
    md.save({"size": x.size()}, path)
    assert md.load(path) == {"size": (2, 3)}

    def fn(x):
        return F.layer_norm(x + md.ones(x.size()), x.size()).view(x.T.size())

    md.save(md.trace(fn, x), path)
    assert md.equal(md.load(path)(x), md.compile(fn)(x))
    assert md.compile(lambda x: (x + 1, x.size()))(x)[1] == (2, 3)


def test_no_op_file_passes_for_a_submodule():
    assert md.linalg.__name__ == "minidl.linalg"
    assert not any(hasattr(md, name) for name in ("complex", "shape", "layout"))
    assert md.random.__name__ != "minidl.ops.random"


def test_every_question_about_a_gpu_leads_to_the_cpu():
    md.set_float32_matmul_precision("high")
    assert not (md.backends.mps.is_available() or md.accelerator.is_available())


def test_inference_mode_records_nothing():
    w = md.ones(2, requires_grad=True)
    with md.inference_mode():
        assert not (w * 2).requires_grad
    with md.inference_mode(False):
        assert (w * 2).requires_grad
    for decorate in (md.inference_mode, md.inference_mode()):
        assert not decorate(lambda: w * 2)().requires_grad


def test_a_shape_changed_in_place_still_shares_its_memory():
    base = md.zeros(2, 3)
    row = base[1]
    row.unsqueeze_(0).add_(1)
    assert (row.shape, base.tolist()) == ((1, 3), [[0, 0, 0], [1, 1, 1]])


@pytest.mark.parametrize("slope", [2, 3])
def test_autograds_gradcheck_tells_right_from_wrong(slope):
    class Double(md.autograd.Function):
        forward = staticmethod(lambda ctx, x, shift: 2 * x + shift)
        backward = staticmethod(lambda ctx, grad: (slope * grad, None))

    inputs = (md.tensor(A, requires_grad=True), 1.0)
    assert md.autograd.gradcheck(Double.apply, inputs, raise_exception=False) == (slope == 2)
    assert md.autograd.gradcheck(Double.apply, inputs, atol=1.5)
    if slope != 2:
        with pytest.raises(md.GradientError, match=r"input 0.*\[0, 0\]"):
            md.autograd.gradcheck(Double.apply, inputs, eps=1e-6, atol=1e-4)


@given(
    st.lists(st.integers(2, 7), min_size=1, max_size=3),
    st.sampled_from(
        [*({"size": n} for n in (1, 5, 14)), *({"scale_factor": s} for s in (0.5, 1.1, 1.7, 2, 3))]
    ),
    st.sampled_from([None, False, True]),
)
def test_interpolate(torch, sizes, amount, align_corners):
    blending = ["linear", "bilinear", "trilinear"][len(sizes) - 1]
    mode = "nearest" if align_corners is None else blending
    layer = lambda T, x: T.nn.Upsample(**amount, mode=mode, align_corners=align_corners)(x)  # noqa: E731
    # Where scaling leaves a size as it was, PyTorch's backward does not match its own forward.
    gradient = amount != {"scale_factor": 1.1}
    agree(torch, layer, np.random.default_rng(0).normal(size=(2, 2, *sizes)), gradient=gradient)


def with_equal_weights(model):
    rng = np.random.default_rng(1)
    for p in model.double().parameters():
        p.data.copy_(p.new_tensor(rng.normal(size=p.shape)))
    return model


@pytest.mark.parametrize(
    "options", [{}, {"norm_first": True, "activation": "gelu", "batch_first": True}]
)
def test_transformer_encoder(torch, options):
    keys = []

    def encode(T, x):
        layer = T.nn.TransformerEncoderLayer(4, 2, 6, dropout=0.0, **options)
        model = with_equal_weights(T.nn.TransformerEncoder(layer, 2, T.nn.LayerNorm(4)))
        keys.append(list(model.state_dict()))
        padding = T.arange(3) >= T.tensor([[3], [2], [1]])
        return model(x), model(x, T.ones(3, 3).triu(1).bool(), padding)

    agree(torch, encode, RNG.normal(size=(3, 3, 4)), tolerance=1e-8)
    assert keys[0] == keys[1]


def test_the_composed_layers_trace_with_an_unknown_batch():
    layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
    model = nn.Sequential(nn.Upsample(4, mode="linear"), nn.TransformerEncoder(layer, 2)).eval()

    def loss(x):
        y = model(x)
        return F.kl_div(F.logsigmoid(y), y.exp(), reduction="batchmean") + F.cosine_similarity(
            y, y + 1
        )

    x = md.randn(5, 3, 2)
    assert md.allclose(md.trace(loss, md.Input(("n", 3, 2)))(x), loss(x), atol=1e-5)


@pytest.mark.parametrize("input_wants_gradient", [False, True])
def test_backward_hooks_see_and_replace_gradients(torch, input_wants_gradient):
    def guided(T, x):
        model = with_equal_weights(
            T.nn.Sequential(T.nn.Linear(4, 4), T.nn.ReLU(), T.nn.Linear(4, 4))
        )
        seen = []
        model[1].register_full_backward_hook(lambda module, gin, gout: (gin[0].clamp(min=0),))
        for layer in model:
            layer.register_full_backward_hook(lambda module, gin, gout: seen.extend(gin + gout))
        model[0].register_full_backward_hook(lambda *_: seen.clear()).remove()
        (model(model(x)) * x).sum().backward()
        return [model[0].weight.grad, *(T.zeros(()) if grad is None else grad for grad in seen)]

    agree(torch, guided, A, gradient=input_wants_gradient)


def test_a_backward_hook_refuses_a_layer_that_returns_several_things():
    layer = nn.GRU(2, 2)
    layer.register_full_backward_hook(print)
    with pytest.raises(md.ArgumentError, match="GRU to take one tensor and return one"):
        layer(md.ones(1, 2))
    with pytest.raises(md.NoValueError, match="GRU has a backward hook"):
        md.trace(layer, md.ones(1, 2))


@pytest.mark.parametrize("name", ["Adagrad", "Adadelta"])
@pytest.mark.parametrize("weight_decay", [0, 0.1])
@pytest.mark.parametrize("start", [A, A + 1j * B], ids=["real", "complex"])
def test_optimizer(torch, name, weight_decay, start):
    def train(T):
        w = T.tensor(start, requires_grad=True)
        optimizer = getattr(T.optim, name)([w], weight_decay=weight_decay)
        for _ in range(5):
            optimizer.zero_grad()
            (w.abs() ** 3).sum().backward()
            optimizer.step()
        return [w.detach(), *(value for _, value in sorted(optimizer.state[w].items()))]

    agree(torch, train)


@given(
    st.lists(st.sampled_from([-1.0, 0.0, 1.0, 1.00001, 2.0, np.nan]), min_size=1, max_size=14),
    st.sampled_from(["min", "max"]),
    st.integers(0, 2),
    st.integers(0, 2),
)
def test_reduce_on_plateau_also_when_resumed(torch, scores, mode, patience, cooldown):
    def rates(T):
        optimizer, found, saved = T.optim.SGD([T.ones(1, requires_grad=True)], 1.0), [], None
        for score in scores:
            schedule = T.optim.lr_scheduler.ReduceLROnPlateau(
                optimizer, mode, 0.5, patience, cooldown=cooldown, min_lr=0.1
            )
            if saved:
                schedule.load_state_dict(saved)
            schedule.step(score)
            saved = schedule.state_dict()
            found += [optimizer.param_groups[0]["lr"], *schedule.get_last_lr()]
        return found

    assert rates(md) == rates(torch)


def test_samplers_choose_the_examples():
    data = md.utils.data
    numbers = data.TensorDataset(md.arange(100))

    def served(sampler):
        return [
            n for (batch,) in data.DataLoader(numbers, 7, sampler=sampler) for n in batch.tolist()
        ]

    subset = data.SubsetRandomSampler(range(50, 100))
    assert sorted(served(subset)) == list(range(50, 100))
    assert served(subset) != served(subset)
    drawn = served(
        data.WeightedRandomSampler([0, 1, 9], 1000, generator=md.Generator().manual_seed(0))
    )
    assert (len(drawn), set(drawn)) == (1000, {1, 2})
    assert 850 < drawn.count(2) < 950


def test_a_profile_counts_a_functions_forward():
    class Slow(md.autograd.Function):
        forward = staticmethod(lambda ctx, x: time.sleep(0.02) or x * 2)

    seconds = {}
    with using(observers=(lambda op, *rest: seconds.update({op.name: rest[-1]}),)):
        Slow.apply(md.ones(2))
    assert seconds["Slow"] >= 0.02


@pytest.mark.parametrize(
    ("cell", "gates"), [(nn.GRUCell, "reset keep new"), (nn.LSTMCell, "write keep new show c")]
)
def test_a_cells_gates_have_names(cell, gates):
    graph = md.trace(cell(2, 3), md.ones(1, 2))
    assert all(graph[name] is not None for name in gates.split())
