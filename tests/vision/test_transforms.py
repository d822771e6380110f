import io

import minidl.vision.transforms.v2 as T
import numpy as np
import pytest
from PIL import Image

import minidl as md
from minidl.vision.utils import make_grid, save_image

PIXELS = np.random.default_rng(0).integers(0, 256, (7, 10, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)


def padded(rows, columns, mode="constant", **fill):
    return np.pad(PIXELS, (rows, columns, (0, 0)), mode, **fill)


def test_the_conversions_go_round():
    x = T.ToTensor()(PHOTO)
    assert (x.dtype, x.shape) == (md.float32, (3, 7, 10))
    assert np.array_equal(x.permute(1, 2, 0), PIXELS / np.float32(255))
    assert md.equal(x, T.ToTensor()(PIXELS))
    assert md.allclose(x, T.Compose([T.ToImage(), T.ToDtype(md.float32, scale=True)])(PHOTO))
    assert md.equal(T.ToDtype(md.uint8, scale=True)(x), T.ToImage()(PHOTO))
    assert T.ToDtype(md.float32)(T.ToImage()(PHOTO)).max() == PIXELS.max()
    for form in (x, T.ToImage()(PHOTO), PIXELS):
        assert np.array_equal(T.ToPILImage()(form), PIXELS)
    assert T.ToTensor()(Image.new("1", (2, 1), 1)).tolist() == [[[1, 1]]]
    assert np.asarray(T.ToPILImage()(md.tensor([[-0.5, 1.5]]))).tolist() == [[0, 255]]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.CenterCrop(4), PIXELS[2:6, 3:7]),
        (T.CenterCrop((2, 13)), padded((0, 0), (1, 2))[2:4]),
        (T.RandomHorizontalFlip(1), PIXELS[:, ::-1]),
        (T.RandomHorizontalFlip(0), PIXELS),
        (T.Pad(2, fill=9), padded((2, 2), (2, 2), constant_values=9)),
        (T.Pad((1, 2), padding_mode="edge"), padded((2, 2), (1, 1), "edge")),
        (T.Pad((1, 2, 3, 4), padding_mode="reflect"), padded((2, 4), (1, 3), "reflect")),
        (T.Pad((-1, 2), padding_mode="symmetric"), padded((2, 2), (0, 0), "symmetric")[:, 1:-1]),
        (T.Pad((0, 1, 0, 0), (1, 2, 3)), np.vstack([[[(1, 2, 3)] * 10], PIXELS])),
        (T.RandomCrop((9, 12), padding=1), padded((1, 1), (1, 1))),
        (T.RandomResizedCrop(7, scale=(2, 3), ratio=(1, 1)), PIXELS[:, 1:8]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_geometry_is_the_same_for_an_image_a_tensor_and_a_batch(transform, expected):
    x = T.ToImage()(PHOTO)
    assert np.array_equal(transform(PHOTO), expected)
    assert np.array_equal(transform(x).permute(1, 2, 0), expected)
    assert np.array_equal(transform(md.stack([x, x]))[1].permute(1, 2, 0), expected)


def test_padding_keeps_a_palette():
    image = PHOTO.quantize(16)
    expected = np.pad(image.convert("RGB"), ((1, 1), (1, 1), (0, 0)), "edge")
    assert np.array_equal(T.Pad(1, padding_mode="edge")(image).convert("RGB"), expected)


@pytest.mark.parametrize("size", [(3, 4), (16, 7)])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [True, False])
def test_resizing_is_pytorchs_in_value_and_gradient(torch, size, mode, antialias):
    ours = T.ToTensor()(PHOTO)[None].clone().requires_grad_()
    theirs = torch.tensor(ours.numpy(), requires_grad=True)
    a = T.Resize(size, T.InterpolationMode(mode), antialias=antialias)(ours)
    smooth = antialias and "nearest" not in mode
    b = torch.nn.functional.interpolate(theirs, size, mode=mode, antialias=smooth)
    (a**2).sum().backward()
    (b**2).sum().backward()
    np.testing.assert_allclose(a.detach(), b.detach(), atol=1e-5)
    np.testing.assert_allclose(ours.grad, theirs.grad, atol=1e-4)


def test_one_size_is_for_the_shorter_side():
    assert T.Resize(14)(PHOTO).size == (20, 14)
    assert T.Resize(3)(md.ones(1, 10, 7)).shape == (1, 4, 3)
    assert T.Resize(14, max_size=15)(PHOTO).size == (15, 10)
    expected = np.asarray(PHOTO.resize((5, 4), Image.BILINEAR), int)
    assert np.array_equal(T.Resize((4, 5))(PHOTO), expected)
    from_bytes = T.Resize((4, 5))(T.ToImage()(PHOTO))
    assert from_bytes.dtype == md.uint8
    assert np.abs(from_bytes.permute(1, 2, 0).numpy() - expected).max() <= 1


def test_colours():
    x = T.ToTensor()(PHOTO)
    mean, std = [0.1, 0.2, 0.3], [0.5, 1, 2]
    expected = (PIXELS / 255 - mean) / std
    np.testing.assert_allclose(T.Normalize(mean, std)(x).permute(1, 2, 0), expected, atol=1e-6)
    gray = T.ToTensor()(T.Grayscale(3)(PHOTO))
    assert gray.shape == (3, 7, 10)
    assert md.allclose(T.Grayscale(3)(x), gray, atol=1 / 255)
    assert T.Normalize(mean, std, inplace=True)(x) is x
    np.testing.assert_allclose(x.permute(1, 2, 0), expected, atol=1e-6)


