"""Tensor's operators and methods: a list to look things up in, with no ideas of its own.

`x.relu()` is `md.relu(x)`. The ops are built on Tensor, so this file is the one place where the
engine reaches up to them, and it only does so when a method runs.
"""
# mypy: disable-error-code="misc"
# (In a class that Tensor inherits from, mypy objects to `self: Tensor`.)

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from numpy.typing import ArrayLike

import minidl
from minidl.core import rules
from minidl.core.features import convert, hooks, views
from minidl.core.features import dtypes as dt
from minidl.core.features.arguments import function
from minidl.core.features.sizes import Size
from minidl.core.features.unsupported import HalfPrecision, no_tensor_attribute
from minidl.core.node import Node
from minidl.core.spec import Shape

if TYPE_CHECKING:
    import minidl.compat.functions
    import minidl.engine
    import minidl.ops
    from minidl.core.op import Op
    from minidl.core.tensor import Tensor
    from minidl.ops.casts import TensorType
    from minidl.ops.casts import device as Device
    from minidl.ops.random import Seed
    from minidl.ops.reduce.counting import Histogram
    from minidl.ops.reduce.extremes import Picked

Operand: TypeAlias = "Tensor | ArrayLike | Size"  # a tensor, a number, a list or an array
DTypeLike: TypeAlias = "dt.DType | TensorType | type | str | None"
Axes: TypeAlias = int | tuple[int, ...] | None  # None means all of them
Sizes: TypeAlias = Size | Sequence[Size]  # given one by one, or together
Rounding: TypeAlias = Literal["floor", "trunc"] | None
Class = TypeVar("Class", bound=type)


def _in_any_spelling(methods: Class) -> Class:
    """Let each method take `axis` for `dim`, and the like. Its errors then call it Tensor's."""
    for name, method in vars(methods).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            method.__qualname__ = f"Tensor.{method.__name__}"
            setattr(methods, name, function(method))
    return methods


@_in_any_spelling
class Casts:
    """These are apart, since in a class their names hide Python's own `bool`, `int` and `float`."""

    def type(
        self: Tensor, dtype: DTypeLike = None, non_blocking: builtins.bool = False
    ) -> Tensor | str:
        """Name the tensor's type, or cast it to the one that is given."""
        return minidl.ops.casts.type_or_cast(self, dtype)

    def bool(self: Tensor) -> Tensor:
        """Converted to bool."""
        return minidl.ops.casts.to(self, dt.bool_)

    def byte(self: Tensor) -> Tensor:
        """Converted to uint8."""
        return minidl.ops.casts.to(self, dt.uint8)

    def int(self: Tensor) -> Tensor:
        """Converted to int32."""
        return minidl.ops.casts.to(self, dt.int32)

    def long(self: Tensor) -> Tensor:
        """Converted to int64."""
        return minidl.ops.casts.to(self, dt.int64)

    def float(self: Tensor) -> Tensor:
        """Converted to float32."""
        return minidl.ops.casts.to(self, dt.float32)

    def double(self: Tensor) -> Tensor:
        """Converted to float64."""
        return minidl.ops.casts.to(self, dt.float64)

    def half(self: Tensor) -> Tensor:
        """Raise, and say that minidl has no float16."""
        return minidl.ops.casts.to(self, HalfPrecision.float16)

    def bfloat16(self: Tensor) -> Tensor:
        """Raise, and say that minidl has no bfloat16."""
        return minidl.ops.casts.to(self, HalfPrecision.bfloat16)

    def cfloat(self: Tensor) -> Tensor:
        """Converted to complex64."""
        return minidl.ops.casts.to(self, dt.complex64)

    def cdouble(self: Tensor) -> Tensor:
        """Converted to complex128."""
        return minidl.ops.casts.to(self, dt.complex128)


