"""Asking PyTorch to tell of layers, optimizers and autograd.Functions, and leaving it as it was."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd.function import _SingleLevelFunction
from torch.nn.modules import module as layers
from torch.optim import optimizer as optimizers

Function = Callable[..., Any]


@contextmanager
def around_layers(begins: Function, ends: Function) -> Iterator[None]:
    with (
        layers.register_module_forward_pre_hook(begins),
        layers.register_module_forward_hook(ends, with_kwargs=True, always_call=True) as handle,
    ):
        try:
            yield
        finally:  # the handle leaves this behind, and PyTorch would go on believing in a hook
            layers._global_forward_hooks_with_kwargs.pop(handle.id, None)


@contextmanager
def around_steps(begins: Function, ends: Function) -> Iterator[None]:
    with (
        optimizers.register_optimizer_step_pre_hook(begins),
        optimizers.register_optimizer_step_post_hook(ends),
    ):
        yield


@contextmanager
def uncompiled() -> Iterator[None]:
    """Compiled code would hide its ops. Its warning about global hooks would be about ours."""
    warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global hooks")
    ours = warnings.filters[0]
    try:
        with torch.compiler.set_stance("force_eager"):
            yield
    finally:  # unlike catch_warnings, this keeps the filters that the learner set meanwhile
        warnings.filters[:] = [x for x in warnings.filters if x is not ours]  # type: ignore[index]


@contextmanager
def around_functions(around: Function) -> Iterator[None]:
    """No mode hears of `Function.apply`. It calls `super().apply`, so put one there."""
    base: Any = _SingleLevelFunction
    outer = vars(base).get("apply")

    def apply(kind: type, *args: Any, **keywords: Any) -> Any:
        inner = outer.__get__(None, kind) if outer else super(base, kind).apply
        return around(kind, inner, *args, **keywords)

    base.apply = classmethod(apply)
    try:
        yield
    finally:
        setattr(base, "apply", outer) if outer else delattr(base, "apply")
