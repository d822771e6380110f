"""Every elementwise function against PyTorch: values, dtypes and gradients."""

import itertools
import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
from tests.peers import COMPLEX, DTYPES, EDGES, FLOATS, agree, arrays, broadcastable

ANALYTIC = [
    "neg",
    "conj",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "square",
    "sigmoid",
    "tanh",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "abs",
    "real",
]
UNARY = [
    *ANALYTIC,
    *[
        "relu",
        "erf",
        "sign",
        "floor",
        "ceil",
        "round",
        "trunc",
        "nan_to_num",
        "isnan",
        "isinf",
        "isfinite",
        "logical_not",
        "bitwise_not",
    ],
]
ARITHMETIC = ["add", "sub", "mul", "div", "pow"]
BINARY = [
    *ARITHMETIC,
    *[
        "remainder",
        "floor_divide",
        "maximum",
        "minimum",
        "atan2",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        "logical_and",
        "logical_or",
        "logical_xor",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
    ],
]
OPERATORS = [
    "add",
    "sub",
    "mul",
    "truediv",
    "pow",
    "floordiv",
    "mod",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "and_",
    "or_",
    "xor",
]
FOR_FLOATS = [name for name in UNARY + BINARY if not name.startswith("bitwise")]
few = settings(max_examples=6)


def calling(name):
    return lambda T, x, *others: (
        [getattr(T, name)(x, *others)] + ([] if name == "real" else [getattr(x, name)(*others)])
    )


def has_gradient(name):
    return name not in ("floor_divide", "floordiv")  # in PyTorch, backward through it raises


def sample(dtype, shape=(3,)):
    return np.resize([3, 1, 2], shape).astype(dtype)


@pytest.mark.parametrize("name", [name for name in UNARY if name in FOR_FLOATS])
@few
@given(data=st.data())
def test_unary(torch, name, data):
    dtypes = FLOATS + COMPLEX if name in ANALYTIC else FLOATS
    agree(torch, calling(name), data.draw(arrays(dtypes=dtypes)))


@pytest.mark.parametrize("name", [name for name in BINARY if name in FOR_FLOATS])
@few
@given(data=st.data())
def test_binary_with_broadcasting(torch, name, data):
    pair = data.draw(broadcastable(dtypes=FLOATS + COMPLEX if name in ARITHMETIC else FLOATS))
    agree(torch, calling(name), *pair, gradient=has_gradient(name))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FOR_FLOATS)
def test_at_kinks_zeros_infinities_and_nan(torch, name, dtype):
    rows = itertools.product((*EDGES, 1.5, -2.5, 900, -900), repeat=1 if name in UNARY else 2)
    agree(torch, calling(name), *np.array(list(rows), dtype).T, gradient=has_gradient(name))


@pytest.mark.parametrize("number", [0, 1, 2, 3, -1, -2, 0.5, -0.5, 2.0, 2.5, 0.0])
def test_powers_with_a_number(torch, number):
    x = np.array([*EDGES, -2.5])
    agree(torch, lambda T, x: x**number, x)
    agree(torch, lambda T, x: number**x, x)


def assert_same_where_pytorch_answers(torch, fn, *inputs):
    try:
        fn(torch, *(torch.tensor(x) if isinstance(x, np.ndarray) else x for x in inputs))
    except (RuntimeError, TypeError):
        return 0
    agree(torch, fn, *inputs, gradient=False)
    return 1


@pytest.mark.parametrize("name", UNARY)
def test_unary_on_every_dtype(torch, name):
    assert sum(assert_same_where_pytorch_answers(torch, calling(name), sample(d)) for d in DTYPES)


@pytest.mark.parametrize("name", BINARY)
def test_promotion_of_every_pair_of_dtypes(torch, name):
    fn = lambda T, a, b: getattr(T, name)(a, b)  # noqa: E731
    pairs = itertools.product(DTYPES, DTYPES, [((3,), (3,)), ((3,), ()), ((), ())])
    inputs = [(sample(a, left), sample(b, right)) for a, b, (left, right) in pairs]
    assert sum(assert_same_where_pytorch_answers(torch, fn, *pair) for pair in inputs)


@pytest.mark.parametrize("name", OPERATORS)
def test_promotion_with_every_kind_of_number(torch, name):
    apply, answered = getattr(operator, name), 0
    numbers = (True, 2, 2.0, 1.5, 2j, np.float64(1.5), np.int64(2))
    for dtype, shape, number in itertools.product(DTYPES, [(), (3,)], numbers):
        if name == "pow" and dtype == "bool" and number is True:
            continue  # minidl has no powers of bool by bool
        for fn in (lambda T, x, n: apply(x, n), lambda T, x, n: apply(n, x)):
            answered += assert_same_where_pytorch_answers(torch, fn, sample(dtype, shape), number)
    assert answered


