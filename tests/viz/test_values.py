"""Tensors, shapes, accumulations, Modules and ops as the last line of a cell."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import minidl as md
from minidl import nn
from minidl.core.spec import Spec
from minidl.viz import theme
from minidl.viz.matching_sizes import matching_sizes
from tests.viz.reading import AWKWARD_NAMES, Page, svg_of


def words(thing):
    """Parsed as XML, since a browser shows nothing of an <img> that is not well formed."""
    return [text for text in ElementTree.fromstring(svg_of(thing)).itertext() if text.strip()]


def pixels(thing):
    data = re.search(r'data:image/png;base64,(.*?)"', svg_of(thing))[1]
    return np.array(Image.open(io.BytesIO(base64.b64decode(data))))


def test_the_scale_is_centred_on_zero():
    zero, low, high, nan, infinite = theme.scale(np.array([0, -3, 3, np.nan, -np.inf])).tolist()
    assert min(zero) > 250 and low[0] > low[1] and high[1] > high[0]
    assert (tuple(nan), tuple(infinite)) == (theme.NAN, theme.INFINITE)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1.5, -2.0], [0.0, 0.12345]], ["1.5", "-2", "0", "0.1235", "(2, 2) float32"]),
        ([np.nan, -np.inf, 4.0], ["NaN", "-inf", "0", "4", "1 NaN, 1 inf"]),
        ([-1.0, 4.0], ["-1", "-4"]),  # the scale has a negative half only if it is in use
        ([True, False], ["T", "F"]),
        ([2**62 + 1], [str(2**62 + 1)]),
        ([3 + 4j, 1j], ["3+4j", "0+1j", "5"]),
        (7.0, ["7", "() float32"]),
        (np.zeros((0, 3), "f"), ["empty"]),
        (np.full((20, 20), np.nan, "f"), ["400 NaN"]),
        (np.array([1e308, -1e-320]), ["1e308"]),
        (np.arange(8).reshape(2, 2, 2), ["[0, :, :]", "[1, :, :]", "7"]),
    ],
)
def test_every_kind_of_value_shows(values, expected):
    assert set(expected) <= set(words(md.tensor(values)))


def test_sequences_and_unknown_sizes_show():
    ragged = md.tensor(np.ones((9, 2)), lod=[[0, 2, 3], [0, 3, 5, 9]])
    assert {"seq 0.0", "seq 0.1", "seq 1.0", "sequence lengths 3, 2, 4"} <= set(words(ragged))
    assert {"seq 0", "1", "seq 2"} <= set(words(md.tensor([7] * 7, lod=[[0, 3, 4, 7]])))
    assert {"batch", "3"} <= set(words(md.Input(("batch", 3))))


def test_a_lone_nan_shows_in_a_huge_tensor():
    values = np.random.default_rng(0).standard_normal((4096, 4096), np.float32)
    values[1000, 3001] = np.nan
    x = md.tensor(values)
    assert sum(map(len, x._repr_mimebundle_().values())) < 200_000
    assert np.argwhere((pixels(x) == theme.NAN).all(-1)).tolist() == [[1000 // 32, 3001 // 32]]
    assert {"1 NaN", "first NaN at [1000, 3001]"} <= set(words(x))


def test_the_slice_with_a_nan_is_the_one_shown():
    values = np.zeros((50, 3, 20, 20), "f")
    values[41, 2, 0, 5] = np.nan
    assert "[41, 2, :, :]" in words(md.tensor(values))


@pytest.mark.parametrize("shape", [(10**6,), (10**6, 1), (500, 10, 10), (9, 200, 200), (2,) * 16])
def test_views_are_bounded(shape):
    assert sum(map(len, md.randn(*shape)._repr_mimebundle_().values())) < 200_000


def test_a_vast_broadcast_is_not_read_cell_by_cell():
    assert "from 2 to 2" in "".join(words(md.tensor(2.0).expand(10**6, 10**6)))


def test_sizes_are_linked_by_the_rule_and_not_by_chance():
    squares = [Spec((4, 4)), Spec((4, 4))]
    assert matching_sizes(lambda xs: xs[0] @ xs[1], squares) == [
        [(0, 0), (2, 0)],
        [(0, 1), (1, 0)],
        [(1, 1), (2, 1)],
    ]
    assert matching_sizes(lambda xs: md.concat(list(xs), 1), squares) == [[(0, 0), (1, 0), (2, 0)]]


def test_shapes_with_and_without_data():
    x, W = md.ones(4, 5), nn.Parameter(md.ones(5, 3))
    y = x @ W
    assert repr(md.viz.shapes(y)) == "mmul: x (4, 5) @ W (5, 3) → y (4, 3)"
    assert repr(md.viz.shapes(md.mmul, ("n", 5), W)) == "mmul: a (n, 5) @ W (5, 3) → result (n, 3)"
    assert repr(md.viz.shapes(md.concat, [x, y], axis=1)).endswith("y (4, 3) → result (4, 8)")
    assert repr(md.viz.shapes(md.stack, [x, x])).endswith("→ result (2, 4, 5)")
    assert repr(md.viz.shapes(md.sum, np.ones((2, 3)), 0)).endswith("→ result (3,)")
    assert repr(md.viz.shapes(md.reshape, x, (2, 10))).endswith("→ result (2, 10)")
    assert repr(md.viz.shapes(nn.Conv2d(3, 8, 3), ("n", 3, 9, 9))).endswith("(n, 8, 7, 7)")


def test_a_clash_is_drawn_in_red_and_marked():
    with pytest.raises(md.ShapeError) as caught:
        md.ones(4, 5) @ md.ones(6, 3)
    for picture in (md.viz.shapes(caught.value), md.viz.shapes(md.mmul, (4, 5), (6, 3))):
        red = re.findall(r"--md-error-fill[^>]*/><text[^>]*>(\d+)", picture.svg)
        assert red == ["5", "6"] and "≠" in words(picture)


def test_an_accumulation_shows_its_blocks():
    picture = md.viz.accumulation("mean", md.tensor([3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3]), block=4)
    assert repr(picture).endswith("partial results 9, 22, 8; result 3.9")
    assert {"0:4", "8:10", "31", "39", "3.9"} <= set(words(picture))
    assert repr(md.viz.accumulation(md.var, [1.0, 2.0, 6.0])).endswith("result 7")
    with pytest.raises(md.ArgumentError, match="block=63 or more"):
        md.viz.accumulation("sum", md.ones(1000), block=2)
    with pytest.raises(md.ArgumentError, match="not an accumulation"):
        md.viz.accumulation(md.relu, md.ones(3))


def test_why_shows_a_row_of_grids_for_each_use():
    x = md.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    y = (x * 7 + x.exp()).sum()
    answer = md.why(y, of=x, at=(1, 0), grad=True)
    assert {"from exp", "from mul", "20.1", "7"} <= set(words(answer))
    assert svg_of(answer).count('class="md-marks"') == 5  # three grids for exp, and two for mul
    assert repr(answer) in Page(answer._repr_mimebundle_()["text/html"]).words
    assert "y = sum(x * 7 + exp(x))" in words(md.why(y))
    assert "y.grad" in words(md.why(y, grad=True)) and "x" in words(md.why(y, of=x, at=(0, 0)))
    many = md.why(sum([x] * 50).sum(), of=x, at=(0, 0), grad=True)
    assert "The last 3 of 50 uses:" in words(many)


def test_a_picture_saves_as_svg(tmp_path):
    picture = md.viz.show(np.eye(2), "重み")
    picture.save(tmp_path / "eye.svg")
    assert "重み" in ElementTree.parse(tmp_path / "eye.svg").getroot().itertext()
    with pytest.raises(md.ArgumentError, match="svg or .png"):
        picture.save(tmp_path / "eye.gif")


def test_a_module_lists_like_layers_once():
    model = nn.Sequential(nn.Linear(3, 4), *[nn.Linear(4, 4) for _ in range(500)])
    shown = Page(model._repr_mimebundle_()["text/html"]).words
    assert {"1 to 500, ×500", "500 × 20", "weight (4, 3), bias (4,)"} <= set(shown)
    assert "10,016 parameters" in "".join(shown)


def test_every_op_and_a_graph_display():
    for name, op in md.registry.items():
        assert Page(op._repr_mimebundle_()["text/html"]).words[0].startswith(f"{name}(")
    x = md.Input((2,), name="features")
    assert "features" in svg_of(md.Graph([x], x.relu()))


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_show_as_typed(name):
    x = md.ones(2, 2, requires_grad=True).named(name)
    assert name in words(x) and name in words(md.viz.shapes(x @ x))
    assert name in words(md.why(x @ x, at=(0, 0)))
    assert name in words(md.Input((name, 2)))
    model = nn.Module()
    model.add_module(name, nn.ReLU())
    assert name in Page(model._repr_mimebundle_()["text/html"]).words
