"""Module: a function with parameters, which finds them by looking at its own attributes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, DTypeError
from minidl.core.features.display import Displayable
from minidl.core.features.hooks import Handle
from minidl.core.features.runtime_attributes import Mode
from minidl.core.features.unsupported import HalfPrecision
from minidl.engine import Scope, Tensor, dt, state, wrap
from minidl.nn.backward_hooks import watched_forward
from minidl.nn.members import Members
from minidl.nn.state_dict import IncompatibleKeys, load, saved_tensors

__all__ = ["Module"]


def _no_forward(self: Module, *args: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError(
        f"{type(self).__name__} has no forward method, so it cannot be called. "
        "Check the spelling and the indentation of `def forward(self, x)`."
    )


def _marked(result: Any, args: tuple[Any, ...]) -> Any:
    """A layer that chose by mode to do nothing must still leave its mark on a Graph, which checks
    the mode when it runs. md.compile watches the modes itself."""
    did_nothing = isinstance(result, Tensor) and any(result is x for x in args)
    is_compiling = state.tape is not None and state.tape.fixes_modes
    return result.clone() if did_nothing and result.is_symbolic and not is_compiling else result


class Module(Members, Displayable):
    """The base of every layer and model. Assign layers and Parameters, and write `forward`."""

    # Methods call each other through the class, since a learner's `self.children` may hide one.

    _mode: Mode
    _before_forward: dict[int, Callable[..., Any]]
    _after_forward: dict[int, Callable[..., Any]]
    _in_backward: dict[int, Callable[..., Any]]
    forward: Callable[..., Any] = _no_forward

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(_mode=Mode(), _before_forward={}, _after_forward={}, _in_backward={})

    # Calling.

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        try:
            hooked = self._before_forward or self._after_forward or self._in_backward
        except AttributeError:
            name = type(self).__name__
            raise AttributeError(f"{name}.__init__ must call super().__init__().") from None
        outer = state.layer
        scope = state.layer = Scope(self, outer)  # every node made inside remembers this call
        try:
            result = self._hooked(args, keywords) if hooked else self.forward(*args, **keywords)
            return _marked(result, args) if scope.pins else result
        finally:
            state.layer = outer

    def _has_hooks(self) -> bool:
        return bool(self._before_forward or self._after_forward or self._in_backward)

    def _hooked(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        for hook in list(self._before_forward.values()):
            changed = hook(self, args)
            if changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        if self._in_backward and state.grad_enabled:
            result = watched_forward(self, list(self._in_backward.values()), args, keywords)
        else:
            result = self.forward(*args, **keywords)
        for hook in list(self._after_forward.values()):
            changed = hook(self, args, result)
            result = result if changed is None else changed
        return result

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args, result)` after each forward. It may return a new result."""
        return Handle(self._after_forward, hook)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args)` before each forward. It may return new arguments."""
        return Handle(self._before_forward, hook)

    def register_full_backward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, grad_input, grad_output)` in backward. It may return grad_input."""
        return Handle(self._in_backward, hook)

    # Train and eval.

    @property
    def training(self) -> bool:
        return bool(self._mode)

    @training.setter
    def training(self, mode: bool) -> None:
        self._mode.training = bool(mode)

    def train(self, mode: bool = True) -> Self:
        """Switch this module and all inside it to training, where dropout and batch norm act."""
        if not isinstance(mode, bool):
            raise ArgumentError(
                f"train takes True or False, not a {type(mode).__name__}. It only sets the mode."
            )
        self.training = mode
        for child in type(self).children(self):
            type(child).train(child, mode)
        return self

    def eval(self) -> Self:
        return type(self).train(self, False)

    def _mode_for(self, x: Tensor) -> Any:
        """What to pass to an op as `training=`: the switch itself while a graph is being built."""
        if state.tape is not None and state.tape.fixes_modes:
            return bool(self._mode)
        is_tracing = state.tape is not None and state.tape.symbolic
        is_building = is_tracing or (isinstance(x, Tensor) and x.is_symbolic)
        return self._mode if is_building else self._mode.training

    # Everything inside at once.

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module inside, and last on this one. It is how weights are set."""
        for child in type(self).children(self):
            type(child).apply(child, fn)
        fn(self)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget every parameter's gradient, since backward adds to whatever is there."""
        for parameter in type(self).parameters(self):
            if parameter.grad is not None:
                parameter.grad = None if set_to_none else parameter.grad.detach().zero_()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in type(self).parameters(self):
            parameter.requires_grad = requires_grad
        return self

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Tensor]:
        """Parameters and buffers by path. They share the model's memory: deepcopy to keep them."""
        return OrderedDict(
            (prefix + key, tensor if keep_vars else engine.alias(tensor))
            for key, tensor in saved_tensors(self).items()
        )

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy the values in: all of them, or none. Unless `strict`, keys may be left unmatched."""
        return load(self, state_dict, strict)

    def to(self, *args: Any, **keywords: Any) -> Self:
        """Convert the floating-point state in place. It takes what `Tensor.to` takes."""
        single, double = (wrap(np.zeros(0, d)).to(*args, **keywords) for d in dt.FLOATS)
        if single.dtype != double.dtype:  # each kept its own, so only a device was named
            return self
        if single.dtype not in dt.INEXACT:
            raise DTypeError(f"Weights need gradients, so they cannot become {single.dtype}.")
        for tensor in (*type(self).parameters(self), *type(self).buffers(self)):
            if tensor.dtype.kind in ("f", single.dtype.kind) and tensor.dtype != single.dtype:
                # The tensor stays the same object, so optimizers and ties still hold it.
                tensor.data = tensor.detach().to(single.dtype)
                if tensor.grad is not None:
                    tensor.grad = tensor.grad.detach().to(single.dtype)
        return self

    def float(self) -> Self:
        return self.to(dt.float32)

    def double(self) -> Self:
        return self.to(dt.float64)

    def half(self) -> Self:
        return self.to(HalfPrecision.float16)  # raises, and says why

    def bfloat16(self) -> Self:
        return self.to(HalfPrecision.bfloat16)

    def cpu(self) -> Self:
        return self

    def cuda(self, device: object = None) -> Self:
        return self.to("cuda")  # raises, and says why

    # Printing.

    def extra_repr(self) -> str:
        """The layer's own settings, as they appear between its brackets."""
        return ""

    def _member_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, members = type(self).extra_repr(self).splitlines(), self._member_lines()
        if len(settings) <= 1 and not members:
            return f"{type(self).__name__}({''.join(settings)})"
        body = "\n".join(["", *settings, *members]).replace("\n", "\n  ")
        return f"{type(self).__name__}({body}\n)"
