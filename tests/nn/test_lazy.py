"""Lazy layers become the ordinary ones, whatever first tells them their size."""

import copy

import pytest

import minidl as md
from minidl import nn


def network(T=md):
    return T.nn.Sequential(
        T.nn.LazyConv2d(4, 3, padding=1, groups=2),
        T.nn.LazyBatchNorm2d(),
        T.nn.Flatten(2),
        T.nn.LazyConv1d(3, 2, bias=False),
        T.nn.LazyBatchNorm1d(affine=False),
        T.nn.Flatten(),
        T.nn.LazyLinear(2),
    )


def test_it_prints_loads_and_trains_as_pytorchs(torch):
    ours, theirs, x = network().double(), network(torch).double(), md.randn(5, 6, 3, 3).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert repr(ours[-1]) == repr(theirs[-1])
    optimizers = md.optim.SGD(ours.parameters(), 0.1), torch.optim.SGD(theirs.parameters(), 0.1)
    theirs(torch.tensor(x.numpy()))
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    assert repr(ours) == repr(theirs)
    for T, model, optimizer in zip((md, torch), (ours, theirs), optimizers, strict=True):
        model(T.tensor(x.numpy())).sin().sum().backward()
        optimizer.step()
    states = [{k: v.numpy() for k, v in m.state_dict().items()} for m in (ours, theirs)]
    md.testing.assert_close(*states)


def test_it_starts_as_the_ordinary_layer_does():
    lazy, norm, x = nn.LazyLinear(3), nn.LazyBatchNorm1d().eval(), md.ones(2, 7)
    weight = lazy.weight
    md.manual_seed(1)
    with md.no_grad():
        norm(lazy(x))
    md.manual_seed(1)
    md.testing.assert_close(lazy.state_dict(), nn.Linear(7, 3).state_dict())
    md.testing.assert_close(norm.state_dict(), nn.BatchNorm1d(3).state_dict())
    assert type(lazy) is nn.Linear and lazy.weight is weight and weight.requires_grad
    assert type(weight) is nn.Parameter


@pytest.mark.parametrize(
    "first_use",
    [
        lambda model, x: md.trace(model, md.Input((None, *x.shape[1:]))),
        lambda model, x: md.compile(model),
        lambda model, x: md.step(model, x) and model,
        lambda model, x: (md.draw(model, x), model)[1],
        lambda model, x: (md.record(model, x), model)[1],
        lambda model, x: copy.deepcopy(model) and model,
    ],
)
def test_the_first_batch_may_come_from_a_tool(first_use):
    model, x = network(), md.randn(5, 6, 3, 3)
    out = first_use(model, x)(x)
    out.sin().sum().backward()
    twin = network()
    twin.load_state_dict(model.state_dict())
    twin(x).sin().sum().backward()
    grads = [[p.grad for p in m.parameters()] for m in (model, twin)]
    md.testing.assert_close((out, grads[0]), (twin(x), grads[1]), rtol=1e-3, atol=1e-4)
    assert model[-1].weight.any() and repr(model) == repr(twin)


def test_what_cannot_work_yet_says_so_and_changes_nothing():
    layer = nn.LazyLinear(2)
    for too_early in (
        nn.init.xavier_uniform_,
        nn.init.zeros_,
        nn.init.normal_,
        lambda p: p.numel(),
    ):
        with pytest.raises(md.NoValueError, match="one batch first"):
            too_early(layer.bias if too_early is nn.init.zeros_ else layer.weight)
    with pytest.raises(md.ShapeError, match="fixed size"):
        md.trace(layer, md.Input((2, None)))
    with pytest.raises(md.ShapeError, match="unchanged"):
        layer.load_state_dict(nn.Linear(4, 3).state_dict())
    with pytest.raises(md.ShapeError, match="2 equal groups"):
        nn.LazyConv2d(2, 1, groups=2)(md.ones(1, 3, 2, 2))
    assert layer.has_uninitialized_params()
    layer.weight = nn.Parameter(md.ones(2, 3))
    with pytest.raises(md.ArgumentError, match="would overwrite"):
        layer(md.ones(3))
