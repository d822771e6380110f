"""The look-out for a forgotten `zero_grad`, with an optimizer or a hand-written update."""

import weakref

from minidl.core.features.messages import name_of
from minidl.core.features.warnings import warn
from minidl.core.state import tick
from minidl.core.tensor import Tensor


def watch_for_stale_gradient(tensor: Tensor, old: Tensor) -> None:
    """Adding to a gradient that an update has already used is a mistake if the sum is used too.

    It may never be: a GAN's second loss adds to the first network's gradients, to no effect.
    """
    version = tensor._shared_version()
    touched = max(old._filled, old._version.edited if old._version else 0)
    if version.on_edit is not None and not old._array.any():
        version.on_edit = None
    if not (old._filled and version.edited > touched and old._array.any()):
        return
    owner, now = weakref.ref(tensor), tick()

    def warn_if_still_there() -> None:
        x = owner()
        # An edit that has not looked at the gradient, such as a clamp, is no update.
        if x is not None and x._grad_read > now and x._grad is not None and x._grad._array.any():
            warn(
                f"This update of {name_of(x) or 'the weights'} uses a gradient that still holds "
                "the last step's: backward() adds to .grad, and nothing has cleared it. Before "
                "each backward(), call optimizer.zero_grad(), or set .grad = None."
            )

    version.on_edit = warn_if_still_there
