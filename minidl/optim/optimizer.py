"""What all optimizers share: groups of parameters, their settings, and a memory for each.

An optimizer's own part is `_update`, which works on plain arrays: an update is not part of the
graph, and needs no gradient.
"""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, ShapeError, did_you_mean
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.grad_mode import enable_grad
from minidl.core.features.source import Site, here
from minidl.engine import Array, Tensor, array_of, state, wrap

__all__ = ["Optimizer"]

Group = dict[str, Any]
Memory = dict[str, Any]

_NEVER_NEGATIVE = ("lr", "momentum", "weight_decay", "eps", "alpha")
# PyTorch saves these too. They choose among its implementations, and change no result.
_PYTORCH_ONLY = ("foreach", "fused", "capturable", "differentiable")


Method = TypeVar("Method", bound=Callable[..., Any])


def _recorded(step: Method) -> Method:
    """Let `md.record` know where a step begins and ends."""

    @functools.wraps(step)
    def recorded(self: "Optimizer", *args: Any, **keywords: Any) -> Any:
        if not state.recorder:
            return step(self, *args, **keywords)
        with state.recorder.stepping(self):
            return step(self, *args, **keywords)

    return cast(Method, recorded)


class Optimizer:
    """The base of all optimizers. To write one, subclass it and define `step`."""

    def __init__(self, params: Iterable[Any], defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise ArgumentError("An optimizer takes a list of tensors: write [w], not w.")
        refuse_pytorch(params)
        if hasattr(params, "parameters"):
            raise ArgumentError("An optimizer takes model.parameters(), not the model itself.")
        if callable(params):
            raise ArgumentError("An optimizer takes model.parameters(), with the brackets.")
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.state: defaultdict[Tensor, Memory] = defaultdict(dict)
        listed = list(params)
        if not listed:
            raise ArgumentError(
                "The optimizer was given no parameters. Layers kept in a plain list are not found: "
                "use nn.ModuleList. And parameters() can be read through only once."
            )
        for group in listed if isinstance(listed[0], dict) else [{"params": listed}]:
            self.add_param_group(group)

    def __init_subclass__(cls) -> None:
        if "step" in vars(cls):
            cls.step = _recorded(cls.step)  # type: ignore[method-assign]

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, with any settings in which they differ from the defaults."""
        given = param_group["params"]
        if isinstance(given, set):
            raise ArgumentError("Give the parameters as a list: a set has no fixed order.")
        params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(map(_is_named, params)):
            param_group = param_group | {"param_names": [name for name, _ in params]}
            params = [p for _, p in params]
        seen = {id(p) for group in self.param_groups for p in group["params"]}
        for p in params:
            refuse_pytorch(p)
            if not isinstance(p, Tensor):
                raise ArgumentError(f"An optimizer updates tensors, not a {type(p).__name__}.")
            if not p.is_leaf:
                raise ArgumentError(
                    "An optimizer can only update leaves, and this tensor is computed from others. "
                    "Call .requires_grad_() last, as in (md.randn(3) * 0.1).requires_grad_()."
                )
            if id(p) in seen:
                raise ArgumentError("A parameter is listed twice, so it would be updated twice.")
            seen.add(id(p))
        for name in param_group.keys() - self.defaults.keys() - {"params", "param_names"}:
            if hint := did_you_mean(name, self.defaults):  # other keys are the user's own labels
                raise ArgumentError(f"{type(self).__name__} has no setting {name!r}.{hint}")
        group = self.defaults | param_group | {"params": params}
        self._check(group)
        self.param_groups.append(group)

    def _check(self, group: Group) -> None:
        for name in _NEVER_NEGATIVE:
            if not group.get(name, 0) >= 0:
                raise ArgumentError(f"{name} must be 0 or more, not {group[name]}.")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients. Without this, each backward() adds to the last one's."""
        for group in self.param_groups:
            for p in group["params"]:
                if set_to_none:
                    p.grad = None
                elif p.grad is not None:
                    p.grad = p.grad.detach().zero_()

    @_recorded
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. A `closure` first computes the loss."""
        loss = None if closure is None else enable_grad()(closure)()
        self._update_all(here())
        return loss

    @np.errstate(all="ignore")  # a run that diverges gives inf, as in PyTorch
    def _update_all(self, site: Site) -> None:
        for group in self.param_groups:
            for p in group["params"]:
                if (found := p.grad) is not None:
                    grad = -array_of(found) if group.get("maximize") else array_of(found)
                    self._update(engine.writable(p, site), grad, self.state[p], group)

    def _update(self, value: Array, grad: Array, memory: Memory, group: Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define step().")

    def _parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """The settings and the memory, with each parameter replaced by its number."""
        numbers = {id(p): number for number, p in enumerate(self._parameters())}
        return {
            "state": {numbers[id(p)]: dict(memory) for p, memory in self.state.items() if memory},
            "param_groups": [
                group | {"params": [numbers[id(p)] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a `state_dict`. If it does not fit, nothing changes."""
        if not isinstance(state_dict, dict) or not {"state", "param_groups"} <= state_dict.keys():
            raise ArgumentError(
                "An optimizer's state_dict has the keys 'state' and 'param_groups'."
            )
        saved = state_dict["param_groups"]
        ours, theirs = ([len(g["params"]) for g in groups] for groups in (self.param_groups, saved))
        if ours != theirs:
            raise ArgumentError(
                f"The saved groups hold {theirs} parameters, but these hold {ours}."
            )
        if missing := sorted({name for group in saved for name in self.defaults.keys() - group}):
            raise ArgumentError(
                f"This state is another optimizer's: {type(self).__name__} needs {missing}."
            )
        numbers = [number for group in saved for number in group["params"]]
        memories = {
            p: self._loaded(state_dict["state"][number], p, number)
            for number, p in zip(numbers, self._parameters(), strict=True)
            if number in state_dict["state"]
        }
        groups = [
            {name: old[name] for name in old.keys() & {"param_names"}}
            | {name: copy.deepcopy(v) for name, v in new.items() if name not in _PYTORCH_ONLY}
            | {"params": old["params"]}
            for new, old in zip(saved, self.param_groups, strict=True)
        ]
        for group in groups:
            self._check(group)
        self.state, self.param_groups = defaultdict(dict, memories), groups

    def _loaded(self, saved: Memory, parameter: Tensor, number: int) -> Memory:
        """A copy of one parameter's saved memory, checked against that parameter."""
        return {name: _fitted(name, value, parameter, number) for name, value in saved.items()}

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _is_named(entry: object) -> bool:
    """Whether it is a (name, parameter) pair, as `named_parameters()` gives."""
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str)


def _fitted(name: str, value: Any, parameter: Tensor, number: int) -> Any:
    refuse_pytorch(value)
    if not isinstance(value, Tensor) or name == "step":
        return copy.deepcopy(value)
    if value.shape not in (parameter.shape, ()):
        raise ShapeError(
            f"The saved {name} of parameter {number} is {value.shape}, "
            f"but the parameter is {parameter.shape}."
        )
    return wrap(value.numpy().astype(parameter.dtype))


def remembered(memory: Memory, name: str, like: Array) -> Array:
    """One of a parameter's running averages, which starts at zero."""
    if memory.get(name) is None:
        memory[name] = wrap(np.zeros_like(like))
    # The caller edits it. Only an edit that must later be undone needs to be declared.
    return array_of(memory[name]) if state.undo is None else engine.writable(memory[name])
