"""Tensors from data, and from nothing. The latter are ops, so they can take a traced size."""

import math
import operator
from typing import Annotated, Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.attributes import at_least
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.lod import checked
from minidl.core.features.numpy_source import watch_source
from minidl.core.features.sizes import Unknown
from minidl.engine import Array, DType, Node, Shape, Spec, Tensor, dt, function, op, wrap
from minidl.ops.casts import lod_like, require_cpu, to

__all__ = [
    "arange", "as_tensor", "empty", "empty_like", "eye", "from_numpy", "full", "full_like",
    "linspace", "logspace", "ones", "ones_like", "tensor", "zeros", "zeros_like",
]  # fmt: skip


def as_shape(sizes: tuple[Any, ...], size: Shape | None = None) -> Shape:
    """Accept f(2, 3), f((2, 3)) and f(size=(2, 3))."""
    if size is not None:
        if sizes:
            raise ArgumentError(f"The size is given twice, as {sizes} and as size={size}.")
        sizes = (size,)
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        sizes = tuple(sizes[0])
    return tuple([operator.index(n) if isinstance(n, Tensor) else n for n in sizes])


def finished(
    x: Tensor, *, requires_grad: bool = False, device: object = None, **others: Any
) -> Tensor:
    """Apply the options that every way of making a tensor takes."""
    if others:
        raise ArgumentError(f"minidl does not support {', '.join(others)}= when making a tensor.")
    require_cpu(device)
    return x.requires_grad_() if requires_grad else x


def tensor(data: Any, dtype: Any = None, *, lod: Any = None, **options: Any) -> Tensor:
    """A tensor holding a copy of `data`. The offsets in `lod` divide its rows into sequences."""
    if isinstance(data, Unknown):
        return finished(to(size_value(size=data), dtype=dtype), **options)
    if isinstance(data, Tensor) and data.is_symbolic and lod is None:
        return finished(to(data.detach(), dtype=dtype, copy=True), **options)
    array = to_array(data, dtype)
    if lod is None:
        levels = engine.lod_of(data) if isinstance(data, Tensor) else ()
    else:
        levels = checked(lod, array.shape)
    return finished(wrap(array, lod=levels), **options)


def as_tensor(data: Any, dtype: Any = None, device: object = None) -> Tensor:
    """A tensor stays itself, with its history. Anything else is copied into a new one."""
    if isinstance(data, Tensor):
        return to(data, dtype=dtype, device=device)
    x = tensor(data, dtype, device=device)
    is_shared_in_pytorch = isinstance(data, np.ndarray) and data.dtype == x.dtype
    return watch_source(x, data) if is_shared_in_pytorch else x


def from_numpy(array: Array) -> Tensor:
    """A copy of a NumPy array. It is not shared, since an edit through NumPy would go unnoticed."""
    if not isinstance(array, np.ndarray):
        refuse_pytorch(array)
        raise DTypeError(f"from_numpy takes an array, not a {type(array).__name__}. Use md.tensor.")
    return watch_source(tensor(array), array)


def new_spec(shape: Shape, dtype: DType, **others: Any) -> Spec:
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ShapeError(f"A size cannot be negative, as in {shape}.")
    return Spec(shape, dtype)


def _filling(node: Node) -> str:
    return {0: "zeros", 1: "ones"}.get(node.attrs["value"], "{value}") if node.shape else "{value}"


@op(
    name="full",
    infer=new_spec,
    notation=_filling,
    advice="It is written in the code. Fill with a finite number.",
)
def _full(*, shape: tuple[int, ...], value: Any, dtype: DType) -> Array:
    """A tensor with the same value everywhere.

    >>> md.full((3,), 7)
    tensor([7, 7, 7])
    """
    return np.full(shape, value, dtype)


