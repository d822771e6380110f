"""Writing a file completely or not at all, so that a save that fails leaves the old file whole."""

import errno
import os
import secrets
import shutil
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Write beside the file and then rename, which the system does in one step. Text is UTF-8."""
    refuse_folder(path)
    data = content.encode() if isinstance(content, str) else content
    path = Path(os.path.realpath(path))  # through a link, not over it
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "The folder does not exist", str(path.parent))
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "This is not a file that can be written", str(path))
    temporary = path.with_name(f".minidl-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_folder(path: str | os.PathLike[str]) -> None:
    """A path such as "new/" names a folder, whether or not there is one."""
    if os.path.basename(path) in ("", os.curdir, os.pardir) or os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "This is a folder. Name a file in it", str(path))
