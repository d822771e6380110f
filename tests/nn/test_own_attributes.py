"""A model may call its attributes what it likes, and hold one layer in several places."""

import re

import pytest

import minidl as md
from minidl import nn

NAMES = [
    "modules", "children", "parameters", "buffers", "named_modules", "named_parameters",
    "named_children", "named_buffers", "state_dict", "apply", "name", "inputs", "nodes", "graph",
]  # fmt: skip


class Holder(nn.Module):
    def __init__(self, name, as_layer):
        super().__init__()
        self.first = nn.Linear(2, 2)
        setattr(self, name, nn.ReLU() if as_layer else [self.first])

    def forward(self, x):
        return self.first(x).sum()


@pytest.mark.parametrize("as_layer", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_an_attribute_may_have_the_name_of_a_method(name, as_layer):
    inner, x = Holder(name, as_layer), md.ones(1, 2)
    for model in (inner, nn.Sequential(inner)):
        model.eval().float().zero_grad()
        assert md.trace(model, x)(x).item() == md.compile(model)(x).item() == model(x).item()
        assert "first" in repr(md.draw(model, x)) + repr(model)
        assert md.step(model, x).steps
        assert not md.explain(model(x), model)
        assert "6 parameters" in model._repr_mimebundle_()["text/html"]
        with pytest.raises(md.ShapeError, match="first"):
            model(md.ones(3))


def numbers_in_table(model):
    page = model._repr_mimebundle_()["text/html"]
    return page, re.findall(r">([^<>]*)</td></tr>", page)


def test_the_table_counts_a_shared_layer_once():
    shared = nn.Linear(2, 2)
    page, numbers = numbers_in_table(nn.Sequential(shared, shared, shared, nn.Linear(2, 2)))
    assert numbers == ["6", "0", "6"]
    assert "shared with 0" in page


def test_the_table_counts_a_tied_weight_once():
    model = nn.ModuleDict({"tokens": nn.Embedding(5, 2), "head": nn.Linear(2, 5)})
    model["head"].weight = model["tokens"].weight
    page, numbers = numbers_in_table(model)
    assert numbers == ["10", "5"]
    assert "tied to tokens.weight" in page


def test_a_tied_weight_that_a_file_holds_once_is_named():
    model = nn.ModuleDict({"tokens": nn.Embedding(5, 2), "head": nn.Linear(2, 5, bias=False)})
    model["head"].weight = model["tokens"].weight
    with pytest.raises(md.ArgumentError, match=r"head\.weight is tied to tokens\.weight"):
        model.load_state_dict({"tokens.weight": md.ones(5, 2)})