@function
def full(size: Shape, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor with the same value everywhere."""
    shape = as_shape((size,))
    if isinstance(fill_value, Unknown) or (
        isinstance(fill_value, Tensor) and fill_value.requires_grad and fill_value.spec.numel == 1
    ):  # with ops, so that the size is read when a graph runs, and the gradient gets through
        return finished(as_tensor(fill_value, dtype).reshape(()).expand(shape).clone(), **options)
    value = to_array(fill_value, dtype)
    if value.size != 1:
        raise ShapeError(f"full takes one number to fill with, not {value.size}.")
    return finished(_full(shape=shape, value=value.item(), dtype=value.dtype), **options)


def zeros(*sizes: Any, size: Shape | None = None, **options: Any) -> Tensor:
    """A tensor of zeros."""
    return full(as_shape(sizes, size), 0.0, **options)


def ones(*sizes: Any, size: Shape | None = None, **options: Any) -> Tensor:
    """A tensor of ones."""
    return full(as_shape(sizes, size), 1.0, **options)


def like(x: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with the dtype of x unless they choose another."""
    refuse_pytorch(x)
    return options | {"dtype": x.dtype} if options.get("dtype") is None else options


@function
def full_like(x: Tensor, fill_value: Any, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """One value everywhere, with the shape, dtype and LoD of x."""
    result = full(x.shape, fill_value, **like(x, options))
    if isinstance(x, Tensor) and x.spec.lod_level:
        result = lod_like(result, x)
    return finished(result, requires_grad=requires_grad)


@function
def zeros_like(x: Tensor, **options: Any) -> Tensor:
    """Zeros with the shape, dtype and LoD of x."""
    return full_like(x, 0, **options)


@function
def ones_like(x: Tensor, **options: Any) -> Tensor:
    """Ones with the shape, dtype and LoD of x."""
    return full_like(x, 1, **options)


empty, empty_like = zeros, zeros_like  # leftover memory would make runs unrepeatable


def new(x: Tensor, *data: Any) -> Tensor:
    """How old courses write `x.new_zeros(2, 3)` and `x.new_tensor([1, 2])`."""
    if len(data) == 1 and type(data[0]) is tuple:  # x.shape is one, and so is data
        raise ShapeError("new cannot tell sizes from data here. Use new_zeros or new_tensor.")
    if len(data) == 1 and isinstance(data[0], Tensor):  # a copy, with its history
        return to(data[0], dtype=x.dtype, copy=True)
    if len(data) == 1 and isinstance(data[0], list | range | np.ndarray):
        return x.new_tensor(data[0])
    return x.new_zeros(*(data or [0]))


def _count(start: Any, end: Any, step: Any) -> int:
    is_whole = float not in map(type, (start, end, step))  # then no float may round the answer
    return len(range(start, end, step)) if is_whole else math.ceil((end - start) / step)


def _arange_spec(start: Any, end: Any, step: Any, dtype: DType) -> Spec:
    if any(isinstance(number, Unknown) for number in (start, end, step)):
        direction = -1 if isinstance(step, int) and step < 0 else 1
        count = (end - start + step - direction) // step  # a division that rounds up
    elif step == 0 or not 0 <= (end - start) / step < math.inf:
        raise ArgumentError(f"Steps of {step} never lead from {start} to {end}.")
    else:
        count = _count(start, end, step)
    if dtype == dt.bool_:
        raise DTypeError("It counts in numbers, not in bool.")
    return Spec((count,), dtype)


def _counting(node: Node) -> str | None:
    return "arange({end})" if (node.attrs["start"], node.attrs["step"]) == (0, 1) else None


@op(name="arange", infer=_arange_spec, notation=_counting)
def _arange(*, start: int | float, end: int | float, step: int | float, dtype: DType) -> Any:
    """Count from `start` in equal steps, stopping short of `end`.

    >>> md.arange(1, 7, 2)
    tensor([1, 3, 5])
    """
    return (start + step * np.arange(_count(start, end, step))).astype(dtype, copy=False)


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor | np.generic) else value


@function
def arange(
    start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any
) -> Tensor:
    """Count from `start` in equal steps, stopping short of `end`. One number alone is the end."""
    if end is None:
        start, end = 0, start
    start, end, step = map(_number, (start, end, step))
    if dtype is None:
        dtype = dt.float32 if float in map(type, (start, end, step)) else dt.int64
    return finished(_arange(start=start, end=end, step=step, dtype=dt.as_dtype(dtype)), **options)


@op(name="linspace", infer=lambda start, end, steps, dtype: Spec((steps,), dtype))
def _linspace(
    *,
    start: float | complex,
    end: float | complex,
    steps: Annotated[int, at_least(0)],
    dtype: DType,
) -> Array:
    """Evenly spaced numbers from `start` to `end`, both included.

    >>> md.linspace(0, 1, 3)
    tensor([0. , 0.5, 1. ])
    """
    return to_array(np.linspace(start, end, steps), dtype)


def linspace(start: Any, end: Any, steps: int, *, dtype: Any = None, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    start, end, steps = map(_number, (start, end, steps))
    if dtype is None:
        dtype = dt.complex64 if complex in map(type, (start, end)) else dt.float32
    return finished(
        _linspace(start=start, end=end, steps=steps, dtype=dt.as_dtype(dtype)), **options
    )


def logspace(
    start: Any, end: Any, steps: int, base: float = 10, *, dtype: Any = None, **options: Any
) -> Tensor:
    """`steps` powers of `base`, with exponents evenly spaced from `start` to `end`."""
    powers = base ** linspace(start, end, steps, dtype=dt.float64)
    return finished(to(powers, dt.float32 if dtype is None else dtype), **options)


def eye(n: int, m: int | None = None, *, dtype: Any = None, **options: Any) -> Tensor:
    """A matrix with ones on the diagonal, and zeros elsewhere."""
    matrix = zeros(n, n if m is None else m, dtype=dtype)
    on_diagonal = arange(matrix.shape[0])[:, None] == arange(matrix.shape[1])
    return finished(on_diagonal.to(matrix.dtype), **options)


@op(infer=lambda size: Spec((), dt.int64))
def size_value(*, size: int) -> Array:
    """A size as a number, so that `x / x.shape[0]` works before the size is known.

    >>> md.registry["size_value"](size=3)
    tensor(3)
    """
    return np.array(size, np.int64)
