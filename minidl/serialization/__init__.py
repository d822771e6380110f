"""Saving and loading. A file holds numbers and a description in JSON, and never any code.

files       `save` and `load`
container   the bytes: safetensors, the format version, and what is wrong with a bad file
tensors     tensors as the plain arrays that safetensors takes
values      dicts, lists and the like as JSON
graphs      a Graph as JSON
writing     a file is written completely or not at all
"""

from minidl.serialization.container import FileError
from minidl.serialization.files import load, save

__all__ = ["FileError", "load", "save"]
