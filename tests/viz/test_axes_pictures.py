"""Pictures follow the axes: in md.viz.show, and in the stepper's panel."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.viz import theme
from minidl.viz.grids.digits import Digits
from minidl.viz.panel import Panel
from tests.viz.reading import AWKWARD_NAMES, Page

TOKENS = ["the", "cat", "sat", "on"]
VOCABULARY = [f"w{i}" for i in range(50_000)]
IMAGE_AXES = ("batch", "channel", "height", "width")


def words(picture):
    return [text for text in ElementTree.fromstring(picture.svg).itertext() if text.strip()]


def images(markup):
    found = re.findall(r'data:image/png;base64,(.*?)"', markup)
    return [np.array(Image.open(io.BytesIO(base64.b64decode(data)))) for data in found]


def step_of(run, name, phase="forward"):
    steps = (s for s in run.steps if s.phase == phase and (phase == "forward" or s.handoff))
    return next(s for s in steps if s.node.op.name == name)


def links(html):
    return re.findall(r'data-pick="([^"]+)"', html)


@pytest.mark.parametrize("style", ["full", "digits", "short"])
@pytest.mark.parametrize(
    ("centre", "spread"), [(0, 1), (0, 1e-4), (0, 3e-9), (0, 1e7), (1, 1e-3), (1000, 0.1), (0, 50)]
)
def test_digits_tell_cells_apart_and_are_true(style, centre, spread):
    values = centre + spread * np.array([-0.93, -0.41, 0.0, 0.27, 0.62, 0.98], "f")
    digits = Digits.chosen_for(values, style)
    texts = [digits.text(value) for value in values.tolist()]
    assert len(set(texts)) == 6 and not any("e" in text for text in texts)
    np.testing.assert_allclose([digits.read(v) for v in values], values, rtol=0, atol=spread / 20)


def test_a_factor_is_printed_but_one_huge_cell_sets_none():
    assert {"×1e-5", "2.5", "-1"} <= set(words(md.viz.show(np.array([2.5e-5, -1e-5]))))
    assert {"0.25", "0.5", "-1e9"} <= set(words(md.viz.show(np.array([0.25, 0.5, -1e9]))))


@pytest.mark.parametrize("make", [md.tensor, np.array, torch.tensor])
def test_a_confusion_matrix(make, tmp_path):
    kinds = ["cat", "$dog$"]
    counts = md.label(make([[7, 1], [2, 9]]), "true", "predicted", true=kinds, predicted=kinds)
    picture = md.viz.show(counts)
    assert {"true", "predicted", "7", "9"} <= set(words(picture))
    assert words(picture).count("$dog$") == 2
    picture.save(tmp_path / "counts.png")
    saved = Image.open(tmp_path / "counts.png").convert("RGB")
    assert saved.width == 2 * float(ElementTree.fromstring(picture.svg).get("width"))
    assert tuple(theme.scale(np.array(1.0))) in {colour for _, colour in saved.getcolors(1 << 16)}


def test_photos_show_as_they_are_with_their_predictions():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 12, 10), np.uint8)
    photos = md.label(torch.tensor(pixels / 255), *IMAGE_AXES, batch=["cat", "not a dog"])
    picture = md.viz.show(photos.requires_grad_())
    assert {"cat", "not a dog"} <= set(words(picture))
    np.testing.assert_array_equal(images(picture.svg), pixels.transpose(0, 2, 3, 1))
    last = md.label(pixels[0].transpose(1, 2, 0), "height", "width", "channel")
    np.testing.assert_array_equal(images(md.viz.show(last).svg)[0], last)
    data = md.datasets.digits()
    (grey,) = images(md.viz.show(data.images[5]).svg)
    np.testing.assert_array_equal(grey[..., 1], np.rint(255 * data.images[5].numpy()))


def test_a_nan_in_a_photo_is_red():
    photo = np.zeros((900, 900))
    photo[451, 3] = np.nan
    (shown,) = images(md.viz.show(md.label(photo, "height", "width")).svg)
    assert (shown == theme.NAN).all(-1).sum() == 1


def test_show_follows_a_history_a_view_and_a_run():
    x = md.label(
        md.randn(1, 3, 4, 2, requires_grad=True), "batch", "head", "time", None, time=TOKENS
    )
    assert {"head 2", "sat"} <= set(words(md.viz.show(x @ x.mT)))
    assert [w for w in words(md.viz.show(x[0, 0, 2:])) if w in TOKENS] == ["sat", "on"]
    run = md.record(lambda x: F.scaled_dot_product_attention(x, x, x).sum(), x)
    weights = step_of(run, "attention_weights").node
    assert {"query", "key", "head 1", "cat"} <= set(words(md.viz.show(run.grad(weights))))


def test_show_keeps_each_slices_likeliest_words():
    scores = np.zeros((2, 1, 50_000), "f")
    scores[0, 0, 41_000], scores[1, 0, 123], scores[1, 0, 777] = 5, 3, -9
    shown = words(md.viz.show(md.label(scores, "batch", "time", "word", word=VOCABULARY)))
    assert {"w41000", "w123", "the likeliest 10 of 50,000"} <= set(shown) and "w777" not in shown


@pytest.mark.parametrize("shape", [(500, 3, 64, 64), (2, 700, 9, 9), (0, 3, 9, 9), (1, 1, 1, 5000)])
def test_a_gallery_is_bounded(shape):
    assert len(md.viz.show(md.label(md.rand(*shape), *IMAGE_AXES)).svg) < 700_000


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "bell\x07"])
def test_labels_stay_text(name):
    x = md.label(md.ones(2, 2, 2), "head", name, "b", **{name: [name, "\n"], "head": [name, " "]})
    plain = name.replace("\x07", "")
    assert {plain, "↵", "␣"} <= set(words(md.viz.show(x, name)))
    run = md.record(lambda x: x * 2, x)
    page = Page(Panel(run).body(run.steps[0]))
    assert plain in page.words and "script" not in page.tags


def test_attention_shows_tokens_and_every_head():
    x = md.label(md.randn(1, 3, 4, 2), "batch", "head", "time", None, time=TOKENS)
    run = md.record(lambda x: F.scaled_dot_product_attention(x, x, x), x)
    panel, step = Panel(run), step_of(run, "attention_weights")
    html = panel.body(step, "1:0,0,2,1")
    assert Page(html).words.count("sat") >= 4 and len(images(html)) == 3
    assert "1:0,2,2,1" in links(html)  # the same cell of another head
    cells = Page(panel.body(step, "1:0,2,2,1")).cells
    assert {token[:5] for token in cells} == {"0:0,2", "1:0,2"}  # the scores follow
    assert float(cells["1:0,2,2,1"]) == pytest.approx(
        run.value(step.node)[0, 2, 2, 1].item(), abs=0.006
    )


def test_a_cnn_shows_the_photo_its_filters_and_class_names():
    data = md.datasets.fashion(train=False)
    x, y = data[:12]
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.MaxPool2d(13), nn.Flatten(), nn.Linear(32, 10))
    model[0].bias.requires_grad_(False)
    run = md.record(lambda x, y: F.cross_entropy(model(x), y), x, y)
    panel = Panel(run)
    html = panel.body(run.steps[0], "3:7,5,10,10")
    photo, *others = images(html)
    np.testing.assert_array_equal(photo[..., 0], np.rint(255 * x[7, 0].numpy()))
    assert [len(image) for image in others].count(3) == 8
    assert {f"3:7,{channel},10,10" for channel in range(8)} <= set(links(html))
    assert "frozen" in Page(html).texts["md-caption"][2] and "stroke-dasharray" in html

    back = step_of(run, "cross_entropy", "backward")
    result = links(panel.body(back))[-1].partition(":")[0]
    page = Page(panel.body(back, f"{result}:11,{y[11].item()}"))
    assert (
        data.classes[y[11]] in page.words and float(page.cells[f"{result}:11,{y[11].item()}"]) < 0
    )


def test_many_channels_come_in_pages_that_reach_them_all():
    run = md.record(lambda x: F.max_pool2d(x, 2), md.randn(1, 100, 24, 24))
    panel, seen, waiting = Panel(run), set(), ["1:0,0,0,0"]
    while waiting:
        found = {t for t in links(panel.body(run.steps[0], waiting.pop())) if t[0] == "1"}
        waiting += sorted(found - seen, key=lambda t: int(t.split(",")[1]))[-2:]
        seen |= found
    assert {int(token.split(",")[1]) for token in seen} == set(range(100))


def test_a_large_vocabulary_shows_its_likeliest_words_and_the_right_one():
    scores = md.zeros(2, 50_000)
    scores[0, 31_000], scores[1, 7_000] = 9.0, 8.0
    y = md.label(md.tensor([31_000, 49_999]), "time", values=VOCABULARY)
    run = md.record(F.cross_entropy, scores.requires_grad_(), y)
    html = Panel(run).body(run.steps[0])
    page = Page(html)
    assert {"w31000", "w7000", "w49999"} <= set(page.words) and len(html) < 30_000
    assert (page.cells["0:1,7000"], page.cells["0:1,49999"]) == ("8", "0")


def test_a_click_on_an_excerpt_of_a_table_names_the_real_row():
    table = md.label(md.randn(50_000, 12), "word", None, word=VOCABULARY)
    run = md.record(lambda ids, table: F.embedding(ids, table), md.tensor([40_000, 17]), table)
    html = Panel(run).body(run.steps[0])
    assert {"1:40000", "1:17"} <= {token.partition(",")[0] for token in links(html)}