@pytest.mark.parametrize("limits", [(0, None), (None, 1), (0, 1), (-1.0, 0.5), (1, 0), (1, 1)])
def test_clamp_between_numbers(torch, limits):
    agree(torch, lambda T, x: x.clamp(*limits), np.array(EDGES))
    agree(torch, lambda T, x: T.clip(x, min=limits[0], max=limits[1]), np.arange(-2, 3))


def test_clamp_between_tensors(torch):
    columns = np.array(list(itertools.product([0, 1, 2, np.nan, np.inf], repeat=3))).T
    agree(torch, lambda T, x, a, b: x.clamp(a, b), *columns)
    agree(torch, lambda T, x, a, b: [x.clamp(min=a), x.clamp(max=b)], *columns)
    agree(torch, lambda T, x, a, b: [x.clamp_min(a), x.clamp_max(b)], *columns)


@given(broadcastable(3, dtypes=("int64", *FLOATS), edges=True))
def test_where_and_masked_fill(torch, triple):
    agree(torch, lambda T, c, a, b: [T.where(c > 0, a, b), a.where(c > 0, b)], *triple)
    agree(torch, lambda T, c, a, b: [T.where(c > 0, a, 0.5), T.where(c > 0, 1, 2.0)], *triple)
    agree(torch, lambda T, c, a, b: [a.masked_fill(c > 0, 2.5), *T.where(c > 0)], *triple)


@few
@given(broadcastable(3, dtypes=("float64",)))
def test_composed_arithmetic(torch, triple):
    def composed(T, a, b, c):
        scaled = [a.add(b, alpha=0.5), a.sub(b, alpha=2), a.div(b, rounding_mode="trunc")]
        return [*scaled, a.addcmul(b, c, value=2), a.addcdiv(b, c, value=-1), a.lerp(b, c), +a]

    agree(torch, composed, *triple)


@pytest.mark.parametrize("mode", ["floor", "trunc", None])
def test_integer_division(torch, mode):
    a, b = np.array(list(itertools.product(range(-7, 8), [-3, -1, 2, 7]))).T
    agree(torch, lambda T, a, b: [a.div(b, rounding_mode=mode), a % b, a // b], a, b)


@given(broadcastable(dtypes=("float32",), edges=True), st.booleans())
def test_closeness(torch, pair, equal_nan):
    def questions(T, a, b):
        close = T.isclose(a, b, rtol=0.5, atol=0.1, equal_nan=equal_nan)
        return [close, T.allclose(a, b), a.allclose(a, equal_nan=equal_nan), a.equal(a), a.equal(b)]

    agree(torch, questions, *pair)


@few
@given(arrays(dtypes=COMPLEX))
def test_complex_parts(torch, z):
    agree(torch, lambda T, z: [z.real, z.imag, T.imag(z * z), (z * 0).abs(), z**2, 2**z], z)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 5e-7), ("float64", 1e-15)])
def test_erf_is_accurate_at_every_scale(dtype, error):
    x = np.concatenate([np.linspace(-7, 7, 50_001), np.logspace(-30, 0, 500)]).astype(dtype)
    exact = [math.erf(value) for value in x.tolist()]
    np.testing.assert_allclose(md.erf(md.tensor(x)).numpy(), exact, rtol=error, atol=0)
    assert md.erf(md.tensor([-math.inf, -10, 10, math.inf], dtype)).tolist() == [-1, -1, 1, 1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x // 0, "divided by zero"),
        (lambda x: x % (x - 1), "divided by zero"),
        (lambda x: x**-1, "negative power"),
        (lambda x: x.clamp(), "min, max or both"),
        (lambda x: x.masked_fill(x, 0), "must be bool"),
        (lambda x: x.masked_fill(x > 0, -math.inf), "int64 cannot hold"),
        (lambda x: x.masked_fill(x > 0, x), "one number"),
        (lambda x: x.float() & x, "not float32"),
        (lambda x: x.div(2, rounding_mode="up"), "rounding_mode"),
        (lambda x: x.imag, "complex64"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake(md.tensor([1, 2]))


@pytest.mark.parametrize("use", [lambda x: x + 300, lambda x: md.where(x > 1, x, 300)])
def test_a_number_that_does_not_fit_is_never_wrapped(use):
    with pytest.raises((OverflowError, md.DTypeError), match="300.*uint8"):
        use(md.tensor([1, 2], md.uint8))


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("x ^ 2", r"x \*\* 2"),
        ("2 ^ x", r"x \*\* 2"),
        ("x ^= 2", r"x \*\* 2"),
        ("x > 0 & x < 1", "brackets"),
        ("x < 0 | x > 1", "brackets"),
        ("~x > 0", "brackets"),
    ],
)
def test_a_bitwise_sign_on_floats_says_what_was_likely_meant(slip, advice):
    with pytest.raises(md.DTypeError, match=advice):
        exec(slip, {"x": md.ones(3)})
