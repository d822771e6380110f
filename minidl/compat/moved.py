"""Paths of earlier releases. Learners' copies of the lessons import them, and pickles name them."""

import sys
from pkgutil import resolve_name
from types import ModuleType

# Each old path, and where it leads now. All are inside `minidl.`.
MOVED = {
    "core.autodiff": "core.backward",
    "ops.fit": "core.backward",
    "ops.attention": "ops.layers.attention",
    "ops.layer_norm": "ops.layers.layer_norm",
    # A pickled tensor or model names these.
    "core.late": "core.features.runtime_attributes",
    "core.random": "core.features.random",
    "core.tensor.Version": "core.features.views:Version",
    "ops.extremes": "ops.reduce.extremes",
    "ops.reduce.mean": "ops:mean",
    "ops.reduce.sum": "ops:sum",
}
# A pickled model that holds a function, such as F.softmax, names the file of ops/ that it was in.
FUNCTIONS_NOW_IN = {
    "nn.functional": "batch_norm binary_loss conv cross_entropy divergence labels pool "
    "regression_loss softmax",
    "ops": "complex_parts composed cumulative identity products ragged sort statistics",
    "ops.reduce.counting": "counting",
    "compat.tensors": "habits",
}


def serve_as(path: str, thing: object) -> None:
    """Make something importable under a path that is not its own."""
    parent, _, name = path.rpartition(".")
    setattr(sys.modules[parent], name, thing)
    if isinstance(thing, ModuleType):
        sys.modules[path] = thing


def serve_old_paths() -> None:
    for old, new in MOVED.items():
        serve_as(f"minidl.{old}", resolve_name(f"minidl.{new}"))
    for new, files in FUNCTIONS_NOW_IN.items():
        for file in files.split():  # not by serve_as: the file `sort` would hide the function
            sys.modules[f"minidl.ops.{file}"] = sys.modules[f"minidl.{new}"]
