"""Random tensors. Each kernel is a pure function of its seed."""

import math
from typing import Annotated, Any

import numpy as np

from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.attributes import at_least, between
from minidl.core.features.random import Generator
from minidl.engine import Array, DType, Shape, Spec, Tensor, dt, function, op, rules
from minidl.ops.checks import require
from minidl.ops.creation import as_shape, finished, full, like, new_spec

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm",
]  # fmt: skip

Seed = int | Generator | None


def _stream(seed: Any) -> np.random.Generator:
    """By the time that a kernel runs, `apply` has put a number in place of a Generator."""
    return np.random.default_rng(seed)


def _inexact_spec(shape: Shape, dtype: DType, seed: Seed) -> Spec:
    if dtype not in dt.INEXACT:
        raise DTypeError(f"It draws floats, not {dtype}. For whole numbers, use randint.")
    return new_spec(shape, dtype)


def _dtype(given: Any, default: DType) -> DType:
    return default if given is None else dt.as_dtype(given)


@op(name="randn", infer=_inexact_spec, random=True)
def _randn(*, shape: tuple[int, ...], dtype: DType, seed: Seed = None) -> Any:
    """Draws from the normal distribution, with mean 0 and variance 1.

    >>> md.randn(2, 3).shape
    (2, 3)
    """
    draw: Any = _stream(seed).standard_normal
    if dtype.kind == "c":  # each part has half of the variance
        return (draw(shape) + 1j * draw(shape)).astype(dtype) * math.sqrt(0.5)
    return draw(shape, dtype)


def randn(
    *sizes: Any,
    size: Shape | None = None,
    dtype: Any = None,
    generator: Seed = None,
    **options: Any,
) -> Tensor:
    """Draws from the normal distribution, with mean 0 and variance 1."""
    draws = _randn(shape=as_shape(sizes, size), dtype=_dtype(dtype, dt.float32), seed=generator)
    return finished(draws, **options)


@op(name="rand", infer=_inexact_spec, random=True)
def _rand(*, shape: tuple[int, ...], dtype: DType, seed: Seed = None) -> Any:
    """Uniform draws from [0, 1).

    >>> md.rand(2) < 1
    tensor([ True,  True])
    """
    draw: Any = _stream(seed).random
    if dtype.kind == "c":
        return (draw(shape) + 1j * draw(shape)).astype(dtype)
    return draw(shape, dtype)


def rand(
    *sizes: Any,
    size: Shape | None = None,
    dtype: Any = None,
    generator: Seed = None,
    **options: Any,
) -> Tensor:
    """Uniform draws from [0, 1)."""
    draws = _rand(shape=as_shape(sizes, size), dtype=_dtype(dtype, dt.float32), seed=generator)
    return finished(draws, **options)


@op(name="randint", infer=new_spec, random=True)
def _randint(
    *, low: int, high: int, shape: tuple[int, ...], dtype: DType, seed: Seed = None
) -> Any:
    """Whole numbers from `low` up to, but not including, `high`, all equally likely.

    >>> md.randint(3, 4, (2,))
    tensor([3, 3])
    """
    if low >= high:
        raise ArgumentError(f"low must be less than high, but they are {low} and {high}.")
    if np.array([low, high - 1]).astype(dtype).tolist() != [low, high - 1]:
        raise DTypeError(f"{dtype} cannot hold every number from {low} to {high - 1}.")
    return _stream(seed).integers(low, high, shape).astype(dtype)


def randint(
    low: Any = 0,
    high: Any = None,
    size: Any = None,
    *,
    dtype: Any = None,
    generator: Seed = None,
    **options: Any,
) -> Tensor:
    """randint(high, size) or randint(low, high, size): whole numbers, with `high` left out."""
    if size is None and isinstance(high, tuple | list):
        high, size = None, high
    if size is None:
        raise ArgumentError("randint needs a size, as a tuple: randint(0, 10, (3,)).")
    low, high = as_shape((0, low) if high is None else (low, high))
    dtype = _dtype(dtype, dt.int64)
    draws = _randint(low=low, high=high, shape=as_shape((size,)), dtype=dtype, seed=generator)
    return finished(draws, **options)


@function
def rand_like(x: Tensor, **options: Any) -> Tensor:
    """Uniform draws from [0, 1), with the shape and dtype of x."""
    return rand(x.shape, **like(x, options))


@function
def randn_like(x: Tensor, **options: Any) -> Tensor:
    """Normal draws, with the shape and dtype of x."""
    return randn(x.shape, **like(x, options))


@function
def randint_like(x: Tensor, low: int = 0, high: int | None = None, **options: Any) -> Tensor:
    """Whole numbers, with the shape and dtype of x."""
    return randint(low, high, x.shape, **like(x, options))


