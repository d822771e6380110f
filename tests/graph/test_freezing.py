import copy
import io

import pytest

import minidl as md
from minidl import nn, optim
from minidl.graph.recording import record


class Three(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Linear(2, 2, bias=False)
        self.b = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Tanh())
        self.W = nn.Parameter(md.randn(2, 2))

    def forward(self, x):
        return (self.b(self.a(x)) @ self.W.T).named("scores").sum()


def traced():
    return md.trace(Three(), md.Input((None, 2), name="x"))


def eagerly(graph):
    graph(md.ones(3, 2)).backward()
    return [parameter.grad for parameter in graph.parameters()]


def nested(graph):
    x = md.Input((None, 2))
    return eagerly(md.Graph(x, graph(x)))


def by_program(graph):
    found = iter(graph.gradient()(md.ones(3, 2)))
    return [next(found) if p.requires_grad else None for p in graph.parameters()]


def recorded(graph):
    recording = record(graph, md.ones(3, 2))
    found = {id(x): recording.grads.get(node) for node, x in recording.originals.items()}
    return [found.get(id(parameter)) for parameter in graph.parameters()]


def reloaded(graph):
    file = io.BytesIO()
    md.save(graph, file)
    return eagerly(md.load(io.BytesIO(file.getvalue())))


def copied(graph):
    return eagerly(copy.deepcopy(graph))


@pytest.mark.parametrize("gradients", [eagerly, nested, by_program, recorded, reloaded, copied])
@pytest.mark.parametrize(
    ("action", "name", "learning"),
    [
        ("freeze", "b", "W a"),
        ("freeze", "b.0", "W a"),
        ("freeze", "a.weight", "W b"),
        ("freeze", "scores", "a b"),
        ("stop_gradient", "b", "W b"),
        ("stop_gradient", "b.1", "W"),
        ("stop_gradient", "scores", "W"),
    ],
)
def test_only_the_right_weights_learn(action, name, learning, gradients):
    graph = traced()
    unchanged = eagerly(copy.deepcopy(graph))
    found = gradients(getattr(graph, action)(name))
    for owner, got, expected in zip("Wab", found, unchanged, strict=True):
        if owner in learning:
            assert md.allclose(got, expected)
        else:
            assert got is None or not got.any()


def test_a_frozen_weight_ignores_momentum_until_it_is_unfrozen():
    graph = traced()
    optimizer = optim.SGD(graph.parameters(), lr=0.1, momentum=0.9)
    eagerly(graph)
    optimizer.step()
    before = graph.freeze("a").a.weight.tolist()
    assert graph.a.weight.grad is None
    optimizer.zero_grad(set_to_none=False)
    eagerly(graph)
    optimizer.step()
    assert graph.a.weight.tolist() == before
    optimizer.zero_grad()
    eagerly(graph.unfreeze("a"))
    optimizer.step()
    assert graph.a.weight.tolist() != before


def test_no_names_means_everything():
    graph = traced()
    assert not any(p.requires_grad for p in graph.freeze().parameters())
    assert all(p.requires_grad for p in graph.unfreeze().parameters())


def test_a_named_result_stands_for_the_layer_that_was_called():
    x, inner = md.Input((None, 2)), traced()
    body = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    graph = md.Graph(x, inner(body(x).named("h")).named("y"))
    graph.freeze("h")
    assert [p.requires_grad for p in graph.parameters()] == [False] * 4 + [True] * 3
    graph.unfreeze().freeze("y")
    assert [p.requires_grad for p in graph.parameters()] == [True] * 4 + [False] * 3


def test_other_paths_still_carry_their_gradient():
    x, w = md.Input(()), nn.Parameter(md.tensor(3.0))
    graph = md.Graph(x, (x * w).named("h") + x * 10).stop_gradient("h").stop_gradient("h")
    assert [g.item() for g in graph.gradient([x, w])(2.0)] == [10, 2]
    assert [node.op.name for node in graph.nodes].count("detach") == 1


def test_stopping_at_an_input_keeps_the_gradient_from_the_caller():
    x = md.Input(())
    graph = md.Graph(x, [x, x * 2]).stop_gradient("x")
    assert not any(y.requires_grad for y in graph(md.tensor(1.0, requires_grad=True)))


def test_a_stop_reaches_the_graphs_that_this_one_is_nested_in():
    inner, x = traced(), md.Input((None, 2))
    middle = md.Graph(x, inner(x))
    outer = md.Graph(x, middle(x) * 2)
    inner.stop_gradient("b")
    assert [grad is None for grad in eagerly(outer)] == [False, True, False]


def test_a_wrong_name_changes_nothing():
    graph = traced()
    before = repr(graph)
    for action in (graph.freeze, graph.unfreeze, graph.stop_gradient):
        with pytest.raises(KeyError, match="Did you mean 'scores'"):
            action("b", "score")
    with pytest.raises(md.ArgumentError, match="'b.1' has no parameters"):
        graph.freeze("a", "b.1")
    with pytest.raises(md.ArgumentError, match="freeze it"):
        graph.stop_gradient("W")
    with pytest.raises(md.ArgumentError, match="not a list"):
        graph.freeze(["a"])
    assert repr(graph) == before
