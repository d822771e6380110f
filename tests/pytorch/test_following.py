"""Small programs, each of which does one thing that a recording must follow."""

import contextlib
import threading

import pytest

import minidl as md

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from tests.pytorch.checks import assert_gradients, assert_same, ops_of  # noqa: E402


def branches_and_loops(w):
    h = w
    while h.norm() < 20:
        h = h * 2 if h.sum() > 0 else h * -3
    return h


def edit_of_a_view(w):
    h = w * 2
    column = h[:, 1]
    h[0].mul_(w[1])
    h.T[2:] += 1
    return h * column[:, None]


def edit_of_a_reshaped_view(w):
    h = w.exp() + 0
    h.view(-1)[::5].zero_()
    first, second = h[:2], h[2:]
    first.add_(second)
    return h


def filling_a_blank(w):
    out = torch.empty(4, 4).fill_(1)
    for row in range(3):
        out[row] = w[row] * out[row - 1].clone()
    out[w > 1] = 0
    out[[0, 1], [2, 2]] = w[3, :2]
    return out


def edits_that_minidl_saves_differently(w):
    scale = torch.full((4,), 3.0)
    h = (w + scale).clone().relu_().clone()
    scale += 1
    return h.masked_fill_(w < -1, 0.5) * scale


def hidden_edits(w):
    h = w * 3
    h.data.round_()
    with torch.no_grad():
        h += 1
    return h * w


def a_detached_tensor_gains_a_history(w):
    h = (w * 2).detach()
    h += w.sin()
    return h * w.detach()


def edit_through_numpy(w):
    mask = torch.ones(4, 4)
    first = w + mask
    mask.numpy()[1] = 5
    return first * mask


def shapes_in_place(w):
    return (w * 2).unsqueeze_(0).transpose_(1, 2) * torch.arange(4)


def no_grad(w):
    with torch.no_grad():
        target = (w @ w).softmax(1)
    with torch.inference_mode():
        top = w.max().item()
    return (w - target) * top


def out_keyword(w):
    room = torch.empty(0)
    torch.add(w.detach(), 1, out=room)
    return w * room


def tensor_hook(w):
    h = w.tanh()
    h.register_hook(lambda grad: grad.clamp(-0.1, 0.1))
    h.retain_grad()
    return h * 5


def weight_hook(w):
    w.register_hook(lambda grad: grad * torch.eye(4))
    return w @ w


def layer_hooks(w):
    layer = nn.Tanh()
    layer.register_forward_pre_hook(lambda layer, args: args[0] * 2)
    layer.register_forward_hook(lambda layer, args, out: out + 1)
    layer.register_full_backward_hook(lambda layer, given, _: (given[0].clamp(min=0),))
    return layer(w * 0.3)


def dropouts(w):
    h = F.dropout(w.T, 0.5) + F.dropout(w * 2, 0.3, inplace=True)
    return F.dropout2d(h.reshape(2, 4, 2, 1), 0.5)


def random_draws(w):
    noise = torch.randn_like(w) + torch.empty(4).uniform_() + torch.rand(4, 1)
    picked = torch.multinomial(w.softmax(1), 1)
    return (w * noise * torch.bernoulli(torch.full((4,), 0.7))).gather(1, picked)


def distributions(w):
    normal = torch.distributions.Normal(w, w.exp())
    choice = torch.distributions.Categorical(logits=w)
    return normal.rsample() + normal.log_prob(normal.sample()) + choice.log_prob(choice.sample())


def gradient_penalty(w):
    x = torch.randn(3, 4, requires_grad=True)
    (slope,) = torch.autograd.grad((x @ w).tanh().sum(), x, create_graph=True)
    return (slope.norm(dim=1) - 1) ** 2


def checkpoints(w):
    def part(x):
        return F.dropout(x.sin(), 0.2) @ w

    return checkpoint(part, checkpoint(part, w * 2, use_reentrant=True), use_reentrant=False)


def operators(w):
    return (1 - w) ** 2 / (2 / w.exp()) + 2**w - (-w).abs() % 3 + ((w > 0) & ~(w > 1)) + sum(w.mT)


def casts(w):
    return w.double().to(torch.float32).type_as(w) * w.to(torch.int16) + F.relu6(w * 6)


def recurrent_cells(w):
    h, c = nn.LSTMCell(4, 4)(w)
    return nn.RNNCell(4, 4, bias=False)(nn.GRUCell(4, 4)(h, c))


