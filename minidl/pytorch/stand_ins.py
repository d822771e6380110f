"""For each of PyTorch's layers and optimizers, one of minidl's that holds the twins.

A stand-in is never run. It has the real one's name, settings and members, and it descends from
minidl's class of that name if there is one, so the views and diagnoses take it for what it is.
"""

import functools
import inspect
from typing import Any, cast

import torch

from minidl import nn, optim
from minidl.core.features.nested import map_leaves
from minidl.engine import Tensor
from minidl.graph.identity import ByIdentity
from minidl.pytorch.numbers import bytes_for
from minidl.pytorch.twins import Twins


@functools.lru_cache(maxsize=512)
def _class_for(real: Any, root: Any) -> type[Any]:
    home = nn if root is nn.Module else optim
    of_torch = (kind for kind in real.__mro__ if kind.__module__.startswith("torch."))
    base = next((getattr(home, k.__name__) for k in of_torch if k.__name__ in home.__all__), root)
    own = {"__module__": real.__module__, "__repr__": lambda self: f"PyTorch's {real.__name__}"}
    if root is nn.Module:  # names are read from the code of `forward`
        found = inspect.getattr_static(real, "forward")
        own["forward"] = found if inspect.isfunction(found) else nn.Module.forward  # TorchScript
    return type(real.__name__, (base,), own)


def has_counterpart(optimizer: torch.optim.Optimizer) -> bool:
    """Whether minidl has the same optimizer, whose rule can then show the arithmetic."""
    kind = type(optimizer)
    return kind.__module__.startswith("torch.") and kind.__name__ in optim.__all__


def members_of(layer: torch.nn.Module) -> list[torch.Tensor]:
    kind = torch.nn.Module
    found = (*kind.parameters(layer), *kind.buffers(layer))
    return [x for x in found if _has_numbers(x)]


def size_of(layer: torch.nn.Module) -> int:
    return sum(map(bytes_for, members_of(layer)))


def _has_numbers(x: torch.Tensor | None) -> bool:
    return x is not None and not torch.nn.parameter.is_lazy(x) and not x.is_meta


class StandIns:
    def __init__(self, twins: Twins) -> None:
        self._twins = twins
        self.table = ByIdentity[Any]()

    def layer(self, real: torch.nn.Module) -> nn.Module:
        ours: nn.Module | None = self.table.get(real)
        if ours is None:
            ours = self.table[real] = object.__new__(_class_for(cast(Any, type(real)), nn.Module))
            plain = (int, float, str, tuple, type(None))
            settings = {k: v for k, v in vars(real).items() if isinstance(v, plain) and k[0] != "_"}
            vars(ours).update(settings)
            nn.Module.__init__(ours)
            self.fill(real)
        ours.training = real.training
        return ours

    def fill(self, real: torch.nn.Module) -> None:
        """Give the stand-in the members that the real layer has now."""
        ours = self.table[real]
        for table in ("_parameters", "_buffers", "_modules"):
            held = getattr(real, table)
            members: dict[str, Any]
            if table == "_modules":
                members = {k: self.layer(x) for k, x in held.items() if x is not None}
            else:
                members = {k: self._member(x) for k, x in held.items() if _has_numbers(x)}
            vars(ours).update(dict.fromkeys(held) | members | {table: members})

    def optimizer(self, real: torch.optim.Optimizer) -> Any:
        """With the settings and the state that the real one has now."""
        ours = self.table.get(real)
        if ours is None:
            ours = self.table[real] = object.__new__(
                _class_for(cast(Any, type(real)), optim.Optimizer)
            )

        def own(x: Any) -> Any:
            return self._twins.read(x, keep=True) if isinstance(x, torch.Tensor) else x

        def setting(x: Any) -> Any:
            return x.tolist() if isinstance(x, torch.Tensor) else x

        ours.defaults = map_leaves(setting, real.defaults)
        ours.param_groups = [
            {k: map_leaves(own if k == "params" else setting, v) for k, v in group.items()}
            for group in real.param_groups
        ]
        ours.state = {own(x): map_leaves(own, memory) for x, memory in real.state.items()}
        return ours

    def _member(self, x: torch.Tensor) -> Tensor:
        known = self._twins.known(x)
        return self._twins.read(x, keep=True) if known is None else known
