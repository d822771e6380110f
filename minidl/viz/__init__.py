"""The views: pictures of graphs and tensors, the stepper, and plots of training.

Each is imported when it is first asked for, so that a drawing does not wait for matplotlib.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minidl.viz.blocks import accumulation
    from minidl.viz.drawing import draw
    from minidl.viz.shape_view import shapes
    from minidl.viz.stepper import step
    from minidl.viz.tensor_view import show

__all__ = ["accumulation", "draw", "shapes", "show", "step"]

_HOMES = {
    "draw": "drawing",
    "step": "stepper",
    "accumulation": "blocks",
    "shapes": "shape_view",
    "show": "tensor_view",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'minidl.viz' has no attribute {name!r}")
    return getattr(importlib.import_module(f"minidl.viz.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