def packed_sequences(w):
    rnn = torch.nn.utils.rnn
    packed = rnn.pack_sequence([w[:2], w, w[1:]], enforce_sorted=False)
    out, h = nn.GRU(4, 3, 2, bidirectional=True)(packed)
    return rnn.pad_packed_sequence(out)[0].sum() + h + nn.RNN(4, 3, nonlinearity="relu")(w)[1]


def attention_options(w):
    layer = nn.MultiheadAttention(4, 2, dropout=0.3, kdim=2, vdim=2, add_bias_kv=True)
    out, weights = layer(w, w[:3, :2], w[1:, 2:], attn_mask=torch.eye(4, 3).bool())
    return out * weights


def lazy_layers(w):
    return nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d())(w) * w[:, :3]


def statistics_are_read_again(w):
    layer = nn.BatchNorm1d(4)
    return layer(w) * layer.eval()(w)


def transformer(w):
    mask = nn.Transformer.generate_square_subsequent_mask(4)
    return nn.Transformer(4, 2, 1, 1, 8, batch_first=True)(w[None], w.T[None], tgt_mask=mask) * w


FOLLOWED = [
    branches_and_loops, edit_of_a_view, edit_of_a_reshaped_view, filling_a_blank,
    edits_that_minidl_saves_differently, hidden_edits, a_detached_tensor_gains_a_history,
    edit_through_numpy, shapes_in_place, no_grad, out_keyword, tensor_hook, weight_hook,
    layer_hooks, dropouts, random_draws, distributions, gradient_penalty, checkpoints, operators,
    casts, recurrent_cells, packed_sequences, attention_options, transformer, lazy_layers,
    statistics_are_read_again,
]  # fmt: skip


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, scale, x, y):
        ctx.scale = scale
        return x + y

    @staticmethod
    def backward(ctx, grad):
        return None, -ctx.scale * grad, grad


class Halves(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x[:2] * 1, x[2:] * 1, x.argmax()

    @staticmethod
    def backward(ctx, top, bottom, _):
        return torch.cat([top * 2, bottom * 3])


reverse = Reverse.apply


def second_order(w):
    (slope,) = torch.autograd.grad(torch.lgamma(w.exp()).sum(), w, create_graph=True)
    return slope


BOXED = {
    "lgamma": second_order,
    "lgamma ": lambda w: w.exp().clone().lgamma_() * w,
    "linalg_eigh": lambda w: torch.linalg.eigh(w @ w.T)[0],
    "fft_fft": lambda w: torch.fft.fft(w).abs(),
    "gumbel_softmax": lambda w: F.gumbel_softmax(w, hard=True) * w,
    "interpolate": lambda w: F.interpolate(w[None, None], size=6, mode="bicubic"),
    "cummax": lambda w: w.cummax(0).values,
    "Reverse": lambda w: reverse(0.5, w, w.sin()),
    "Halves": lambda w: torch.mul(*Halves.apply(w)[:2]),
}


def trained(program, recording):
    torch.manual_seed(1)
    w = torch.randn(4, 4, requires_grad=True)
    with recording as run:
        out = program(w)
        out.sin().sum().backward()
    return run, w, out, torch.rand(2)


def checked(program):
    run, w, out, drawn = trained(program, md.record())
    _, same_w, same_out, same_draw = trained(program, contextlib.nullcontext())
    assert torch.equal(out, same_out) and torch.equal(w.grad, same_w.grad)
    assert torch.equal(drawn, same_draw)
    assert_same(run.value(out), out)
    assert_gradients(run, [w])
    return run


@pytest.mark.parametrize("program", FOLLOWED)
def test_it_is_followed_in_minidls_own_ops(program):
    run = checked(program)
    assert (run.opaque, run.notes) == ([], [])
    loss = run.outputs[0]
    assert md.allclose(run.replay()[loss], run.values[loss], atol=1e-4)


@pytest.mark.parametrize("name", BOXED)
def test_what_minidl_lacks_is_one_box(name):
    run = checked(BOXED[name])
    assert run.opaque == [name.strip()]
    assert len(run.notes) == 1 and "computed by PyTorch" in run.notes[0]
    loss = run.outputs[0]
    assert md.allclose(run.replay(double=True)[loss].float(), run.values[loss], atol=1e-4)


def test_hooks_and_functions_are_called_once():
    calls = []

    class Counted(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            calls.append("forward")
            return x.sign()

        @staticmethod
        def backward(ctx, grad):
            calls.append("backward")
            return grad

    w = torch.randn(3, requires_grad=True)
    with md.record() as run:
        h = Counted.apply(w)
        h.register_hook(lambda grad: calls.append("hook") or grad * 2)
        h.sum().backward()
    assert calls == ["forward", "hook", "backward"]
    assert ops_of(run) == ["Counted.apply", "sum"]
    assert [step.change.cause for step in run.steps if step.change] == ["hook"]
    assert run.grad(w).tolist() == [2, 2, 2]


def test_layers_open_into_the_steps_that_ours_do():
    plumbing = {"full", "slice", "reshape"}  # PyTorch makes the first state in its own way

    def both(name, *settings):
        x = torch.randn(5, 2, 4)
        inputs = [x] * (3 if name == "MultiheadAttention" else 1)
        theirs = md.record(getattr(nn, name)(*settings), *inputs)
        ours = md.record(getattr(md.nn, name)(*settings), *[md.tensor(x.numpy()) for x in inputs])
        return [[op for op in ops_of(run) if op not in plumbing] for run in (theirs, ours)]

    for layer in (("MultiheadAttention", 4, 2), ("LSTM", 4, 3), ("GRU", 4, 3), ("BatchNorm1d", 2)):
        theirs, ours = both(*layer)
        assert theirs == ours


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_predictions_keep_the_results_of_the_fused_path():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False, False, False], [False, False, True]])
    with torch.no_grad():
        with md.record() as run:
            out = model(x, src_key_padding_mask=padding)
        assert torch.equal(out, model(x, src_key_padding_mask=padding))
    assert_same(run.value(out), out)
    assert ops_of(run).count("attention_weights") == 2 and run.notes == []


