"""A tensor as plain Python: a number, a list, a NumPy array, text, or a pickle."""
# mypy: disable-error-code="misc"
# (In a class that Tensor inherits from, mypy objects to `self: Tensor`.)

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from minidl.core.errors import DTypeError, GradientError, NoValueError, ShapeError
from minidl.core.features import dtypes as dt
from minidl.core.features.convert import print_options
from minidl.core.features.fields import TensorFields
from minidl.core.features.gradient_cuts import note_cut
from minidl.core.features.nested import map_leaves
from minidl.core.features.source import here, locate
from minidl.core.features.views import array_of, version_of
from minidl.core.state import state, tick

if TYPE_CHECKING:
    from minidl.core.tensor import Tensor


def _for_python(x: Tensor) -> dt.Array:
    tape = state.tape
    if tape and tape.symbolic and x._born < tape.started and x._array is not None:
        raise NoValueError(
            f"The value of {x.name or 'this tensor'} would be fixed in the graph being "
            f"traced, and miss later changes ({locate(here())}). Keep it a tensor, or read it "
            "before tracing."
        )
    if x._requires_grad and x._node is not None:
        note_cut("a conversion to plain numbers", [x])
    return array_of(x)


def _about_to_print(x: Tensor) -> None:
    version = x._version
    if version and version.on_print and version.on_print():
        version.on_print = None


class PythonValues(TensorFields):
    __array_priority__ = 1000  # so that `array * tensor` asks the tensor

    def numpy(self: Tensor) -> dt.Array:
        """The values, read-only: an edit made through NumPy could not be noticed."""
        array = _for_python(self).view()
        array.flags.writeable = False
        return array

    def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> dt.Array:
        return np.array(_as_array(self), dtype, copy=copy)

    def __array_function__(
        self, called: Callable[..., Any], types: Any, args: Any, keywords: dict[str, Any]
    ) -> Any:
        """`np.sum(x)` reads the values. Otherwise NumPy would call x.sum, with its own keywords."""
        args, keywords = map_leaves(_as_array, (args, keywords))
        return called(*args, **keywords)

    def item(self: Tensor) -> Any:
        """The one element, as a Python number."""
        if _for_python(self).size != 1:
            raise ShapeError(
                f"A tensor of shape {self.shape} is not one number. Reduce it first, with "
                ".sum(), .mean(), .any() or .all()."
            )
        return self._array.item()

    def tolist(self: Tensor) -> Any:
        """The elements, as nested lists of Python numbers."""
        return _for_python(self).tolist()

    @property
    def lod(self: Tensor) -> list[list[int]]:
        """The offsets that divide the rows into sequences, outermost level first."""
        if self.spec.lod_level:
            array_of(self)  # they come with the data
        return [list(level) for level in self._lod]

    def __bool__(self: Tensor) -> bool:
        return bool(self.item())

    def __int__(self: Tensor) -> int:
        return int(self.item())

    def __float__(self: Tensor) -> float:
        return float(self.item())

    def __complex__(self: Tensor) -> complex:
        return complex(self.item())

    def __index__(self: Tensor) -> int:
        if self.dtype.kind not in "iub" or self.spec.numel != 1:
            raise DTypeError(f"Only a single integer can be an index, not {self.spec}.")
        return int(self)

    def __len__(self: Tensor) -> int:
        if not self.shape:
            raise DTypeError("A 0-d tensor is a single number, and has no length. Use .item().")
        return int(self.shape[0])

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __contains__(self: Tensor, value: Any) -> bool:
        matches = self == value
        return isinstance(matches, PythonValues) and bool(matches.numpy().any())

    def __format__(self: Tensor, style: str) -> str:
        _about_to_print(self)
        is_number = not self.is_symbolic and (style or not self.shape)
        return format(self.item() if is_number else repr(self), style)

    def __repr__(self: Tensor) -> str:
        if self.is_symbolic:
            return f"{self.name or 'tensor'}: {self.spec}, no data yet"
        _about_to_print(self)
        parts = [np.array2string(array_of(self), separator=", ", prefix="tensor(", **print_options)]
        if self._array.size == 0 and self.ndim > 1:
            parts.append(f"shape={self.shape}")
        if self.dtype not in dt.OF_SCALAR.values():
            parts.append(f"dtype={self.dtype}")
        if self._lod:
            parts.append(f"lod={self.lod}")
        if self.grad_fn is not None:
            parts.append(f"grad_fn=<{self.grad_fn.op.name}>")
        elif self.requires_grad:
            parts.append("requires_grad=True")
        return f"tensor({', '.join(parts)})"

    def __getstate__(self: Tensor) -> dict[str, Any]:
        """What a copy keeps: the values and the gradient, but no history and no hooks."""
        if not self.is_leaf and not self.is_symbolic:
            raise GradientError("Only a leaf can be copied whole. Use .detach().clone().")
        history = ("_node", "_leaf", "_hooks", "_origin")
        return {name: value for name, value in vars(self).items() if name not in history}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved, _born=tick())

    def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
        new = memo[id(self)] = object.__new__(type(self))
        new.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return new

    def __copy__(self: Tensor) -> Tensor:
        """Another tensor on the same memory. matplotlib calls this."""
        if not self.is_leaf or self.is_symbolic:
            return self[...]
        new = object.__new__(type(self))
        start_on_memory_of(new, self)
        new._requires_grad = self.requires_grad
        return new


def _as_array(value: Any) -> Any:
    if getattr(value, "is_symbolic", False):
        raise NoValueError(
            "NumPy needs numbers, and this tensor has no values yet: a graph is being built "
            f"({locate(here())}). Use minidl's own ops, such as x.mean() for np.mean(x)."
        )
    return value.numpy() if isinstance(value, PythonValues) else value


def start_on_memory_of(new: Tensor, x: Tensor) -> None:
    """For the `__init__` of a subclass of Tensor: be another tensor on x's memory."""
    new._array, new.spec, new._lod, new._born = x._array, x.spec, x._lod, tick()
    new._version = version_of(x)
