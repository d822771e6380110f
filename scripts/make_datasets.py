"""Remake the files in minidl/datasets/files from their public sources.

apt-get install dataset-fashion-mnist wamerican miscfiles
pip install scikit-learn
python scripts/make_datasets.py
"""

import codecs
import gzip
import importlib.resources
import re
import shutil
from pathlib import Path

import numpy as np

FILES = Path(__file__).parent.parent / "minidl/datasets/files"
FASHION = Path("/usr/share/datasets/fashion-mnist")
# Parts of words that are left out of a list for classrooms, in ROT13 to spare the reader.
UNFIT = codecs.decode(
    "shpx fuvg phag pbpx qvpx cvff gvg nff nefr ovgpu onfgneq juber fyhg snt qlxr avtt arte pbba "
    "fcvp puvax xvxr jbc qntb tbbx ubaxl fdhnj tlc ergneq pevccy zvqtrg frk cbea encr encv cravf "
    "intva nany nahf pyvg betl betv betnf rebg rwnp frzra fcrez grfgv fpebg qvyqb obbo avccy ahq "
    "oernfg sryyng phaav fbqbz vaprfg zbyrfg crqbcu cebfgvg cvzc ubbxre uneybg oebgury znfgheo "
    "jnax gjng cevpx chff ohttre penc gheq sneg qnza ubzb dhrre yrfo chor chov ihyi cunyy pbvg "
    "pbchy sbeavp pbaqbz ubeal xvaxl qbhpu fhvpvq ylapu fynir ovzob uhffl erpgh erpgn obare phz "
    "oybjwbo wvm qnexvr qnexl zhyngg jrgonpx erqfxva genaa fcnfg zbeba vqvbg vzorpvy",
    "rot13",
).split()


def digits():
    shutil.copyfile(
        importlib.resources.files("sklearn.datasets") / "data/digits.csv.gz",
        FILES / "digits.csv.gz",
    )


def fashion():
    """The first images of each class, in their original order: 400 to train on and 100 to test."""
    arrays = {}
    for part, prefix, count in (("train", "train", 400), ("test", "t10k", 100)):
        images, labels = (
            np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header)
            for name, header in (
                (f"{prefix}-images-idx3-ubyte.gz", 16),
                (f"{prefix}-labels-idx1-ubyte.gz", 8),
            )
        )
        rows = np.sort(np.concatenate([np.flatnonzero(labels == k)[:count] for k in range(10)]))
        arrays |= {
            f"{part}_images": images.reshape(-1, 28, 28)[rows],
            f"{part}_labels": labels[rows],
        }
    np.savez_compressed(FILES / "fashion.npz", **arrays)
    shutil.copyfile("/usr/share/doc/dataset-fashion-mnist/copyright", FILES / "fashion.LICENSE")


def words():
    listed = Path("/usr/share/dict/american-english").read_text(encoding="utf-8").split()
    plain = [word for word in listed if re.fullmatch("[a-z]{3,10}", word)]
    fit = [word for word in plain if not any(part in word for part in UNFIT)]
    chosen = sorted(np.random.default_rng(0).choice(fit, 12_000, replace=False))
    (FILES / "words.txt").write_text("\n".join(chosen) + "\n", encoding="utf-8")
    shutil.copyfile("/usr/share/doc/wamerican/copyright", FILES / "words.LICENSE")


def constitution():
    """The text with each paragraph on one line, so that a model need not learn the margins."""
    text = gzip.decompress(Path("/usr/share/state/us-constitution.gz").read_bytes()).decode()
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text))
    body = "\n".join(filter(None, paragraphs)) + "\n"
    (FILES / "constitution.txt").write_text(body, encoding="utf-8")


if __name__ == "__main__":
    for make in (digits, fashion, words, constitution):
        make()
