"""Calls that worked in the first release, and that the engine's tests do not otherwise make."""

import copy
import math
import pickle

import pytest

import minidl as md
from minidl import nn


@pytest.mark.parametrize("convert", [md.Tensor, md.FloatTensor, md.ones(1).new])
def test_an_old_constructor_copies_a_tensor(convert):
    x = md.ones(2)
    y = convert(x)
    y += 1
    x *= 5
    assert (x.tolist(), y.tolist()) == ([5, 5], [2, 2])
    spread = convert(md.ones(1).expand(3))
    spread[0] = 2
    assert spread.tolist() == [2, 1, 1]


def test_a_method_takes_the_keywords_of_its_function():
    y, x = md.ones(()), md.zeros(())
    assert y.atan2(x=x).item() == y.atan2(other=x).item() == pytest.approx(math.pi / 2)
    assert y.type_as(x.double(), non_blocking=True).dtype == md.float64


def test_a_model_that_holds_an_op_can_be_pickled_and_copied():
    layer = nn.TransformerEncoderLayer(4, 2, 4, activation="gelu")
    assert pickle.loads(pickle.dumps(layer)).activation is nn.functional.gelu
    assert copy.deepcopy(layer).activation is nn.functional.gelu
