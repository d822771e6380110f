"""Fetching a file. Nothing is written until all of it has come, with the right checksum."""

import hashlib
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from minidl.serialization.writing import write_whole
from minidl.vision.datasets.base import DatasetError

_PATIENCE = 30  # seconds of silence from a server
_CHUNK = 1 << 16


def fetch(urls: Sequence[str], path: Path, md5: str) -> None:
    """Make `path` the file with this checksum, from the first address that has it."""
    if path.is_file() and _checksum(path.read_bytes()) == md5:
        return
    path.parent.mkdir(parents=True, exist_ok=True)  # first, so that a bad folder wastes no download
    failures = []
    for url in urls:
        try:
            content = _receive(url, path.name)
        except (OSError, HTTPException) as error:
            failures.append(f"{url}: {error}")
            continue
        if _checksum(content) == md5:
            return write_whole(path, content)
        failures.append(f"{url}: the checksum is wrong, as it is for a network's login page")
    raise DatasetError(
        "\n  ".join([f"{path.name} could not be downloaded.", *failures])
        + "\nIf you are offline, use md.datasets.fashion() or md.datasets.digits(), which come "
        f"with minidl, or copy the file into {path.parent} and run this again."
    )


def _receive(url: str, name: str) -> bytes:
    chunks = []
    with (
        urllib.request.urlopen(url, timeout=_PATIENCE) as response,
        tqdm(desc=name, total=getattr(response, "length", None), unit="B", unit_scale=True) as bar,
    ):
        while chunk := response.read(_CHUNK):
            chunks.append(chunk)
            bar.update(len(chunk))
        if bar.total and sum(map(len, chunks)) < bar.total:
            raise ConnectionError("the connection broke off")
    return b"".join(chunks)


def _checksum(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