@_in_any_spelling
class TensorMethods(Casts):
    # Operators. The commonest skip the sorting of arguments, and go straight to `apply`.

    def __add__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.add.apply((self, other), {})

    def __radd__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.add.apply((other, self), {})

    def __sub__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.sub.apply((self, other), {})

    def __rsub__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.sub.apply((other, self), {})

    def __mul__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.mul.apply((self, other), {})

    def __rmul__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.mul.apply((other, self), {})

    def __truediv__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.div.apply((self, other), {})

    def __rtruediv__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.div.apply((other, self), {})

    def __rpow__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.pow(other, self)

    def __rfloordiv__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.floor_divide(other, self)

    def __rmod__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.remainder(other, self)

    def __rand__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.bitwise_and(other, self)

    def __iand__(self: Tensor, other: Operand) -> Tensor:
        return minidl.engine.edit(self, minidl.ops.bitwise_and, other)

    def __ror__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.bitwise_or(other, self)

    def __ior__(self: Tensor, other: Operand) -> Tensor:
        return minidl.engine.edit(self, minidl.ops.bitwise_or, other)

    def __rxor__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.bitwise_xor(other, self)

    def __ixor__(self: Tensor, other: Operand) -> Tensor:
        return minidl.engine.edit(self, minidl.ops.bitwise_xor, other)

    def __matmul__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.mmul(self, other)

    def __rmatmul__(self: Tensor, other: Operand) -> Tensor:
        return minidl.ops.mmul(other, self)

    def __pos__(self: Tensor) -> Tensor:
        return self

    def __eq__(self: Tensor, other: object) -> Any:
        # Python itself answers `x == None` and `x == "mean"`.
        return NotImplemented if isinstance(other, str | None) else minidl.ops.eq(self, other)

    def __ne__(self: Tensor, other: object) -> Any:
        return NotImplemented if isinstance(other, str | None) else minidl.ops.ne(self, other)

    __hash__ = object.__hash__  # by identity, as in PyTorch, although == compares elements

    def __getitem__(self: Tensor, key: Any) -> Tensor:
        return minidl.ops.index.getitem(self, key)

    def __setitem__(self: Tensor, key: Any, value: Operand) -> None:
        minidl.ops.inplace.setitem(self, key, value)

    # Gradients.

    def backward(
        self: Tensor,
        gradient: Operand | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it depends on.

        It must be one number, unless `gradient` says what has arrived at each of its elements.
        `retain_graph` keeps the saved values for another pass. `create_graph` records the pass
        itself, so that the gradients can be differentiated.

        >>> x = md.tensor(3.0, requires_grad=True)
        >>> (x * x).backward()
        >>> x.grad
        tensor(6.)
        """
        minidl.engine.backward(self, gradient, retain_graph, create_graph)

    def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> hooks.Handle:
        """Call `hook(grad)` when the gradient is complete. If it returns a tensor, that is used."""
        return hooks.register_hook(self, hook)

    def retain_grad(self: Tensor) -> None:
        """Fill in `.grad` during backward, although this tensor is not a leaf."""
        hooks.retain_grad(self)

    def detach(self: Tensor) -> Tensor:
        """The same memory, through which no gradient passes."""
        return minidl.ops.detach(self)

    def clone(self: Tensor) -> Tensor:
        """A copy with memory of its own."""
        return minidl.ops.clone(self)

    def detach_(self: Tensor) -> Tensor:
        """Cut this tensor off from its history."""
        return minidl.engine.detach_(self)

    @property
    def data(self: Tensor) -> Tensor:
        """The same memory without the history. Edits through it are still noticed."""
        return self.detach()

    @data.setter
    def data(self: Tensor, value: Tensor) -> None:
        minidl.engine.replace_data(self, value)

    # Arithmetic.

    def add(self: Tensor, other: Operand, *, alpha: Operand | None = None) -> Tensor:
        """This tensor plus `other`, or plus `alpha` times `other`."""
        return minidl.ops.arithmetic.add_scaled(self, other, alpha=alpha)

    def sub(self: Tensor, other: Operand, *, alpha: Operand | None = None) -> Tensor:
        """This tensor minus `other`, or minus `alpha` times `other`."""
        return minidl.ops.arithmetic.sub_scaled(self, other, alpha=alpha)

    def div(self: Tensor, other: Operand, *, rounding_mode: Rounding = None) -> Tensor:
        """Divide by `other`, and if asked round down or toward zero."""
        return minidl.ops.arithmetic.div_rounded(self, other, rounding_mode=rounding_mode)

    def mul(self: Tensor, other: Operand) -> Tensor:
        """Multiply matching elements."""
        return minidl.ops.mul(self, other)

    def floor_divide(self: Tensor, other: Operand) -> Tensor:
        """Divide, and round down."""
        return minidl.ops.floor_divide(self, other)

    def remainder(self: Tensor, other: Operand) -> Tensor:
        """What is left after floor division. It has the sign of the divisor."""
        return minidl.ops.remainder(self, other)

    def fmod(self: Tensor, other: Operand) -> Tensor:
        """What is left after a division that rounds toward zero. It has this tensor's sign."""
        return minidl.compat.functions.fmod(self, other)

    def pow(self: Tensor, exponent: Operand) -> Tensor:
        """Raise each element to a power."""
        return minidl.ops.pow(self, exponent)

    def neg(self: Tensor) -> Tensor:
        """Flip the sign of each element."""
        return minidl.ops.neg(self)

    def square(self: Tensor) -> Tensor:
        """Each element times itself."""
        return minidl.ops.square(self)

    def reciprocal(self: Tensor) -> Tensor:
        """1 over each element."""
        return minidl.ops.reciprocal(self)

    def conj(self: Tensor) -> Tensor:
        """Flip the sign of the imaginary part. A real tensor is returned as it is."""
        return minidl.ops.conj(self)

    def addcmul(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
        """This tensor plus `value * tensor1 * tensor2`."""
        return minidl.ops.addcmul(self, tensor1, tensor2, value=value)

    def addcdiv(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
        """This tensor plus `value * tensor1 / tensor2`."""
        return minidl.ops.addcdiv(self, tensor1, tensor2, value=value)

    def lerp(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
        """The point that is `weight` of the way from this tensor to `end`."""
        return minidl.ops.lerp(self, end, weight)

    # Functions of one element.

    def exp(self: Tensor) -> Tensor:
        """Raise e to the power of each element."""
        return minidl.ops.exp(self)

    def expm1(self: Tensor) -> Tensor:
        """exp(x) - 1, without the rounding error that subtracting makes near zero."""
        return minidl.ops.expm1(self)

    def log(self: Tensor) -> Tensor:
        """The natural logarithm of each element."""
        return minidl.ops.log(self)

    def log1p(self: Tensor) -> Tensor:
        """log(1 + x), without the rounding error that adding makes near zero."""
        return minidl.ops.log1p(self)

    def log2(self: Tensor) -> Tensor:
        """The logarithm to base 2. Unlike log(x) / log(2), it is exact at the powers of 2."""
        return minidl.ops.log2(self)

    def log10(self: Tensor) -> Tensor:
        """The logarithm to base 10."""
        return minidl.ops.log10(self)

    def sqrt(self: Tensor) -> Tensor:
        """The square root of each element."""
        return minidl.ops.sqrt(self)

    def rsqrt(self: Tensor) -> Tensor:
        """1 over the square root of each element."""
        return minidl.ops.rsqrt(self)

    def sin(self: Tensor) -> Tensor:
        """The sine of each element."""
        return minidl.ops.sin(self)

    def cos(self: Tensor) -> Tensor:
        """The cosine of each element."""
        return minidl.ops.cos(self)

    def tan(self: Tensor) -> Tensor:
        """The tangent of each element."""
        return minidl.ops.tan(self)

    def asin(self: Tensor) -> Tensor:
        """The angle whose sine is each element."""
        return minidl.ops.asin(self)

    def acos(self: Tensor) -> Tensor:
        """The angle whose cosine is each element."""
        return minidl.ops.acos(self)

    def atan(self: Tensor) -> Tensor:
        """The angle whose tangent is each element."""
        return minidl.ops.atan(self)

    def sinh(self: Tensor) -> Tensor:
        """The hyperbolic sine, (exp(x) - exp(-x)) / 2."""
        return minidl.ops.sinh(self)

    def cosh(self: Tensor) -> Tensor:
        """The hyperbolic cosine, (exp(x) + exp(-x)) / 2."""
        return minidl.ops.cosh(self)

    def tanh(self: Tensor) -> Tensor:
        """Squash each element into (-1, 1)."""
        return minidl.ops.tanh(self)

    def sigmoid(self: Tensor) -> Tensor:
        """Squash each element into (0, 1)."""
        return minidl.ops.sigmoid(self)

    def erf(self: Tensor) -> Tensor:
        """The area under the bell curve 2/sqrt(pi) * exp(-t*t), from 0 to each element."""
        return minidl.ops.erf(self)

    def relu(self: Tensor) -> Tensor:
        """Keep the positive elements, and put 0 in place of the rest."""
        return minidl.ops.relu(self)

    def abs(self: Tensor) -> Tensor:
        """The distance of each element from zero."""
        return minidl.ops.abs(self)

    def sign(self: Tensor) -> Tensor:
        """1 for a positive element, -1 for a negative one, and 0 for zero and NaN."""
        return minidl.ops.sign(self)

    def floor(self: Tensor) -> Tensor:
        """Round down."""
        return minidl.ops.floor(self)

    def ceil(self: Tensor) -> Tensor:
        """Round up."""
        return minidl.ops.ceil(self)

    def trunc(self: Tensor) -> Tensor:
        """Round toward zero."""
        return minidl.ops.trunc(self)

    def round(self: Tensor, decimals: int = 0) -> Tensor:
        """Round to a whole number, or to some decimals. A tie goes to the even neighbour."""
        return minidl.ops.round(self, decimals)

    def atan2(self: Tensor, x: Operand) -> Tensor:
        """The angle of the point (x, this tensor), from -pi to pi."""
        return minidl.ops.atan2(self, x)

    def maximum(self: Tensor, other: Operand) -> Tensor:
        """The larger of matching elements."""
        return minidl.ops.maximum(self, other)

    def minimum(self: Tensor, other: Operand) -> Tensor:
        """The smaller of matching elements."""
        return minidl.ops.minimum(self, other)

    def clamp(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Move each element that is outside the limits to the nearer one."""
        return minidl.ops.clamp(self, min, max)

    def clamp_min(self: Tensor, min: Operand) -> Tensor:
        """Raise each element that is below `min` to it."""
        return minidl.ops.clamp_min(self, min)

    def clamp_max(self: Tensor, max: Operand) -> Tensor:
        """Lower each element that is above `max` to it."""
        return minidl.ops.clamp_max(self, max)

    def nan_to_num(
        self: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
    ) -> Tensor:
        """Replace NaN and the infinities: by default with 0 and the dtype's largest numbers."""
        return minidl.ops.nan_to_num(self, nan, posinf, neginf)

    def softmax(self: Tensor, dim: int | None = None, dtype: DTypeLike = None) -> Tensor:
        """Turn scores into positive numbers that sum to 1 along an axis.

        >>> md.zeros(2).softmax(dim=0)
        tensor([0.5, 0.5])
        """
        return minidl.ops.softmax(self, dim, dtype)

    def log_softmax(self: Tensor, dim: int | None = None, dtype: DTypeLike = None) -> Tensor:
        """The logarithm of softmax. It stays finite where the probability would round to 0."""
        return minidl.ops.log_softmax(self, dim, dtype)

    # Comparisons and logic.

    def eq(self: Tensor, other: Operand) -> Tensor:
        """True where the elements are equal."""
        return minidl.ops.eq(self, other)

    def ne(self: Tensor, other: Operand) -> Tensor:
        """True where the elements differ."""
        return minidl.ops.ne(self, other)

    def lt(self: Tensor, other: Operand) -> Tensor:
        """True where this tensor is less than `other`."""
        return minidl.ops.lt(self, other)

    def le(self: Tensor, other: Operand) -> Tensor:
        """True where this tensor is at most `other`."""
        return minidl.ops.le(self, other)

    def gt(self: Tensor, other: Operand) -> Tensor:
        """True where this tensor is greater than `other`."""
        return minidl.ops.gt(self, other)

    def ge(self: Tensor, other: Operand) -> Tensor:
        """True where this tensor is at least `other`."""
        return minidl.ops.ge(self, other)

    def bitwise_and(self: Tensor, other: Operand) -> Tensor:
        """True where both are. Integers are compared bit by bit."""
        return minidl.ops.bitwise_and(self, other)

    def bitwise_or(self: Tensor, other: Operand) -> Tensor:
        """True where either is. Integers are compared bit by bit."""
        return minidl.ops.bitwise_or(self, other)

    def bitwise_xor(self: Tensor, other: Operand) -> Tensor:
        """True where exactly one is. Integers are compared bit by bit."""
        return minidl.ops.bitwise_xor(self, other)

    def logical_and(self: Tensor, other: Tensor) -> Tensor:
        """True where neither is zero."""
        return minidl.ops.logical_and(self, other)

    def logical_or(self: Tensor, other: Tensor) -> Tensor:
        """True where at least one is not zero."""
        return minidl.ops.logical_or(self, other)

    def logical_xor(self: Tensor, other: Tensor) -> Tensor:
        """True where exactly one is not zero."""
        return minidl.ops.logical_xor(self, other)

    def logical_not(self: Tensor) -> Tensor:
        """True where this tensor is zero."""
        return minidl.ops.logical_not(self)

    def bitwise_not(self: Tensor) -> Tensor:
        """Swap True and False. In an integer, every bit flips."""
        return minidl.ops.bitwise_not(self)

    def isnan(self: Tensor) -> Tensor:
        """True where this tensor is NaN, the only value that differs from itself."""
        return minidl.ops.isnan(self)

    def isinf(self: Tensor) -> Tensor:
        """True where this tensor is infinite, of either sign."""
        return minidl.ops.isinf(self)

    def isfinite(self: Tensor) -> Tensor:
        """True where this tensor is neither infinite nor NaN."""
        return minidl.ops.isfinite(self)

    def isclose(
        self: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> Tensor:
        """True where this tensor is within `atol + rtol * abs(other)` of `other`."""
        return minidl.ops.isclose(self, other, rtol, atol, equal_nan)

    def allclose(
        self: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> bool:
        """Whether every element is close to its match in `other`."""
        return minidl.ops.allclose(self, other, rtol, atol, equal_nan)

    def equal(self: Tensor, other: Tensor) -> bool:
        """Whether both have the same shape and the same elements."""
        return minidl.ops.equal(self, other)

    def masked_fill(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """A copy with `value` wherever the mask is True. The dtype stays the same.

        >>> md.ones(2).masked_fill(md.tensor([True, False]), 0)
        tensor([0., 1.])
        """
        return minidl.ops.masked_fill(self, mask, value)

    def where(self: Tensor, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere.

        >>> md.tensor([1, 2]).where(md.tensor([True, False]), 0)
        tensor([1, 0])
        """
        return minidl.ops.compare.where(condition, self, other)

    # Reductions and sorting.

    def sum(
        self: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DTypeLike = None
    ) -> Tensor:
        """Add up the elements along some axes, or all of them.

        >>> md.tensor([[1, 2], [3, 4]]).sum(0)
        tensor([4, 6])
        """
        return minidl.ops.sum(self, dim, keepdim, dtype=dtype)

    def mean(
        self: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DTypeLike = None
    ) -> Tensor:
        """The average along some axes, or of all elements.

        >>> md.tensor([[1.0, 2.0], [3.0, 4.0]]).mean(dim=1)
        tensor([1.5, 3.5])
        """
        return minidl.ops.mean(self, dim, keepdim, dtype=dtype)

    def prod(
        self: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DTypeLike = None
    ) -> Tensor:
        """Multiply the elements along some axes, or all of them."""
        return minidl.ops.prod(self, dim, keepdim, dtype=dtype)

    def var(
        self: Tensor,
        dim: Axes = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        """The variance. It divides by the count less `correction`, which is 1 if `unbiased`."""
        return minidl.ops.var(self, dim, unbiased, keepdim, correction=correction)

    def std(
        self: Tensor,
        dim: Axes = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        """The standard deviation: the square root of `var`, with the same arguments."""
        return minidl.ops.std(self, dim, unbiased, keepdim, correction=correction)

    def amax(self: Tensor, dim: Axes = (), keepdim: bool = False) -> Tensor:
        """The largest element along some axes, or of all."""
        return minidl.ops.amax(self, dim, keepdim)

    def amin(self: Tensor, dim: Axes = (), keepdim: bool = False) -> Tensor:
        """The smallest element along some axes, or of all."""
        return minidl.ops.amin(self, dim, keepdim)

    def argmax(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Where the first largest element is along an axis, or among all elements read in order.

        >>> md.tensor([[1, 5], [7, 3]]).argmax(dim=1)
        tensor([1, 0])
        """
        return minidl.ops.argmax(self, dim, keepdim)

    def argmin(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Where the first smallest element is along an axis, or among all in reading order."""
        return minidl.ops.argmin(self, dim, keepdim)

    def all(self: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
        """True if no element is False or 0."""
        return minidl.ops.all(self, dim, keepdim)

    def any(self: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
        """True if some element is neither False nor 0."""
        return minidl.ops.any(self, dim, keepdim)

    def logsumexp(self: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
        """log(sum(exp(x))) without overflow: a smooth maximum."""
        return minidl.ops.logsumexp(self, dim, keepdim)

    def norm(
        self: Tensor,
        p: float | str | None = "fro",
        dim: Axes = None,
        keepdim: bool = False,
        *,
        dtype: DTypeLike = None,
    ) -> Tensor:
        """The p-norm of the elements along some axes, or of all. "fro" is 2; inf and 0 work too."""
        return minidl.ops.norm(self, p, dim, keepdim, dtype=dtype)

    def cumsum(self: Tensor, dim: int, *, dtype: DTypeLike = None) -> Tensor:
        """The running total along an axis."""
        return minidl.ops.cumsum(self, dim, dtype=dtype)

    def cumprod(self: Tensor, dim: int, *, dtype: DTypeLike = None) -> Tensor:
        """The running product along an axis."""
        return minidl.ops.cumprod(self, dim, dtype=dtype)

    def argsort(
        self: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Tensor:
        """The positions of the elements in sorted order. The sort is always stable."""
        return minidl.ops.argsort(self, dim, descending, stable)

    def sort(self: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Picked:
        """The sorted `.values`, and the `.indices` that they had. The sort is always stable."""
        return minidl.ops.sort(self, dim, descending, stable)

    def topk(
        self: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> Picked:
        """The `.values` and `.indices` of the k largest or smallest elements, always sorted."""
        return minidl.ops.topk(self, k, dim, largest, sorted)

    def max(
        self: Tensor,
        dim: int | Tensor | None = None,
        keepdim: bool = False,
        *,
        other: Tensor | None = None,
    ) -> Any:
        """The largest element; or `.values` and `.indices` along `dim`; or the larger of pairs.

        >>> md.tensor([[1, 5], [7, 3]]).max(dim=1).indices
        tensor([1, 0])
        """
        return minidl.ops.max(self, dim, keepdim, other=other)

    def min(
        self: Tensor,
        dim: int | Tensor | None = None,
        keepdim: bool = False,
        *,
        other: Tensor | None = None,
    ) -> Any:
        """The smallest element; `.values` and `.indices` along `dim`; or the smaller of pairs."""
        return minidl.ops.min(self, dim, keepdim, other=other)

    def bincount(self: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
        """How often each of 0, 1, 2, ... occurs, or the sum of the weights of its occurrences."""
        return minidl.ops.bincount(self, weights, minlength)

    def count_nonzero(self: Tensor, dim: Axes = None) -> Tensor:
        """How many elements are not 0."""
        return minidl.ops.count_nonzero(self, dim)

    def histogram(
        self: Tensor,
        bins: int | Tensor = 100,
        *,
        range: tuple[float, float] | None = None,
        density: bool = False,
    ) -> Histogram:
        """How many elements fall in each bin, and the bins' edges."""
        return minidl.ops.histogram(self, bins, range=range, density=density)

    def unique(
        self: Tensor,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """The distinct elements in order; if asked, also where each went, and the counts."""
        return minidl.ops.unique(self, sorted, return_inverse, return_counts, dim)

    # Linear algebra.

    def matmul(
        self: Tensor, other: Tensor, transpose_a: bool = False, transpose_b: bool = False
    ) -> Tensor:
        """The matrix product, as `@` computes it."""
        return minidl.ops.mmul(self, other, transpose_a, transpose_b)

    def mm(self: Tensor, other: Tensor) -> Tensor:
        """The product of two matrices. Unlike `@`, it takes nothing else."""
        return minidl.ops.mm(self, other)

    def addmm(
        self: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        """`beta` times this tensor, plus `alpha` times the product of two matrices."""
        return minidl.compat.functions.addmm(self, mat1, mat2, beta=beta, alpha=alpha)

    def bmm(self: Tensor, other: Tensor) -> Tensor:
        """(batch, n, k) times (batch, k, m), pair by pair. Unlike `@`, it never broadcasts."""
        return minidl.ops.bmm(self, other)

    def mv(self: Tensor, other: Tensor) -> Tensor:
        """A matrix times a vector. Unlike `@`, it takes nothing else."""
        return minidl.ops.mv(self, other)

    def dot(self: Tensor, other: Tensor) -> Tensor:
        """Multiply two vectors element by element, and add up. Nothing is conjugated."""
        return minidl.ops.dot(self, other)

    def outer(self: Tensor, other: Tensor) -> Tensor:
        """The table of every element of this vector times every element of `other`."""
        return minidl.ops.outer(self, other)

    # Shape.

    def reshape(self: Tensor, *sizes: Sizes, shape: Shape | None = None) -> Tensor:
        """Read the elements in order, and lay them out in a new shape. One size may be -1.

        >>> md.arange(6).reshape(2, -1).shape
        (2, 3)
        """
        return minidl.ops.reshape(self, *sizes, shape=shape)

    def view(self: Tensor, *sizes: Sizes, size: Shape | None = None) -> Tensor:
        """As `reshape`, for code that counts on shared memory. If it has to copy, edits are
        refused."""
        return minidl.ops.shape.view(self, *sizes, size=size)

    def expand(self: Tensor, *sizes: Sizes) -> Tensor:
        """Broadcast to a larger shape without copying. A size of -1 stays as it is."""
        return minidl.ops.shape.expand(self, *sizes)

    def view_as(self: Tensor, other: Tensor) -> Tensor:
        """A view in the shape of `other`."""
        return self.view(other.shape)

    def reshape_as(self: Tensor, other: Tensor) -> Tensor:
        """The same elements, in the shape of `other`."""
        return self.reshape(other.shape)

    def expand_as(self: Tensor, other: Tensor) -> Tensor:
        """Broadcast to the shape of `other`, without copying."""
        return self.expand(other.shape)

    def flatten(self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """Merge the axes from `start_dim` to `end_dim`, both included, into one."""
        return minidl.ops.flatten(self, start_dim, end_dim)

    def unflatten(self: Tensor, dim: int, sizes: Shape) -> Tensor:
        """Split one axis into several. One size may be -1."""
        return minidl.ops.unflatten(self, dim, sizes)

    def ravel(self: Tensor) -> Tensor:
        """All the elements along one axis."""
        return minidl.ops.ravel(self)

    def t(self: Tensor) -> Tensor:
        """Transpose a matrix. A vector stays as it is."""
        return minidl.ops.t(self)

    def contiguous(self: Tensor) -> Tensor:
        """This tensor if it lies in memory in reading order, or else a copy that does."""
        return minidl.ops.shape.contiguous(self)

    def squeeze(self: Tensor, dim: Axes = None) -> Tensor:
        """Drop the axes of size 1, or those of them that are named. An unknown size stays."""
        return minidl.ops.squeeze(self, dim)

    def unsqueeze(self: Tensor, dim: int) -> Tensor:
        """Add an axis of size 1.

        >>> md.zeros(3).unsqueeze(1).shape
        (3, 1)
        """
        return minidl.ops.unsqueeze(self, dim)

    def permute(self: Tensor, *order: Sizes, axes: tuple[int, ...] | None = None) -> Tensor:
        """Put the axes in a new order.

        >>> md.zeros(2, 3, 4).permute(2, 0, 1).shape
        (4, 2, 3)
        """
        return minidl.ops.permute(self, *order, axes=axes)

    def transpose(self: Tensor, dim0: int, dim1: int) -> Tensor:
        """Swap two axes."""
        return minidl.ops.transpose(self, dim0, dim1)

    def movedim(
        self: Tensor, source: int | Sequence[int], destination: int | Sequence[int]
    ) -> Tensor:
        """Move some axes to new places. The others keep their order."""
        return minidl.ops.movedim(self, source, destination)

    def repeat(self: Tensor, *repeats: Sizes) -> Tensor:
        """Copy the whole tensor, so many times along each axis."""
        return minidl.ops.arrange.repeat(self, *repeats)

    def tile(self: Tensor, *repeats: Sizes, dims: Shape | None = None) -> Tensor:
        """As `repeat`, but leading axes that have no count are kept as they are."""
        return minidl.ops.tile(self, *repeats, dims=dims)

    def repeat_interleave(self: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
        """Repeat each element on the spot, as in [1, 1, 2, 2]. Each may have its own count."""
        return minidl.ops.repeat_interleave(self, repeats, dim)

    def roll(
        self: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
    ) -> Tensor:
        """Shift along some axes, or else in reading order. What leaves one end wraps round."""
        return minidl.ops.roll(self, shifts, dims)

    def flip(self: Tensor, *which: Sizes, dims: Sequence[int] | None = None) -> Tensor:
        """A copy with the order reversed along some axes."""
        return minidl.ops.flip(self, *which, dims=dims)

    def tril(self: Tensor, diagonal: int = 0) -> Tensor:
        """Keep the lower triangle of each matrix, and put 0 above the diagonal."""
        return minidl.ops.tril(self, diagonal)

    def triu(self: Tensor, diagonal: int = 0) -> Tensor:
        """Keep the upper triangle of each matrix, and put 0 below the diagonal."""
        return minidl.ops.triu(self, diagonal)

    def diag(self: Tensor, diagonal: int = 0) -> Tensor:
        """From a vector, a matrix with it on the diagonal. From a matrix, its diagonal."""
        return minidl.ops.diag(self, diagonal)

    def diagonal(self: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
        """A view of one diagonal of the matrices that two axes form. It becomes the last axis."""
        return minidl.ops.diagonal(self, offset, dim1, dim2)

    def split(
        self: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
    ) -> tuple[Tensor, ...]:
        """Cut into views of one size, of which the last may be shorter, or of the listed sizes."""
        return minidl.ops.split(self, split_size_or_sections, dim)

    def chunk(self: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """Cut into at most `chunks` views of one size. The last may be shorter."""
        return minidl.ops.chunk(self, chunks, dim)

    def tensor_split(
        self: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0
    ) -> tuple[Tensor, ...]:
        """Cut into exactly so many views, of nearly one size, or else at the listed positions."""
        return minidl.ops.tensor_split(self, indices_or_sections, dim)

    def unbind(self: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
        """One view for each position along an axis, which the views no longer have."""
        return minidl.ops.unbind(self, dim)

    @property
    def T(self: Tensor) -> Tensor:
        """A view with the axes in reverse order: for a matrix, its transpose."""
        return minidl.ops.shape.reverse_axes(self)

    @property
    def mT(self: Tensor) -> Tensor:
        """A view with each matrix of a batch transposed."""
        return minidl.ops.shape.matrix_transpose(self)

    @property
    def real(self: Tensor) -> Tensor:
        """The real part."""
        return minidl.ops.real(self)

    @property
    def imag(self: Tensor) -> Tensor:
        """The imaginary part."""
        return minidl.ops.imag(self)

    # Indexing.

    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        """The view of `length` positions along an axis, from `start` on."""
        return minidl.ops.narrow(self, dim, start, length)

    def select(self: Tensor, dim: int, index: int) -> Tensor:
        """The view at one position along an axis."""
        return minidl.ops.select(self, dim, index)

    def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """The rows, or the slices along another axis, that a vector of indices names."""
        return minidl.ops.index_select(self, dim, index)

    def gather(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """Pick along one axis. For dim=1, out[i, j] is self[i, index[i, j]].

        >>> md.tensor([[1, 2], [3, 4]]).gather(1, md.tensor([[1], [0]])).tolist()
        [[2], [3]]
        """
        return minidl.ops.gather(self, dim, index)

    def masked_select(self: Tensor, mask: Tensor) -> Tensor:
        """The elements where the mask is True, as a vector. The two broadcast together."""
        return minidl.ops.masked_select(self, mask)

    def scatter(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Operand | None = None,
        *,
        value: Operand | None = None,
    ) -> Tensor:
        """A copy of this tensor in which, for axis 1, [i, index[i, j]] is src[i, j], or else one
        `value`."""
        return minidl.ops.scatter(self, dim, index, src, value=value)

    def scatter_add(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """As `scatter`, but adding to what is there. A place named twice gets both."""
        return minidl.ops.scatter_add(self, dim, index, src)

    def index_add(
        self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand | None = None
    ) -> Tensor:
        """A copy of this tensor, with slice i of `source` (times alpha) added to its slice
        index[i]."""
        return minidl.ops.index_add(self, dim, index, source, alpha=alpha)

    def index_fill(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
        """A copy of this tensor, with one value in the slices that a vector of indices names."""
        return minidl.ops.index_fill(self, dim, index, value)

    def nonzero(self: Tensor, *, as_tuple: bool = False) -> Any:
        """The position of each element that is not 0: one a row, or as one tensor for each axis."""
        return minidl.ops.nonzero(self, as_tuple=as_tuple)

    # In place.

    def add_(self: Tensor, other: Operand, *, alpha: Operand | None = None) -> Tensor:
        """Store the result of `add` in this tensor, and return it.

        >>> md.ones(2).add_(md.ones(2), alpha=3)
        tensor([4., 4.])
        """
        return minidl.engine.edit(self, minidl.ops.arithmetic.add_scaled, other, alpha=alpha)

    def sub_(self: Tensor, other: Operand, *, alpha: Operand | None = None) -> Tensor:
        """Store the result of `sub` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.arithmetic.sub_scaled, other, alpha=alpha)

    def div_(self: Tensor, other: Operand, *, rounding_mode: Rounding = None) -> Tensor:
        """Store the result of `div` in this tensor, and return it."""
        return minidl.engine.edit(
            self, minidl.ops.arithmetic.div_rounded, other, rounding_mode=rounding_mode
        )

    def mul_(self: Tensor, other: Operand) -> Tensor:
        """Store the result of `mul` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.mul, other)

    def neg_(self: Tensor) -> Tensor:
        """Store the result of `neg` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.neg)

    def pow_(self: Tensor, exponent: Operand) -> Tensor:
        """Store the result of `pow` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.pow, exponent)

    def square_(self: Tensor) -> Tensor:
        """Store the result of `square` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.square)

    def reciprocal_(self: Tensor) -> Tensor:
        """Store the result of `reciprocal` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.reciprocal)

    def floor_divide_(self: Tensor, other: Operand) -> Tensor:
        """Store the result of `floor_divide` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.floor_divide, other)

    def remainder_(self: Tensor, other: Operand) -> Tensor:
        """Store the result of `remainder` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.remainder, other)

    def fmod_(self: Tensor, other: Operand) -> Tensor:
        """Store the result of `fmod` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.compat.functions.fmod, other)

    def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
        """Store the result of `addcmul` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.addcmul, tensor1, tensor2, value=value)

    def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
        """Store the result of `addcdiv` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.addcdiv, tensor1, tensor2, value=value)

    def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
        """Store the result of `lerp` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.lerp, end, weight)

    def exp_(self: Tensor) -> Tensor:
        """Store the result of `exp` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.exp)

    def log_(self: Tensor) -> Tensor:
        """Store the result of `log` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.log)

    def sqrt_(self: Tensor) -> Tensor:
        """Store the result of `sqrt` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.sqrt)

    def rsqrt_(self: Tensor) -> Tensor:
        """Store the result of `rsqrt` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.rsqrt)

    def sin_(self: Tensor) -> Tensor:
        """Store the result of `sin` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.sin)

    def cos_(self: Tensor) -> Tensor:
        """Store the result of `cos` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.cos)

    def tanh_(self: Tensor) -> Tensor:
        """Store the result of `tanh` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.tanh)

    def sigmoid_(self: Tensor) -> Tensor:
        """Store the result of `sigmoid` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.sigmoid)

    def relu_(self: Tensor) -> Tensor:
        """Store the result of `relu` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.relu)

    def abs_(self: Tensor) -> Tensor:
        """Store the result of `abs` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.abs)

    def sign_(self: Tensor) -> Tensor:
        """Store the result of `sign` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.sign)

    def floor_(self: Tensor) -> Tensor:
        """Store the result of `floor` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.floor)

    def ceil_(self: Tensor) -> Tensor:
        """Store the result of `ceil` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.ceil)

    def round_(self: Tensor, decimals: int = 0) -> Tensor:
        """Store the result of `round` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.round, decimals)

    def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Store the result of `clamp` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.clamp, min, max)

    def clamp_min_(self: Tensor, min: Operand) -> Tensor:
        """Store the result of `clamp_min` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.clamp_min, min)

    def clamp_max_(self: Tensor, max: Operand) -> Tensor:
        """Store the result of `clamp_max` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.clamp_max, max)

    def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """Store the result of `masked_fill` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.masked_fill, mask, value)

    def tril_(self: Tensor, diagonal: int = 0) -> Tensor:
        """Store the result of `tril` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.tril, diagonal)

    def triu_(self: Tensor, diagonal: int = 0) -> Tensor:
        """Store the result of `triu` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.triu, diagonal)

    def scatter_(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Operand | None = None,
        *,
        value: Operand | None = None,
    ) -> Tensor:
        """Store the result of `scatter` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.scatter, dim, index, src, value=value)

    def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """Store the result of `scatter_add` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.scatter_add, dim, index, src)

    def index_add_(
        self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand | None = None
    ) -> Tensor:
        """Store the result of `index_add` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.index_add, dim, index, source, alpha=alpha)

    def index_fill_(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
        """Store the result of `index_fill` in this tensor, and return it."""
        return minidl.engine.edit(self, minidl.ops.index_fill, dim, index, value)

    def squeeze_(self: Tensor, dim: Axes = None) -> Tensor:
        """Give this tensor the shape that `squeeze` would, and return it."""
        return minidl.ops.inplace.reshape_in_place(self, minidl.ops.squeeze, dim)

    def unsqueeze_(self: Tensor, dim: int) -> Tensor:
        """Give this tensor the shape that `unsqueeze` would, and return it."""
        return minidl.ops.inplace.reshape_in_place(self, minidl.ops.unsqueeze, dim)

    def copy_(self: Tensor, source: Operand, non_blocking: bool = False) -> Tensor:
        """Overwrite this tensor with `source`, broadcast to its shape and cast to its dtype."""
        return minidl.ops.inplace.copy_(self, source)

    def fill_(self: Tensor, value: Operand) -> Tensor:
        """Set every element to one value."""
        return minidl.ops.inplace.fill_(self, value)

    def fill_diagonal_(self: Tensor, fill_value: Operand) -> Tensor:
        """Set the main diagonal of a matrix to one value."""
        return minidl.ops.inplace.fill_diagonal_(self, fill_value)

    def zero_(self: Tensor) -> Tensor:
        """Set every element to 0."""
        return self.copy_(0)

    def normal_(
        self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Seed = None
    ) -> Tensor:
        """Fill this tensor with normal draws."""
        return minidl.ops.random.normal_(self, mean, std, generator=generator)

    def uniform_(self: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Seed = None) -> Tensor:
        """Fill with uniform draws from a to b."""
        return minidl.ops.random.uniform_(self, a, b, generator=generator)

    def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Seed = None) -> Tensor:
        """Fill this tensor with waiting times, whose mean is 1 / lambd."""
        return minidl.ops.random.exponential_(self, lambd, generator=generator)

    def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Seed = None) -> Tensor:
        """Fill this tensor with 1s, each with probability p, and 0s."""
        return minidl.ops.random.bernoulli_(self, p, generator=generator)

    def random_(self: Tensor, low: int, to: int | None = None, *, generator: Seed = None) -> Tensor:
        """Fill this tensor with whole numbers: random_(high) or random_(low, high), with `high`
        left out."""
        return minidl.ops.random.random_(self, low, to, generator=generator)

    # New tensors.

    def bernoulli(self: Tensor, p: float | None = None, *, generator: Seed = None) -> Tensor:
        """For each element, 1 with that probability (or with `p`, if given), and otherwise 0."""
        return minidl.ops.bernoulli(self, p, generator=generator)

    def multinomial(
        self: Tensor, num_samples: int, replacement: bool = False, *, generator: Seed = None
    ) -> Tensor:
        """Draw positions, each as likely as its share of the row's weight."""
        return minidl.ops.multinomial(self, num_samples, replacement, generator=generator)

    def new(self: Tensor, *data: Any) -> Tensor:
        """How old courses write `new_zeros(2, 3)` and `new_tensor([1, 2])`."""
        return minidl.ops.creation.new(self, *data)

    def new_tensor(self: Tensor, data: Operand, **options: Any) -> Tensor:
        """A copy of `data`, with this tensor's dtype."""
        return minidl.ops.tensor(data, **minidl.ops.creation.like(self, options))

    def new_zeros(self: Tensor, *sizes: Sizes, **options: Any) -> Tensor:
        """Zeros, with this tensor's dtype."""
        return minidl.ops.zeros(*sizes, **minidl.ops.creation.like(self, options))

    def new_ones(self: Tensor, *sizes: Sizes, **options: Any) -> Tensor:
        """Ones, with this tensor's dtype."""
        return minidl.ops.ones(*sizes, **minidl.ops.creation.like(self, options))

    def new_full(self: Tensor, size: Shape, fill_value: Operand, **options: Any) -> Tensor:
        """One value everywhere, with this tensor's dtype."""
        return minidl.ops.full(size, fill_value, **minidl.ops.creation.like(self, options))

    # Size, layout and device.

    def size(self: Tensor, dim: int | None = None) -> Any:
        """The shape, or the size of one axis."""
        if dim is None:
            return convert.Sizes(self.shape) if self.spec.is_known else self.shape
        return self.shape[rules.axis(dim, self.ndim)]

    def dim(self: Tensor) -> int:
        """The number of axes."""
        return self.ndim

    def numel(self: Tensor) -> Any:
        """The number of elements."""
        return self.spec.numel

    def element_size(self: Tensor) -> int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    def data_ptr(self: Tensor) -> int:
        """Where in memory the first element lies. A view that starts there has the same answer."""
        return int(views.array_of(self).ctypes.data)

    def stride(self: Tensor, dim: int | None = None) -> Any:
        """For each axis, or for one, how many elements apart in memory its neighbours are."""
        return minidl.ops.shape.stride(self, dim)

    def is_contiguous(self: Tensor) -> bool:
        """Whether the elements lie in memory in reading order, with no gaps."""
        return minidl.ops.shape.is_contiguous(self)

    def is_floating_point(self: Tensor) -> bool:
        """Whether the dtype is float32 or float64."""
        return self.dtype.kind == "f"

    def is_complex(self: Tensor) -> bool:
        """Whether the dtype is complex64 or complex128."""
        return self.dtype.kind == "c"

    def cpu(self: Tensor) -> Tensor:
        """This tensor itself, which is on the CPU already."""
        return self

    def cuda(self: Tensor, *where: Any, **options: Any) -> Tensor:
        """Raise, and say that minidl runs on the CPU only."""
        return self.to("cuda")

    @property
    def device(self: Tensor) -> Device:
        """Where this tensor lives: always on the CPU."""
        return minidl.ops.casts.CPU

    def to(
        self: Tensor,
        *targets: Any,
        dtype: DTypeLike = None,
        device: object = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> Tensor:
        """With a dtype, or with another tensor's dtype. If nothing changes, this tensor itself."""
        return minidl.ops.casts.to(
            self, *targets, dtype=dtype, device=device, non_blocking=non_blocking, copy=copy
        )

    def type_as(self: Tensor, other: Tensor, **options: Any) -> Tensor:
        """With the dtype of `other`. The options are those of `to`."""
        return self.to(other, **options)

    is_cpu = True
    is_cuda = is_mps = is_xpu = False

    # The operators that are one of those methods.
    __neg__, __abs__, __invert__ = neg, abs, bitwise_not
    __lt__, __le__, __gt__, __ge__ = lt, le, gt, ge
    __pow__, __floordiv__, __mod__ = pow, floor_divide, remainder
    __and__, __or__, __xor__ = bitwise_and, bitwise_or, bitwise_xor
    __iadd__, __isub__, __imul__, __itruediv__ = add_, sub_, mul_, div_
    __ipow__, __ifloordiv__, __imod__ = pow_, floor_divide_, remainder_

    # PyTorch's other names for the same methods.
    clip, clip_, swapaxes, broadcast_to = clamp, clamp_, transpose, expand
    new_empty, ndimension, nelement = new_zeros, dim, numel

    if not TYPE_CHECKING:  # or mypy would accept any name

        def __getattr__(self, name):
            raise AttributeError(no_tensor_attribute(type(self), name), name=name, obj=self)

    # The ops that the features of the engine need, and reach through these.

    def _with_lod_of(self: Tensor, node: Node) -> Tensor:
        return minidl.ops.casts.with_lod_of(self, node)

    def _replaced_by(self: Tensor, new: Tensor) -> Tensor:
        return minidl.ops.index.put(self, new, [])

    def _overwritten_by(self: Tensor, new: Tensor) -> Tensor:
        return minidl.ops.inplace.overwrite(self, new)

    def _receive(self: Tensor, result: Tensor) -> Tensor:
        return minidl.engine.receive(self, result)

    @staticmethod
    def _from_size(size: Size) -> Tensor:
        return minidl.ops.creation.size_value(size=size)

    @staticmethod
    def _detach_op() -> Op:
        return minidl.ops.casts.detach_op
