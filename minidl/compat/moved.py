"""Import paths that earlier releases taught. Learners' copies of the lessons still use them."""

import sys
from types import ModuleType

from minidl.core import backward
from minidl.core.features import random, runtime_attributes, views
from minidl.ops.layers import attention, layer_norm
from minidl.ops.reduce import extremes

MOVED: dict[str, object] = {
    "minidl.core.autodiff": backward,
    "minidl.ops.fit": backward,
    "minidl.ops.attention": attention,
    "minidl.ops.layer_norm": layer_norm,
    # A pickled tensor or model names these.
    "minidl.core.late": runtime_attributes,
    "minidl.core.random": random,
    "minidl.core.tensor.Version": views.Version,
    "minidl.ops.extremes": extremes,
}


def serve_as(path: str, thing: object) -> None:
    """Make something importable under a path that is not its own."""
    parent, _, name = path.rpartition(".")
    setattr(sys.modules[parent], name, thing)
    if isinstance(thing, ModuleType):
        sys.modules[path] = thing


def serve_old_paths() -> None:
    for path, thing in MOVED.items():
        serve_as(path, thing)
