"""minidl: a deep-learning framework that you can read, and step through in a notebook."""

import importlib
from typing import Any

from minidl import nn
from minidl.core import rules
from minidl.core.dtypes import bool_ as bool
from minidl.core.dtypes import complex64, complex128, float32, float64, int32, int64, uint8
from minidl.core.errors import (
    ArgumentError,
    DTypeError,
    GradientError,
    MinidlError,
    MistakeWarning,
    NoValueError,
    ShapeError,
)
from minidl.core.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from minidl.core.op import Family, Op, op
from minidl.core.random import Generator, manual_seed
from minidl.core.registry import registry
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.graph import Graph, Input, trace

# While the package is being assembled: any name in the __all__ of a file in ops/ is md.<name>.


def _load() -> None:
    import pkgutil
    import sys
    import traceback

    import minidl.ops

    for info in pkgutil.iter_modules(minidl.ops.__path__):
        try:
            module = importlib.import_module(f"minidl.ops.{info.name}")
        except Exception:
            print(
                f"[assembly] ops/{info.name}.py does not import:",
                traceback.format_exc(limit=-1),
                file=sys.stderr,
            )
            continue
        globals().update({name: getattr(module, name) for name in getattr(module, "__all__", ())})


_load()
_LAZY = {
    "serialization": "save load",
    "compiler": "compile fuse",
    "diagnose": "gradcheck check_op explain detect_anomaly profile why",
    "viz": "draw step",
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names.split():
            return getattr(importlib.import_module(f"minidl.{module}"), name)
    if name in "optim utils autograd func datasets viz course cuda compiler diagnose".split():
        return importlib.import_module(f"minidl.{name}")
    raise AttributeError(f"module 'minidl' has no attribute {name!r}")
