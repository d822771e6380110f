"""`save` and `load`, spelled as PyTorch's are."""

import io
import json
import os
from typing import IO, Any, TypeAlias

from minidl.core.errors import ArgumentError, MinidlError, UnknownOpError
from minidl.serialization import container
from minidl.serialization.container import FileError
from minidl.serialization.tensors import widened
from minidl.serialization.values import Reader, Writer
from minidl.serialization.writing import refuse_folder, write_whole

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

# What reading raises when a description is not as `save` writes it.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(obj: Any, f: File) -> None:
    """Save tensors, state dicts and Graphs, alone or in nested dicts and lists, as safetensors.

    `f` is a path or a binary file. A save to a path that fails leaves the old file whole.
    """
    _check_file(f, "write")
    writer = Writer()
    text = json.dumps(writer.content(obj), allow_nan=False, separators=(",", ":"))
    data = container.to_bytes(writer.tensors.arrays, text)
    if isinstance(f, str | os.PathLike):
        write_whole(f, data)
    else:
        f.write(data)


def load(f: File, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """What `save` saved, or the dict of tensors in any other safetensors file.

    Loading never runs code from the file, so `weights_only` holds whatever it is set to.
    """
    if map_location is not None and str(map_location) != "cpu":
        raise ArgumentError(
            f'minidl runs on the CPU, so map_location is "cpu", not {map_location}.'
        )
    _check_file(f, "read")
    if not isinstance(f, str | os.PathLike):
        return _load(f, str(getattr(f, "name", "The file")))
    with open(f, "rb") as file:
        return _load(file, os.fspath(f))


def _load(file: IO[bytes], name: str) -> Any:
    arrays, text, is_intact = container.read(file, name)
    if text is None:
        return {key: widened(arrays[key]) for key in sorted(arrays)}
    try:
        content = json.loads(text)
        reader = Reader(arrays, content)
        value = reader.read(content["value"])
    except UnknownOpError as error:
        raise FileError(
            f"{name} uses an op that has not been defined. {error} A file holds only an op's name, "
            "so run the code that defines it with @md.op, and load again."
        ) from None
    except (MinidlError, *_MALFORMED) as error:
        cause = f"it has no entry {error}" if isinstance(error, KeyError) else error
        if is_intact:  # then it is the ops that have changed
            raise FileError(f"{name} does not fit the ops as they are now: {cause}") from error
        raise FileError(f"{name} is damaged, or has been edited: {cause}") from error
    if not is_intact:  # last, since the errors above say more
        raise FileError(f"{name} is damaged, or has been edited: its checksum does not match.")
    return value


def _check_file(f: Any, method: str) -> None:
    if isinstance(f, str | os.PathLike):
        refuse_folder(f)
    elif isinstance(f, io.TextIOBase):
        raise ArgumentError(f'The file is open as text. Open it with mode "{method[0]}b".')
    elif not hasattr(f, method):
        usage = "md.save(obj, path)" if method == "write" else "md.load(path)"
        raise ArgumentError(f"{usage} takes a path or an open file, not a {type(f).__name__}.")
