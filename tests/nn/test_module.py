"""Module and the containers, held against PyTorch's on the same code."""

import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from tests.peers import as_array


def tangled(T):
    """A model with every kind of member, a layer used twice and a tied weight."""

    class Model(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = T.nn.Embedding(5, 3, padding_idx=-1)
            self.register_buffer("count", T.tensor(0))
            self.register_buffer("mask", T.ones(3), persistent=False)
            self.register_parameter("absent", None)
            self.scale = T.nn.Parameter(T.ones(3))
            shared = T.nn.Linear(3, 3)
            self.blocks = T.nn.ModuleList([shared, shared, T.nn.Linear(3, 3, bias=False)])
            self.parts = T.nn.ModuleDict({"drop": T.nn.Dropout(0.0), "act": T.nn.Tanh()})
            self.head = T.nn.Sequential(T.nn.ReLU(), T.nn.Linear(3, 5))
            self.head[1].weight = self.tokens.weight

        def forward(self, ids):
            h = self.tokens(ids) * self.scale * self.mask
            for block in self.blocks:
                h = self.parts["act"](self.parts.drop(block(h)))
            return self.head(h)

    return Model()


def snapshot(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


@pytest.mark.parametrize(
    "listing",
    [
        lambda m: m.named_parameters(),
        lambda m: m.named_parameters("top", recurse=False),
        lambda m: m.named_parameters(remove_duplicate=False),
        lambda m: m.named_buffers(),
        lambda m: m.named_modules(),
        lambda m: m.named_modules(prefix="top", remove_duplicate=False),
        lambda m: m.blocks.named_children(),
        lambda m: m.state_dict().items(),
        lambda m: m.state_dict(prefix="top.").items(),
    ],
)
def test_members_have_pytorchs_names_and_order(torch, listing):
    ours, theirs = ([name for name, _ in listing(tangled(T))] for T in (md, torch))
    assert ours == theirs


def test_repr_and_apply_are_pytorchs(torch):
    assert repr(tangled(md)) == repr(tangled(torch))
    ours, theirs = [], []
    tangled(md).apply(lambda m: ours.append(type(m).__name__))
    tangled(torch).apply(lambda m: theirs.append(type(m).__name__))
    assert ours == theirs


def test_tied_and_shared_weights_get_pytorchs_gradients(torch):
    ours, theirs = tangled(md).double(), tangled(torch).double()
    result = ours.load_state_dict({k: as_array(v) for k, v in theirs.state_dict().items()})
    assert repr(result) == "<All keys matched successfully>"
    assert ours.head[1].weight is ours.tokens.weight
    for T, model in ((md, ours), (torch, theirs)):
        model(T.tensor([0, 4, 0, 2])).square().sum().backward()
    for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(a.grad.numpy(), b.grad.numpy(), rtol=1e-10)


def test_a_load_that_does_not_fit_names_everything_and_changes_nothing():
    model, state = tangled(md), tangled(md).state_dict()
    before = snapshot(model)
    state["extra"], state["head.1.bias"] = state.pop("scale"), md.zeros(1)
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state)
    for part in ("Missing keys: scale", "Unexpected keys: extra", "head.1.bias is (1,)", "(5,)"):
        assert part in str(caught.value)
    with pytest.raises(md.ShapeError, match="head.1.bias"):
        model.load_state_dict(state, strict=False)
    assert snapshot(model) == before
    del state["head.1.bias"]
    assert model.load_state_dict(state, strict=False) == (["scale", "head.1.bias"], ["extra"])
    assert model.tokens.weight.tolist() == state["tokens.weight"].tolist()


@pytest.mark.parametrize("bad", ["text", None, md.ones(5) * 1j])
def test_a_bad_last_entry_changes_nothing(bad):
    model = tangled(md)
    before = snapshot(model)
    with pytest.raises(md.DTypeError, match="head.1.bias"):
        model.load_state_dict(tangled(md).state_dict() | {"head.1.bias": bad})
    assert snapshot(model) == before


def test_a_whole_checkpoint_or_a_path_is_explained():
    model = nn.Linear(2, 2)
    with pytest.raises(md.ArgumentError, match=r"Pass the entry \['model'\]"):
        model.load_state_dict({"model": model.state_dict(), "epoch": 3})
    with pytest.raises(md.ArgumentError, match="md.load"):
        model.load_state_dict("weights.safetensors")


def test_loading_a_models_own_weights_crosswise():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    first, second = model.state_dict().values()
    expected = {"0.weight": second.tolist(), "1.weight": first.tolist()}
    model.load_state_dict({"0.weight": second, "1.weight": first})
    assert snapshot(model) == expected


def test_a_load_between_forward_and_backward_is_noticed():
    layer = nn.Linear(2, 2)
    loss = layer(md.ones(2, requires_grad=True)).sum()
    layer.load_state_dict(nn.Linear(2, 2).state_dict())
    with pytest.raises(md.GradientError, match="edited in place"):
        loss.backward()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_keeps_its_ties_and_shares_nothing(duplicate):
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.Linear(2, 2), nn.GRU(2, 2))
    model[2].weight = model[0].weight
    model(md.ones(3, 2))[0].sum().backward()
    before, twin = snapshot(model), duplicate(model)
    assert snapshot(twin) == before
    assert twin[2].weight is twin[0].weight is next(twin.parameters())
    nn.init.zeros_(twin.eval()[0].weight)
    assert snapshot(model) == before
    assert model[1].training
    assert not twin[1].training


