"""Run the same code on minidl and on PyTorch, and compare values, shapes, dtypes and gradients.

@given(arrays())
def test_exp(torch, x):
    agree(torch, lambda T, x: T.exp(x), x)
"""

import warnings

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minidl as md

INTEGERS = ("uint8", "int32", "int64")
FLOATS = ("float32", "float64")
COMPLEX = ("complex64", "complex128")
DTYPES = ("bool", *INTEGERS, *FLOATS, *COMPLEX)
EDGES = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, np.inf, -np.inf, np.nan)


def shapes(min_dims=0, max_dims=3, min_side=0, max_side=4):
    """Small shapes, 0-d and empty ones included."""
    return hnp.array_shapes(
        min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side
    )


@st.composite
def arrays(draw, shape=None, dtypes=FLOATS, edges=False):
    """An array whose axes lie in memory in any order. With `edges`: ties, zeros, inf and NaN."""
    shape = shape if isinstance(shape, tuple) else draw(shapes() if shape is None else shape)
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    if dtype.kind in "fc":
        values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
        if edges:
            values = np.where(rng.random(shape) < 0.6, rng.choice(EDGES, shape), values)
    else:
        values = rng.integers(-4 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 5, shape)
    order = draw(st.permutations(range(len(shape))))
    return np.array(np.transpose(values, order), dtype, order="C").transpose(np.argsort(order))


@st.composite
def broadcastable(draw, count=2, **options):
    """Some arrays that broadcast together."""
    drawn = draw(
        hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, min_side=0, max_side=3)
    )
    return [draw(arrays(shape, **options)) for shape in drawn.input_shapes]


def axis_of(array):
    return st.integers(-max(array.ndim, 1), max(array.ndim, 1) - 1)


def as_array(value):
    if hasattr(value, "resolve_conj"):
        value = value.resolve_conj().resolve_neg()
    return value.detach().numpy() if hasattr(value, "detach") else np.asarray(value)


def tensor_like(T, array, gradient=True):
    """A leaf of the library T with the array's values and its order in memory."""
    order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    packed = T.tensor(np.array(array.transpose(order), order="C"))
    x = packed.permute(np.argsort(order).tolist()).detach()
    return x.requires_grad_(gradient and array.dtype.kind in "fc")


def outcome(T, fn, inputs, gradient=True):
    """The results of fn, and then the gradient of each array among the inputs."""
    xs = [tensor_like(T, x, gradient) if isinstance(x, np.ndarray) else x for x in inputs]
    results = fn(T, *xs)
    results = list(results) if isinstance(results, tuple | list) else [results]
    found = {f"result {i}": as_array(y).copy() for i, y in enumerate(results)}
    terms = []
    for i, y in enumerate(results):
        if getattr(y, "requires_grad", False):  # unequal weights show a misplaced gradient
            real, imag = np.random.default_rng(i).normal(size=(2, *y.shape))
            values = as_array(y)
            weights = real + 1j * imag if values.dtype.kind == "c" else real
            terms.append((y * T.tensor(np.array(weights, values.dtype))).sum().real)
    if terms:
        sum(terms).backward()
    for i, x in enumerate(xs):
        if getattr(x, "requires_grad", False):
            found[f"gradient {i}"] = as_array(T.zeros_like(x) if x.grad is None else x.grad)
    return found


def assert_alike(got, expected, tolerance=None):
    assert got.keys() == expected.keys()
    if tolerance is None:
        is_single = any(a.dtype in (np.float32, np.complex64) for a in expected.values())
        tolerance = 1e-4 if is_single else 1e-10
    for name, theirs in expected.items():
        assert (got[name].shape, got[name].dtype) == (theirs.shape, theirs.dtype), name
        np.testing.assert_allclose(got[name], theirs, tolerance, tolerance / 10, err_msg=name)


def agree(torch, fn, *inputs, gradient=True, tolerance=None, may_refuse=False):
    """Assert that fn(T, *tensors) is the same for both libraries. Arrays become leaves.

    With `may_refuse`, the call may also be one that PyTorch refuses. Then minidl must too.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = outcome(torch, fn, inputs, gradient)
        except (RuntimeError, IndexError, TypeError, ValueError) as refusal:
            if not may_refuse:
                raise
            try:
                got = outcome(md, fn, inputs, gradient)
            except md.MinidlError:
                return
            raise AssertionError(f"PyTorch refuses this, but minidl gives {got}") from refusal
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", md.MistakeWarning)  # random shapes look like mistakes
        assert_alike(outcome(md, fn, inputs, gradient), expected, tolerance)