def test_random_transforms_follow_the_seed_and_reach_every_outcome():
    x = md.arange(12).reshape(1, 3, 4)
    augment = T.Compose([T.RandomCrop(2), T.RandomHorizontalFlip(), T.Lambda(md.flatten)])

    def draws():
        md.manual_seed(3)
        return [tuple(augment(x).tolist()) for _ in range(120)]

    assert draws() == draws()
    assert len(set(draws())) == 2 * 3 * 2
    assert T.RandomCrop((9, 4), pad_if_needed=True)(PHOTO).size == (4, 9)


def test_a_random_resized_crop_keeps_to_its_scale_and_ratio():
    places = md.stack(md.meshgrid(md.arange(100.0), md.arange(100.0), indexing="ij"))
    crop = T.RandomResizedCrop(100, (0.2, 0.5), (1, 2), "nearest")
    heights, widths = np.transpose([np.ptp(crop(places), (1, 2)) + 1 for _ in range(60)])
    areas, ratios = heights * widths / 100**2, widths / heights
    assert 0.19 < areas.min() < 0.25 < 0.45 < areas.max() < 0.51
    assert 0.97 < ratios.min() < 1.1 < 1.8 < ratios.max() < 2.06


def test_transforms_are_layers_that_trace_compile_and_step():
    layers = [T.Pad(1, padding_mode="reflect"), T.Resize(6), T.CenterCrop(5), T.Grayscale()]
    model = md.nn.Sequential(*layers, T.Normalize([0.5], [0.2]))
    x = md.rand(2, 3, 7, 10, requires_grad=True)
    assert md.allclose(md.compile(model)(x), model(x), atol=1e-5)
    graph = md.trace(model, md.Input((None, 3, 7, 10)))
    assert md.allclose(graph(x), model(x), atol=1e-5)
    assert md.gradcheck(model, x.detach().double()[:1].requires_grad_())
    assert len(md.step(model(x).sum()).steps) > 10
    with pytest.raises(md.NoValueError, match="one draw"):
        md.trace(T.RandomHorizontalFlip(), x)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: T.Normalize([0.5], [0.5])(PHOTO), "Put ToTensor"),
        (lambda: T.Normalize([0.5], [0.5])(T.ToImage()(PHOTO)), "ToDtype"),
        (lambda: T.Normalize([0.5] * 3, [0.5] * 3)(md.ones(1, 2, 2)), "3 means"),
        (lambda: T.Normalize([0.5], [0])(md.ones(1, 2, 2)), "cannot have a 0"),
        (lambda: T.ToTensor()(md.ones(1, 2, 2)), "a tensor already"),
        (lambda: T.Compose([T.ToTensor]), r"ToTensor\(\)"),
        (lambda: T.Compose(T.ToTensor()), "takes a list"),
        (lambda: T.Resize(32, 32), r"Resize\(\(32, 32\)\)"),
        (lambda: T.Resize(0.5)(PHOTO), "number of pixels"),
        (lambda: T.Resize(4)(PIXELS), "Put ToTensor"),
        (lambda: T.RandomCrop(8)(PHOTO), "pad_if_needed"),
        (lambda: T.Pad((1, 2, 3))(PHOTO), "1, 2 or 4"),
        (lambda: T.ToPILImage()(md.ones(8, 3, 2, 2)), "make_grid"),
    ],
)
def test_mistakes_name_their_cure(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()


def test_a_missing_transform_says_so():
    with pytest.raises(AttributeError, match="AutoAugment.*md.record"):
        T.AutoAugment()


def test_a_grid():
    batch = md.tensor([1.0, 2, 3]).reshape(3, 1, 1, 1).repeat(1, 1, 1, 2)
    grid = make_grid(batch, nrow=2, padding=1, pad_value=9)
    border = [9] * 7
    expected = [border, [9, 1, 1, 9, 2, 2, 9], border, [9, 3, 3, 9, 9, 9, 9], border]
    assert grid.tolist() == [expected] * 3
    assert make_grid(list(batch), padding=0, normalize=True)[0, 0, ::2].tolist() == [0, 0.5, 1]
    ranged = make_grid(batch, padding=0, normalize=True, value_range=(0, 2))
    assert ranged[0, 0, ::2].tolist() == [0.5, 1, 1]
    each = make_grid(md.tensor([[[[1.0, 2]]], [[[5, 9]]]]), 2, 0, True, scale_each=True)
    assert each[0].tolist() == [[0, 1, 0, 1]]


def test_a_saved_image_reads_back(tmp_path):
    save_image(T.ToTensor()(PHOTO).requires_grad_(), tmp_path / "a.png")
    assert np.array_equal(Image.open(tmp_path / "a.png"), PIXELS)
    with pytest.raises(OSError, match="RGBA"):
        save_image(md.ones(4, 2, 2), tmp_path / "a.png", "JPEG")
    assert np.array_equal(Image.open(tmp_path / "a.png"), PIXELS)
    save_image([T.ToImage()(PHOTO)] * 2, file := io.BytesIO(), "PNG", padding=0)
    assert np.array_equal(Image.open(file), np.hstack([PIXELS] * 2))