def test_converting_keeps_each_tensor_and_leaves_integers_alone():
    model = tangled(md)
    weight = model.tokens.weight
    model(md.tensor([0])).sum().backward()
    assert model.double().to("cpu").to(md.device("cpu")).cpu() is model
    assert model.head[1].weight is weight
    assert (weight.dtype, weight.grad.dtype, model.mask.dtype) == (md.float64,) * 3
    assert model.count.dtype == md.int64
    assert model.to(dtype=md.float32)(md.tensor([0])).dtype == md.float32
    with pytest.raises(md.ArgumentError, match="CPU only"):
        model.cuda()
    with pytest.raises(md.DTypeError, match="int64"):
        model.to(md.int64)


def test_zero_grad_and_freezing():
    layer = nn.Linear(2, 1)
    layer(md.ones(2)).backward()
    layer.zero_grad(set_to_none=False)
    assert layer.weight.grad.tolist() == [[0, 0]]
    layer.zero_grad()
    assert layer.weight.grad is None
    assert not layer.requires_grad_(False)(md.ones(2)).requires_grad


def test_hooks_can_change_arguments_and_results_until_removed():
    layer = nn.Identity()
    before = layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    after = layer.register_forward_hook(lambda module, args, result: result * args[0])
    assert layer(md.tensor(2)).item() == 9
    after.remove()
    assert layer(md.tensor(2)).item() == 3
    before.remove()
    assert layer(md.tensor(2)).item() == 2


@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
def test_containers_are_edited_as_pytorchs_are(torch, kind):
    def history(T):
        first = [T.nn.ReLU(), T.nn.Tanh(), T.nn.Sigmoid()]
        row = T.nn.Sequential(*first) if kind == "Sequential" else T.nn.ModuleList(first)
        row.append(T.nn.SiLU())
        row.insert(3, T.nn.ELU())
        row[0] = T.nn.Identity()
        yield repr(row), repr(row[1:3]), repr(row[-1]), len(row)
        del row[1]
        row += row[:1]
        yield repr(row.pop(1)), repr(row), repr(row + row)

    assert list(history(md)) == list(history(torch))


