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
    from minidl.viz.training.distributions import histograms
    from minidl.viz.training.layers import gradient_flow, update_ratios
    from minidl.viz.training.live import monitor
    from minidl.viz.training.widget import playground

__all__ = [
    "accumulation",
    "draw",
    "gradient_flow",
    "histograms",
    "monitor",
    "playground",
    "shapes",
    "show",
    "step",
    "update_ratios",
]

_HOMES = {
    "draw": "drawing",
    "step": "stepper",
    "accumulation": "blocks",
    "shapes": "shape_view",
    "show": "tensor_view",
    "monitor": "training.live",
    "gradient_flow": "training.layers",
    "update_ratios": "training.layers",
    "histograms": "training.distributions",
    "playground": "training.widget",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'minidl.viz' has no attribute {name!r}")
    return getattr(importlib.import_module(f"minidl.viz.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
