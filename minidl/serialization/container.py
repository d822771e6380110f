"""The bytes of a file. It is safetensors: 8 bytes of length, a JSON header, and then raw arrays.

minidl adds three entries to the header's metadata: the format's version, the description of what
was saved, and a checksum. A file without them is a plain dict of tensors from another program.
"""

import json
import zlib
from typing import IO, Any, NamedTuple

import numpy as np

from minidl.core.errors import MinidlError
from minidl.engine import Array

FORMAT_VERSION = 1
VERSION, CONTENT, CHECKSUM = "minidl.version", "minidl.content", "minidl.crc32"
MOST_HEADER_BYTES = 100_000_000  # safetensors' own limit

# safetensors' name for each dtype that NumPy has too. Its files are little-endian.
DTYPES = {f"{kind}{8 * n}": np.dtype(f"<{kind.lower()}{n}") for kind in "IU" for n in (1, 2, 4, 8)}
DTYPES |= {f"F{8 * n}": np.dtype(f"<f{n}") for n in (2, 4, 8)}
DTYPES |= {"BOOL": np.dtype("bool"), "C64": np.dtype("<c8")}

_FROM_PYTORCH = (
    "Loading a pickle can run code, so minidl never does. Convert it where PyTorch is installed: "
    'safetensors.torch.save_file(torch.load(path), "weights.safetensors").'
)
_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = {  # by their first bytes
    _ZIP: f"is a zip archive, such as the pickle that torch.save writes. {_FROM_PYTORCH}",
    b"\x80": f"is a pickle, as from torch.save or pickle.dump. {_FROM_PYTORCH}",
    b"version https://git-lfs": "is only a Git LFS pointer. Fetch the real file: git lfs pull.",
    b"\x93NUMPY": "is a NumPy array. Read it with np.load, and pass that to md.tensor.",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"<": "is a web page, which is what a failed download often leaves.",
}


class FileError(MinidlError, ValueError, RuntimeError):
    """A file that cannot be loaded."""


class Contents(NamedTuple):
    arrays: dict[str, Array]
    text: str | None  # the description, if minidl wrote the file
    is_intact: bool


def to_bytes(arrays: dict[str, Array], text: str) -> bytes:
    """The arrays must be contiguous: safetensors reads their memory without looking at strides."""
    metadata = {VERSION: str(FORMAT_VERSION), CONTENT: text, CHECKSUM: _checksum(arrays, text)}
    if len(json.dumps(text)) > MOST_HEADER_BYTES:
        raise FileError(
            f"Apart from its tensors this takes over {MOST_HEADER_BYTES:,} bytes, which is more "
            "than a file's header holds. Keep long lists of numbers as tensors."
        )
    import safetensors.numpy  # here, so that `import minidl` does not wait for it

    return safetensors.numpy.save(arrays, metadata)


def _checksum(arrays: dict[str, Array], text: str) -> str:
    total = zlib.crc32(text.encode())
    for key, array in sorted(arrays.items()):
        total = zlib.crc32(json.dumps([key, array.dtype.name, array.shape]).encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def read(file: IO[bytes], name: str) -> Contents:
    """The header is judged before the rest is read, so a wrong file is refused at once."""
    start = file.read(512)
    length = _header_length(start, name)
    start += file.read(max(0, 8 + length - len(start)))
    if len(start) < 8 + length:
        raise FileError(f"{name} is truncated: it ends inside its header, at byte {len(start):,}.")
    try:
        header = json.loads(start[8 : 8 + length])
        metadata = dict(header.pop("__metadata__", None) or {})
        size = 8 + length + max((entry["data_offsets"][1] for entry in header.values()), default=0)
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise FileError(f"{name} is damaged: its header cannot be read ({error}).") from None
    if metadata.keys() & {VERSION, CONTENT, CHECKSUM}:
        _check_version(metadata, name)
    data = start + file.read()
    if len(data) < size:
        raise FileError(
            f"{name} is truncated: it has {len(data):,} of its {size:,} bytes. "
            "Was a copy or a download cut short?"
        )
    import safetensors

    try:
        entries = safetensors.deserialize(data)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise FileError(f"{name} is damaged: its header and data disagree ({error}).") from None
    arrays, text = {key: _array(key, entry, name) for key, entry in entries}, metadata.get(CONTENT)
    return Contents(arrays, text, text is None or metadata[CHECKSUM] == _checksum(arrays, text))


def _header_length(start: bytes, name: str) -> int:
    length, opens = int.from_bytes(start[:8], "little"), start[8:9] == b"{"
    if opens and length <= MOST_HEADER_BYTES:  # first, since a length can look like any signature
        return length
    if not start:
        raise FileError(f"{name} is empty.")
    if len(start) <= 8 and length <= MOST_HEADER_BYTES:
        raise FileError(f"{name} is truncated: it has only {len(start)} bytes.")
    if opens:
        raise FileError(
            f"{name} is damaged, or not a safetensors file: it claims a header of {length:,} "
            f"bytes, and the limit is {MOST_HEADER_BYTES:,}."
        )
    if start.startswith(_ZIP) and _first_member(start).endswith(b".npy"):
        raise FileError(
            f"{name} is a NumPy .npz archive. Read it with np.load, and pass each array to "
            "md.tensor."
        )
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise FileError(f"{name} {what}")
    raise FileError(f"{name} is not a safetensors file, or is damaged. It starts {start[:16]!r}.")


def _first_member(start: bytes) -> bytes:
    """The name of a zip archive's first file. Its length is at byte 26, and it starts at 30."""
    return start[30 : 30 + int.from_bytes(start[26:28], "little")]


def _check_version(metadata: dict[str, Any], name: str) -> None:
    version = str(metadata.get(VERSION))
    if version.isdecimal() and float(version) > FORMAT_VERSION:
        raise FileError(
            f"{name} was saved by a newer minidl, in format version {version:.20}. This one reads "
            f"up to version {FORMAT_VERSION}, so upgrade it."
        )
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise FileError(f"{name} is damaged: {version!r:.40} is not a format version.")
    for key in (CONTENT, CHECKSUM):
        if key not in metadata:
            raise FileError(f"{name} is damaged: its header has lost the entry {key!r}.")


def _array(key: str, entry: dict[str, Any], name: str) -> Array:
    kind, shape, data = entry["dtype"], entry["shape"], entry["data"]
    if kind == "BF16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if kind not in DTYPES:
        raise FileError(
            f"{name} holds {key!r} as {kind}, which NumPy has no type for. "
            "Convert it with .float() before saving it."
        )
    return np.frombuffer(data, DTYPES[kind]).reshape(shape)
