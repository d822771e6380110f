"""PyTorch's `from_numpy` shares the array's memory, and minidl's copies it. Whoever changes the
array and prints the tensor expects to see the change, so that print gets a warning.

The tensor keeps a checksum of the array, and holds it only weakly, so that it can be freed.
"""

import weakref
import zlib

import numpy as np

from minidl.core.features.dtypes import Array
from minidl.core.features.views import version_of
from minidl.core.features.warnings import warn
from minidl.core.tensor import Tensor


def watch_source(x: Tensor, source: Array) -> Tensor:
    """Have x, a copy of `source`, warn once if it is printed after `source` has changed."""
    if source.dtype.hasobject or not source.size:
        return x
    # In from_numpy(a[0]), the view is gone at once. So hold `a`, and note where the view lay in it.
    owner, layout = source, None
    if isinstance(source.base, np.ndarray) and source.base.flags.forc:
        owner = source.base
        layout = (
            source.shape,
            source.dtype,
            source.ctypes.data - owner.ctypes.data,
            source.strides,
        )
    held, before = weakref.ref(owner), _checksum(source)

    def has_warned() -> bool:
        if (array := held()) is None:
            return False
        if layout is not None:
            shape, dtype, offset, strides = layout
            array = np.ndarray(shape, dtype, np.asarray(array).ravel("K"), offset, strides)
        if changed := _checksum(array) != before:
            warn(
                "The NumPy array that this tensor was made from has changed since, and the tensor "
                "has not: minidl copies an array, where PyTorch shares its memory. Call "
                "from_numpy again, or edit the tensor itself."
            )
        return changed

    version_of(x).on_print = has_warned
    return x


def _checksum(array: Array) -> int:
    return zlib.crc32(np.asarray(array).ravel("K").data)
