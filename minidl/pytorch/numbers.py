"""PyTorch's numbers as NumPy arrays, and its random stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from minidl.core.features.nested import leaves_of
from minidl.engine import Array, DType, dt

_OURS: dict[torch.dtype, DType] = {getattr(torch, dtype.name): dtype for dtype in dt.ALL}
ROUNDING, ROUNDING_OF_HALVES = 1e-4, 3e-2  # of the largest element


def tensors_in(nest: Any) -> list[torch.Tensor]:
    return [x for x in leaves_of(nest) if isinstance(x, torch.Tensor)]


def widened(dtype: torch.dtype) -> torch.dtype:
    """The nearest dtype that minidl has too."""
    if dtype in _OURS:
        return dtype
    if dtype.is_complex or dtype.is_floating_point:
        return torch.complex64 if dtype.is_complex else torch.float32
    return torch.int64


def dtype_for(dtype: torch.dtype) -> DType:
    return _OURS[widened(dtype)]


def is_half(x: torch.Tensor) -> bool:
    return x.dtype.is_floating_point and x.dtype not in _OURS


def bytes_for(x: torch.Tensor) -> int:
    return x.numel() * widened(x.dtype).itemsize


def numbers_of(x: torch.Tensor) -> Array:
    """Always a copy: `.numpy()` of the learner's own tensor would stop it from being resized."""
    x = x.detach() if x.layout == torch.strided else x.detach().to_dense()
    return x.to("cpu", widened(x.dtype), copy=True).resolve_conj().resolve_neg().numpy()


class RandomState:
    """Where PyTorch's random streams stand now: the CPU's, and that of these tensors' device."""

    def __init__(self, tensors: Sequence[torch.Tensor] = ()) -> None:
        self._tensors = [x.new_empty(0) for x in tensors[:1] if not (x.is_cpu or x.is_meta)]
        self._states = self._now()

    def has_moved(self) -> bool:
        return not all(map(torch.equal, self._states, self._now()))

    def restore(self) -> None:
        torch.set_rng_state(self._states[0])
        for x, saved in zip(self._tensors, self._states[1:], strict=True):
            torch.get_device_module(x.device).set_rng_state(saved, x.device)

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Draw the same numbers again, and leave the streams as if nobody had."""
        later = RandomState(self._tensors)
        try:
            self.restore()
            yield
        finally:
            later.restore()

    def _now(self) -> list[torch.Tensor]:
        others = (torch.get_device_module(x.device).get_rng_state(x.device) for x in self._tensors)
        return [torch.get_rng_state(), *others]
