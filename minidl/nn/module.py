"""Module: a function with parameters, which finds them by looking at its own attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from minidl.core.backward import Handle
from minidl.core.convert import refuse_pytorch
from minidl.core.display import Displayable
from minidl.core.errors import ArgumentError
from minidl.core.late import Mode
from minidl.core.node import Scope
from minidl.core.state import state
from minidl.core.tensor import Tensor
from minidl.nn.parameter import Parameter

__all__ = ["Module"]


class Module(Displayable):
    """The base of every layer and model. Assign layers and Parameters, and write `forward`."""

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _mode: Mode
    _before_forward: dict[int, Callable[..., Any]]
    _after_forward: dict[int, Callable[..., Any]]
    forward: Callable[..., Any]

    def __init__(self) -> None:
        vars(self).update(_parameters={}, _buffers={}, _modules={}, _mode=Mode())
        vars(self).update(_before_forward={}, _after_forward={})

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        outer = state.layer
        scope = state.layer = Scope(self, outer)  # every node made inside remembers this call
        try:
            for hook in list(self._before_forward.values()):
                changed = hook(self, args)
                if changed is not None:
                    args = changed if isinstance(changed, tuple) else (changed,)
            result = self.forward(*args, **keywords)
            for hook in list(self._after_forward.values()):
                changed = hook(self, args, result)
                result = result if changed is None else changed
            if scope.pins and isinstance(result, Tensor) and result.is_symbolic:
                # A layer that chose by mode to do nothing must still leave its mark on the graph.
                result = result.clone() if any(result is x for x in args) else result
            return result
        finally:
            state.layer = outer

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter | Module) and "_modules" not in vars(self):
            raise AttributeError(f"Call super().__init__() before assigning self.{name}.")
        refuse_pytorch(value)
        for kind, members in ((Parameter, "_parameters"), (Module, "_modules")):
            table = vars(self).get(members, {})
            if isinstance(value, kind):
                if name not in table:
                    self._forget(name)
                table[name] = value
            elif name in table and not isinstance(value, Parameter | Module):
                if value is not None:
                    raise ArgumentError(f"self.{name} is a {kind.__name__}. Assign one, or None.")
                table[name] = None
        if name in vars(self).get("_buffers", {}):
            self._buffers[name] = value
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        self._forget(name)
        object.__delattr__(self, name)

    def _forget(self, name: str) -> None:
        for table in (self._parameters, self._buffers, self._modules):
            table.pop(name, None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def register_buffer(self, name: str, tensor: Tensor | None) -> None:
        """Keep a tensor that is state but is not learned, such as a running mean."""
        self._buffers[name] = tensor
        setattr(self, name, tensor)

    def add_module(self, name: str, module: Module | None) -> None:
        setattr(self, name, module)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args, result)` after each forward. It may return a new result."""
        return Handle(self._after_forward, hook)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args)` before each forward. It may return new arguments."""
        return Handle(self._before_forward, hook)

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        seen: set[int] = set()
        stack: list[tuple[str, Module]] = [(prefix, self)]
        while stack:
            path, module = stack.pop()
            if module is not None and id(module) not in seen:
                seen.add(id(module))
                yield path, module
                stack += [(_join(path, n), m) for n, m in reversed(module._modules.items())]

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def _named(self, members: str) -> Iterator[tuple[str, Any]]:
        seen: set[int] = set()  # tied weights count once
        for path, module in self.named_modules():
            for name, tensor in getattr(module, members).items():
                if tensor is not None and id(tensor) not in seen:
                    seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        return self._named("_parameters")

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return self._named("_buffers")

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def _mode_for(self, x: Tensor) -> Any:
        """What to pass to an op as `training=`: the switch itself while a graph is being built."""
        is_building = x.is_symbolic or (state.tape is not None and state.tape.symbolic)
        return self._mode if is_building else self._mode.training

    @property
    def training(self) -> bool:
        return bool(self._mode)

    @training.setter
    def training(self, mode: bool) -> None:
        self._mode.training = mode

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self._modules.values():
            if child is not None:
                child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