def test_named_containers():
    model = nn.Sequential(OrderedDict(hidden=nn.Linear(2, 3), act=nn.ReLU()))
    assert model.hidden is model[0] is model.get_submodule("hidden")
    assert len(model[1:].append(nn.Tanh())) == 2
    parts = nn.ModuleDict([("a", nn.ReLU()), ("b", nn.Linear(1, 1))])
    del parts["a"]
    assert (list(parts), "a" in parts, len(parts.state_dict())) == (["b"], False, 2)
    weights = nn.ParameterList([md.ones(2), nn.Parameter(md.ones(3))])
    assert [(name, p.shape) for name, p in weights.named_parameters()] == [("0", (2,)), ("1", (3,))]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Sequential(nn.ReLU), r"ReLU\(\.\.\.\)"),
        (lambda: nn.Sequential([nn.ReLU()]), r"Sequential\(\*layers\)"),
        (lambda: nn.Sequential(F.relu), "must be a Module, not a function"),
        (lambda: nn.Sequential(nn.ReLU())[1], "Index 1 is outside"),
        (lambda: nn.ModuleDict({"a.b": nn.ReLU()}), "without a dot"),
        (lambda: nn.ModuleDict({"train": nn.ReLU()}), "already has an attribute 'train'"),
        (lambda: setattr(nn.Linear(1, 1), "weight", md.ones(1, 1)), "Assign an nn.Parameter"),
        (lambda: nn.Module().register_buffer("x", [1.0]), "must be a Tensor"),
        (lambda: nn.ReLU().train(md.ones(2)), "True or False"),
    ],
)
def test_misuse_is_explained(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()


def test_a_half_written_module_is_explained():
    class Forgetful(nn.Module):
        def __init__(self, layer):
            self.layer = layer

    with pytest.raises(AttributeError, match=r"super\(\).__init__\(\)"):
        Forgetful(nn.ReLU())
    with pytest.raises(AttributeError, match=r"super\(\).__init__\(\)"):
        Forgetful(None)(1)
    with pytest.raises(NotImplementedError, match="ModuleList has no forward"):
        nn.ModuleList()(1)


def test_tracing_never_leaves_a_buffer_without_data():
    class Tally(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", md.zeros(2))

        def forward(self, x):
            self.total = self.total + x
            return x * 2

    tally = Tally()
    tally(md.ones(2))
    with pytest.raises(md.NoValueError, match=r"self.total.copy_"):
        md.trace(tally, md.ones(2))
    assert snapshot(tally) == {"total": [1, 1]}


@pytest.mark.parametrize(
    "use",
    [
        lambda torch, t: nn.Sequential(torch.nn.ReLU()),
        lambda torch, t: nn.ModuleList(torch.nn.Sequential(torch.nn.ReLU())),
        lambda torch, t: nn.ModuleDict({"a": torch.nn.ReLU()}),
        lambda torch, t: setattr(nn.Module(), "layer", torch.nn.ReLU()),
        lambda torch, t: nn.Parameter(t),
        lambda torch, t: nn.Module().register_buffer("t", t),
        lambda torch, t: nn.Linear(2, 2).load_state_dict(torch.nn.Linear(2, 2).state_dict()),
        lambda torch, t: nn.Linear(2, 2).to(torch.float64),
        lambda torch, t: nn.init.xavier_uniform_(t),
        lambda torch, t: nn.init.zeros_(t),
        lambda torch, t: nn.utils.clip_grad_norm_(torch.nn.Linear(2, 2).parameters(), 1),
        lambda torch, t: nn.Embedding.from_pretrained(t),
        lambda torch, t: nn.Embedding(2, 2)(t.long()),
        lambda torch, t: nn.LSTM(2, 2)(t),
        lambda torch, t: nn.GRUCell(2, 2)(md.ones(2, 2), t),
        lambda torch, t: nn.Dropout().eval()(t),
        lambda torch, t: nn.ReLU(inplace=True)(t),
        lambda torch, t: nn.Softmax(1)(t),
        lambda torch, t: nn.Flatten()(t),
        lambda torch, t: nn.Identity()(t),
        lambda torch, t: nn.CrossEntropyLoss(t[0]),
        lambda torch, t: F.cross_entropy(md.ones(2, 2), t),
        lambda torch, t: F.mse_loss(t, md.ones(2, 2)),
        lambda torch, t: F.pad(t, (1, 1)),
        lambda torch, t: F.one_hot(t.long()),
        lambda torch, t: F.normalize(t),
    ],
)
def test_pytorchs_own_objects_are_named_as_such(torch, use):
    with pytest.raises(md.DTypeError, match="PyTorch's, not minidl's"):
        use(torch, torch.ones(2, 2))
