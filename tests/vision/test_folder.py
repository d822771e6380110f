import os

import numpy as np
import pytest
from PIL import ExifTags, Image

import minidl as md
from minidl.vision.datasets import DatasetError, ImageFolder

GRAY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
PHOTO = Image.fromarray(GRAY)


def put(path, content=PHOTO, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content.save(path, **options)


def listed(data):
    return [(os.path.relpath(path, data.root), label) for path, label in data.samples]


def test_photos_are_found_in_order_and_strays_are_not(tmp_path):
    photos = ["cat/B.JPG", "cat/a.png", "cat/2020/é x.Jpeg", "dog/1.webp"]
    for name in [*photos, "loose.png", ".ipynb_checkpoints/a.png", "cat/.thumbnails/a.png"]:
        put(tmp_path / name)
    for name in ["cat/._B.JPG", "cat/.DS_Store", "dog/Thumbs.db", "dog/a.txt", "__MACOSX/a.jpg"]:
        put(tmp_path / name, b"not a photo")
    (tmp_path / "dog" / "folder.jpg").mkdir()
    (tmp_path / "dog" / "again").symlink_to(tmp_path / "dog")
    data = ImageFolder(tmp_path)
    assert data.class_to_idx == {"cat": 0, "dog": 1}
    assert listed(data) == list(zip(photos, [0, 0, 0, 1], strict=True))
    assert [(image.mode, label) for image, label in data] == [("RGB", n) for n in data.targets]
    only_png = ImageFolder(tmp_path, is_valid_file=lambda p: p[-3:] == "png", allow_empty=True)
    assert listed(only_png) == [("cat/a.png", 0)]


def test_folders_that_link_to_each_other_repeat_no_photo(tmp_path):
    for name, other in ("ab", "ba"):
        put(tmp_path / "store" / name / f"{name}.png", b"")
        (tmp_path / "store" / name / "more").symlink_to(tmp_path / "store" / other)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cat").symlink_to(tmp_path / "store" / "a")
    assert listed(ImageFolder(tmp_path / "photos")) == [("cat/a.png", 0), ("cat/more/b.png", 0)]


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return PHOTO.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


SIXTEEN_BITS = Image.fromarray(GRAY.astype(np.uint16) * 257)
FORMS = {
    "gray.png": (PHOTO, {}),
    "gray_alpha.png": (PHOTO.convert("LA"), {}),
    "alpha.png": (PHOTO.convert("RGBA"), {}),
    "palette.png": (PHOTO.convert("P"), {"transparency": bytes(range(256))}),
    "palette.gif": (PHOTO, {}),
    "print.tif": (PHOTO.convert("CMYK"), {}),
    "deep.png": (SIXTEEN_BITS, {}),
    "deep.tif": (SIXTEEN_BITS, {}),
    "deep.pgm": (SIXTEEN_BITS, {}),
    "sideways.png": turned(),
    "sideways.tif": turned(),
    "really_a_png.jpg": (PHOTO, {"format": "PNG"}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMS)
def test_one_picture_reads_the_same_however_it_was_saved(tmp_path, name):
    image, options = FORMS[name]
    put(tmp_path / "cat" / name, image, **options)
    assert np.array_equal(ImageFolder(tmp_path)[0][0], np.dstack([GRAY] * 3))


@pytest.mark.parametrize("share", [0, 0.05, 0.7])
def test_a_broken_photo_is_named(tmp_path, share):
    path = tmp_path / "cat" / "broken.jpg"
    put(path, Image.effect_noise((64, 64), 50))
    put(path, path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DatasetError, match="broken.jpg cannot be read"):
        ImageFolder(tmp_path)[0]


def test_pixels_of_unknown_range_are_refused(tmp_path):
    put(tmp_path / "scan" / "a.tif", PHOTO.convert("F"))
    with pytest.raises(DatasetError, match="a.tif.*loader="):
        ImageFolder(tmp_path)[0]
    assert ImageFolder(tmp_path, loader=os.path.basename)[0] == ("a.tif", 0)


def test_photos_that_are_left_out_are_mentioned(tmp_path):
    put(tmp_path / "cat" / "a.png")
    put(tmp_path / "cat" / "IMG_1.HEIC", b"")
    with pytest.warns(md.MistakeWarning, match="IMG_1.HEIC"):
        assert len(ImageFolder(tmp_path)) == 1


def test_a_wrong_layout_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder .*photos"):
        ImageFolder(tmp_path / "photos")
    put(tmp_path / "a.png")
    with pytest.raises(FileNotFoundError, match="one for each class"):
        ImageFolder(tmp_path)
    (tmp_path / "notes").mkdir()
    with pytest.raises(FileNotFoundError, match="notes counts as a class"):
        ImageFolder(tmp_path)
