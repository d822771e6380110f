"""`md.record(fn, x)` changes nothing, so what a function does to PyTorch's tensors is put back.

graph/recording/restoring.py does the same for minidl's tensors, and for the Python around them.
"""

from collections.abc import Callable, Iterable
from functools import partial

import torch

from minidl.graph.identity import ByIdentity
from minidl.pytorch.numbers import RandomState


class Undoing:
    def __init__(self, log: list[Callable[[], object]]) -> None:
        self._log = log
        self._saved, self._saved_grads = ByIdentity[bool](), ByIdentity[bool]()
        log.append(RandomState().restore)

    def before_edit(self, tensors: Iterable[torch.Tensor]) -> None:
        for x in tensors:
            if x.is_leaf and not self._saved.get(x):
                self._saved[x] = True
                self._log.append(partial(_put_back, x, x.data, x.detach().clone()))

    def before_grads_change(self, weights: Iterable[torch.Tensor]) -> None:
        for x in weights:
            if x.is_leaf and not self._saved_grads.get(x):
                self._saved_grads[x] = True
                self._log.append(partial(setattr, x, "grad", x.grad))
                self.before_edit([] if x.grad is None else [x.grad])


def _put_back(x: torch.Tensor, memory: torch.Tensor, values: torch.Tensor) -> None:
    with torch._C.DisableTorchFunction(), torch.inference_mode(x.is_inference()):
        x.data = memory.copy_(values)
