"""The views: pictures of graphs and tensors, the stepper, and plots of training.

Each is imported when it is first asked for, so that a drawing does not wait for matplotlib.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minidl.viz.blocks import accumulation as accumulation
    from minidl.viz.drawing import draw as draw
    from minidl.viz.shape_view import shapes as shapes
    from minidl.viz.stepper import step as step
    from minidl.viz.tensor_view import show as show
    from minidl.viz.training.distributions import histograms as histograms
    from minidl.viz.training.layers import gradient_flow as gradient_flow
    from minidl.viz.training.layers import update_ratios as update_ratios
    from minidl.viz.training.monitor import monitor as monitor
    from minidl.viz.training.playground import playground as playground

_HOMES = {
    "draw": "drawing",
    "step": "stepper",
    "accumulation": "blocks",
    "shapes": "shape_view",
    "show": "tensor_view",
    "monitor": "training.monitor",
    "gradient_flow": "training.layers",
    "update_ratios": "training.layers",
    "histograms": "training.distributions",
    "playground": "training.playground",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'minidl.viz' has no attribute {name!r}")
    return getattr(importlib.import_module(f"minidl.viz.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