def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Shape | None = None,
    *,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Normal draws. The mean and the standard deviation are numbers, or tensors of them."""
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    rule = "normal: the standard deviation must be at least 0"
    if isinstance(std, Tensor):
        require(rule, lambda spread: spread >= 0, std)
    elif not np.all(std >= 0):
        raise ArgumentError(f"{rule}.")
    if size is None:
        if not tensors:
            raise ArgumentError("normal needs a size, as in normal(0, 1, size=(3,)).")
        size = rules.broadcast_shapes(*(x.shape for x in tensors))
    noise = randn(size, **(like(tensors[0], options) if tensors else options))
    draws = (noise * std + mean).detach()  # as in PyTorch, no gradient passes through a draw
    return finished(draws, requires_grad=requires_grad)


@op(name="randperm", infer=lambda n, seed: new_spec((n,), dt.int64), random=True)
def _randperm(*, n: int, seed: Seed = None) -> Array:
    """The numbers from 0 to n - 1, shuffled.

    >>> sorted(md.randperm(3).tolist())
    [0, 1, 2]
    """
    return _stream(seed).permutation(n)


def randperm(n: int, *, dtype: Any = None, generator: Seed = None, **options: Any) -> Tensor:
    """The numbers from 0 to n - 1, shuffled."""
    return finished(_randperm(n=as_shape((n,))[0], seed=generator).to(dtype), **options)


@op(name="bernoulli", infer=rules.same_as_input, dtypes=dt.FLOATS, random=True, constant=["p"])
def _bernoulli(p: Array, /, seed: Seed = None) -> Any:
    """For each element, 1 with that probability, and otherwise 0.

    >>> md.bernoulli(md.tensor([0.0, 1.0]))
    tensor([0., 1.])
    """
    if not np.all((p >= 0) & (p <= 1)):
        raise ArgumentError(f"Probabilities lie from 0 to 1, not from {p.min()} to {p.max()}.")
    return (_stream(seed).random(p.shape) < p).astype(p.dtype)


@function
def bernoulli(x: Tensor, p: float | None = None, *, generator: Seed = None) -> Tensor:
    """For each element, 1 with that probability (or with `p`, if given), and otherwise 0."""
    return _bernoulli(x if p is None else full(x.shape, float(p)), seed=generator).to(x.dtype)


def _multinomial_spec(weights: Spec, count: int, replacement: bool, seed: Seed) -> Spec:
    if weights.ndim not in (1, 2):
        raise ShapeError("It takes a vector of weights, or a matrix with one such vector a row.")
    return Spec((*weights.shape[:-1], count), dt.int64)


@op(name="multinomial", infer=_multinomial_spec, dtypes=dt.FLOATS, random=True)
def _multinomial(
    weights: Array,
    /,
    count: Annotated[int, at_least(1)],
    replacement: bool = False,
    seed: Seed = None,
) -> Array:
    """Draw positions, each as likely as its share of the row's weight.

    >>> md.multinomial(md.tensor([0.0, 0.0, 5.0]), 1)
    tensor([2])
    """
    if not np.all((weights >= 0) & (weights < np.inf)):
        raise ArgumentError("A weight is negative, infinite or NaN. Logits need a softmax first.")
    if np.any(np.count_nonzero(weights, axis=-1) < (1 if replacement else count)):
        raise ArgumentError(f"There are too few weights above 0 to draw {count} from.")
    rng = _stream(seed)
    if not replacement:
        # A race: each position waits a random time, shorter for more weight. The first ones win.
        waits = rng.standard_exponential(weights.shape) / np.abs(weights)  # abs, for -0.0
        return np.argsort(waits, axis=-1)[..., :count].copy()
    edges = np.cumsum(np.atleast_2d(weights), axis=-1, dtype=np.float64)
    draws = [np.searchsorted(row / row[-1], rng.random(count), side="right") for row in edges]
    return np.array(draws, np.int64).reshape(*weights.shape[:-1], count)


@function
def multinomial(
    x: Tensor, num_samples: int, replacement: bool = False, *, generator: Seed = None
) -> Tensor:
    """Draw positions, each as likely as its share of the row's weight."""
    return _multinomial(x, count=num_samples, replacement=replacement, seed=generator)


def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Seed = None) -> Tensor:
    """Fill x with normal draws."""
    return x.copy_(normal(mean, std, x.shape, dtype=x.dtype, generator=generator))


def uniform_(x: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Seed = None) -> Tensor:
    """Fill x with uniform draws from a to b."""
    if not a <= b:
        raise ArgumentError(f"uniform_ draws from a up to b, but a={a} is above b={b}.")
    return x.copy_(rand_like(x, generator=generator) * (b - a) + a)


def exponential_(x: Tensor, lambd: float = 1.0, *, generator: Seed = None) -> Tensor:
    """Fill x with waiting times, whose mean is 1 / lambd."""
    if x.dtype not in dt.FLOATS:
        raise DTypeError(f"exponential_ draws floats, not {x.dtype}.")
    if not lambd > 0:
        raise ArgumentError(f"exponential_ needs a rate above 0, not lambd={lambd}.")
    # In float32 one draw in 17 million would be exactly 0, and code divides by these.
    uniform = rand(x.shape, dtype=dt.float64, generator=generator)
    return x.copy_((-uniform).log1p() / -lambd)


def bernoulli_(x: Tensor, p: Any = 0.5, *, generator: Seed = None) -> Tensor:
    """Fill x with 1s, each with probability p, and 0s."""
    chances = p.expand(x.shape) if isinstance(p, Tensor) else full(x.shape, float(p))
    return x.copy_(_bernoulli(chances, seed=generator))


def random_(x: Tensor, low: int, to: int | None = None, *, generator: Seed = None) -> Tensor:
    """Fill x with whole numbers: random_(high) or random_(low, high), with `high` left out."""
    return x.copy_(randint_like(x, low, to, generator=generator))


# Always recorded, so that a replay draws it from its seed and need not keep it.
@op(infer=new_spec, random=True, always_recorded=True, result="mask")
def dropout_mask(
    *,
    shape: tuple[int, ...],
    dtype: DType,
    p: Annotated[float, between(0, 1)],
    training: bool = True,
    seed: Seed = None,
) -> Array:
    """In training, 0 with probability p and 1 / (1 - p) otherwise. In eval mode, all ones.

    >>> md.registry["dropout_mask"](shape=(2,), dtype=md.float32, p=0.5, training=False)
    tensor([1., 1.])
    """
    if not training or p == 1:
        return np.full(shape, not training, dtype)
    kept = _stream(seed).random(shape, np.float32) >= p
    return np.asarray(kept * dtype.type(1 / (1 - p)))
