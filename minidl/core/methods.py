"""Tensor's operators and methods. Each stands for the function of that name in `minidl.ops`, so
`x.relu()` is `md.relu(x)`, and is looked up in the registry when it is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minidl.core.registry import functions

if TYPE_CHECKING:
    from minidl.core.tensor import Tensor


def query(name: str) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        return functions[name](*args, **keywords)

    call.__name__, call.__doc__ = name, f"`md.{name}`, with this tensor as its first argument."
    return call


def method(name: str) -> Callable[..., Tensor]:
    """A query whose answer is a tensor."""
    return query(name)


def binary(name: str) -> Callable[[Any, Any], Tensor]:
    return lambda self, other: functions[name](self, other)


def reflected(name: str) -> Callable[[Any, Any], Tensor]:
    """For `2 - x`, where the tensor is the right-hand operand."""
    return lambda self, other: functions[name](other, self)


def in_place(name: str) -> Callable[..., Any]:
    return lambda self, *args, **keywords: functions["edit"](self, name, *args, **keywords)


class TensorMethods:
    __add__, __radd__, __iadd__ = binary("add"), reflected("add"), in_place("add")
    __sub__, __rsub__, __isub__ = binary("sub"), reflected("sub"), in_place("sub")
    __mul__, __rmul__, __imul__ = binary("mul"), reflected("mul"), in_place("mul")
    __truediv__, __rtruediv__, __itruediv__ = binary("div"), reflected("div"), in_place("div")
    __matmul__, __rmatmul__ = binary("mmul"), reflected("mmul")
    __neg__ = method("neg")
    __lt__, __le__, __gt__, __ge__ = binary("lt"), binary("le"), binary("gt"), binary("ge")
    __eq__, __ne__ = query("eq"), query("ne")
    __hash__ = object.__hash__  # by identity, as in PyTorch, although == compares elements
    __getitem__, __setitem__ = binary("getitem"), query("setitem")

    # Gradients.
    backward = query("backward")
    register_hook = query("register_hook")
    retain_grad = query("retain_grad")
    detach = method("detach")
    clone = method("clone")

    # Elementwise.
    exp = method("exp")
    log = method("log")
    relu = method("relu")
    tanh = method("tanh")
    sqrt = method("sqrt")
    conj = method("conj")

    # Reductions.
    sum = method("sum")
    mean = method("mean")

    # Shape.
    reshape = method("reshape")
    permute = method("permute")
    transpose = method("transpose")
    expand = method("expand")
    unsqueeze = method("unsqueeze")

    # In place.
    add_ = in_place("add")
    mul_ = in_place("mul")
    copy_ = method("copy_")
    fill_ = method("fill_")
    zero_ = method("zero_")

    @property
    def T(self) -> Tensor:
        return method("reverse_axes")(self)