def test_a_gradient_that_differs_is_a_note_that_names_the_op():
    w = torch.randn(3, requires_grad=True)
    with md.record() as run:
        h = (w * 2).exp()
        h.grad_fn.register_hook(lambda given, _: (given[0] * 5,))  # it changes PyTorch's own rule
        h.tanh().sum().backward()
    (note,) = run.notes
    assert "gradient of w differs" in note and "first part at exp at line" in note


def test_gradients_that_all_cancel_do_not_differ():
    bias = torch.zeros(3, requires_grad=True)
    with md.record() as run:
        F.cross_entropy(torch.zeros(6, 3) + bias, torch.arange(6) % 3).backward()
    assert run.notes == []


def test_ops_from_before_the_block_are_noted():
    w = torch.randn(3, requires_grad=True)
    h = w * 2
    with md.record() as run:
        h.sum().backward()
    assert "before the recording began" in run.notes[0]
    assert run.grad(h).tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_copied_to_float32(dtype):
    model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Dropout(0.2), nn.Linear(8, 2)).to(dtype)
    with md.record() as run:
        out = model(torch.randn(5, 4).to(dtype))
        out.float().square().mean().backward()
    (note,) = run.notes
    assert str(dtype).removeprefix("torch.") in note and "float32" in note
    assert_same(run.value(out), out.float())
    assert_gradients(run, model.parameters(), within=0.03)


def test_what_cannot_be_followed_runs_all_the_same():
    w, results = torch.randn(3, 3, requires_grad=True), []
    with md.record() as run:
        nn.Linear(3, 3, device="meta")(torch.empty(2, 3, device="meta"))
        worker = threading.Thread(target=lambda: results.append(nn.Tanh()(torch.ones(3))))
        worker.start()
        worker.join()
        rows = torch.vmap(torch.dot)(w.detach(), w.detach())
        loss = (torch.sparse.mm(torch.eye(3).to_sparse(), w) * rows * results[0]).sum()
        loss.backward()
    assert "could not follow" in run.notes[0] and "meta" in run.notes[0]
    assert_gradients(run, [w])


def test_an_error_leaves_nothing_listening():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(4, 1))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"), md.record() as run:
        model(torch.ones(1, 2))
    assert ops_of(run)[-1] == "linear" and "ended early" in run.notes[0]
    assert md.engine.state.layer is None and not torch.overrides.has_torch_function([model[0].bias])
    assert not torch.nn.modules.module._has_any_global_hook()
    assert "apply" not in vars(torch.autograd.Function.__base__)
