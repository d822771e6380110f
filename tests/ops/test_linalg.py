import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from tests.cases import complex_normal, normal
from tests.peers import COMPLEX, FLOATS, agree, arrays

LEFT = [(3,), (2, 3), (3, 3), (4, 2, 3), (1, 3, 3), (2, 1, 2, 3), (0, 3), (4, 0, 3)]
RIGHT = [(3,), (3, 5), (3, 3), (4, 3, 5), (1, 3, 3), (2, 4, 3, 1), (3, 0)]


def flipped(x, wanted):
    return x.swapaxes(-1, -2) if wanted and x.ndim > 1 else x


@pytest.mark.parametrize("make", [normal, complex_normal])
@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_mmul_at_every_rank_and_transpose(torch, make, flip_a, flip_b):
    def product(T, a, b):
        if T is md:
            return md.mmul(a, b, transpose_a=flip_a, transpose_b=flip_b)
        return flipped(a, flip_a) @ flipped(b, flip_b)

    nothing_to_sum = itertools.product([(0,), (2, 0), (4, 2, 0)], [(0,), (0, 5), (4, 0, 5)])
    for left, right in [*itertools.product(LEFT, RIGHT), *nothing_to_sum]:
        agree(torch, product, flipped(make(*left), flip_a), flipped(make(*right, seed=1), flip_b))


def test_mmul_does_not_conjugate_or_touch_its_inputs():
    a = md.tensor([[1j]])
    assert md.mmul(a, a, transpose_a=True).item() == md.dot(a[0], a[0]).item() == -1
    assert a.item() == 1j


@pytest.mark.parametrize("target", [0, 1, 2], ids=["a", "b", "other"])
@pytest.mark.parametrize("transpose_a", [False, True])
def test_mmul_writes_into_out_even_if_it_is_an_input(target, transpose_a):
    a, b, _ = tensors = [md.randn(3, 3) for _ in range(3)]
    expected = md.mmul(a, b, transpose_a).tolist()
    assert md.mmul(a, b, transpose_a, out=tensors[target]) is tensors[target]
    assert tensors[target].tolist() == expected


def test_out_is_refused_when_a_gradient_is_wanted():
    a, out = md.ones(2, 2, requires_grad=True), md.zeros(2, 2)
    for call in (lambda: md.mmul(a, out, out=out), lambda: md.mm(out, out, out=a)):
        with pytest.raises(md.GradientError):
            call()
    assert not out.any()
    with md.no_grad():
        assert md.mmul(a, a, out=out).tolist() == [[2, 2], [2, 2]]
    assert md.mmul(out, out, out=None) is not out


def test_an_out_of_the_wrong_shape_is_left_alone():
    out = md.zeros(3, 2, 2)
    with pytest.raises(md.ShapeError):
        md.mmul(md.ones(2, 2), md.ones(2, 2), out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("mm", "ik kj"), ("mv", "ik k"), ("bmm", "bik bkj"), ("dot", "k k"), ("outer", "i j")],
)
@given(data=st.data(), dtype=st.sampled_from(["int32", "int64", *FLOATS, *COMPLEX]))
def test_products_of_fixed_rank(torch, name, pattern, data, dtype):
    sizes = {letter: data.draw(st.integers(0, 3)) for letter in "bijk"}
    xs = [data.draw(arrays(tuple(map(sizes.get, term)), [dtype])) for term in pattern.split()]
    agree(torch, lambda T, a, b: [getattr(T, name)(a, b), getattr(a, name)(b)], *xs)


@pytest.mark.parametrize(
    ("name", "left", "right"),
    [
        ("matmul", (2, 3), (2, 3)),
        ("matmul", (), (1,)),
        ("matmul", (2, 1, 1), (3, 1, 1)),
        ("mm", (2,), (2, 2)),
        ("bmm", (1, 2, 2), (3, 2, 2)),
        ("dot", (1,), (2,)),
        ("dot", (2, 2), (2, 2)),
        ("outer", (2, 2), (2,)),
    ],
)
def test_shapes_that_do_not_fit(name, left, right):
    with pytest.raises(md.ShapeError):
        getattr(md, name)(md.ones(left), md.ones(right))


@st.composite
def contractions(draw):
    sizes = {letter: draw(st.integers(0, 3)) for letter in "abcZ"}
    texts, operands = [], []
    for _ in range(draw(st.integers(1, 3))):
        letters = draw(st.text("abcZ", max_size=3))
        stretched = draw(st.text("abcZ", max_size=1))
        shape = [1 if letter in stretched else sizes[letter] for letter in letters]
        if draw(st.booleans()):
            at = draw(st.integers(0, len(letters)))
            shape[at:at] = draw(st.sampled_from([(), (2,), (3, 1), (3, 2)]))
            letters = f"{letters[:at]}...{letters[at:]}"
        texts.append(letters)
        operands.append(draw(arrays(tuple(shape), ["float64"])))
    equation = ",".join(texts)
    if draw(st.booleans()):
        parts = draw(st.permutations([*sorted(set(equation) - set(".,")), "..."]))
        equation += " -> " + "".join(parts[: draw(st.integers(0, len(parts)))])
    return equation, operands


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@given(data=st.data())
def test_einsum(torch, count, data):
    for _ in range(count):
        equation, operands = data.draw(contractions())
        agree(torch, lambda T, *xs: T.einsum(equation, *xs), *operands)  # noqa: B023


def test_einsum_of_a_list_and_of_complex_numbers(torch):
    xs = complex_normal(2, 3), complex_normal(3, 3), complex_normal(3)
    agree(torch, lambda T, *xs: T.einsum("ij,jj,j", list(xs)), *xs)


def test_einsum_joins_the_cheapest_pair_first():
    graph = md.trace(lambda *xs: md.einsum("i,j,j->i", *xs), *[md.ones(50)] * 3)
    assert max(node.spec.numel for node in graph.nodes) == 50


def test_einsum_keeps_unknown_sizes_and_checks_them():
    q, k = md.Input(("batch", "time", 4)), md.Input(("batch", "time", 4))
    assert str(md.einsum("btd,bsd->bts", q, k).shape) == "(batch, time, time)"
    a, b = md.Input((None, None)), md.Input((None, None))
    with pytest.raises(md.ShapeError):  # equally many elements, but other sizes
        md.Graph([a, b], md.einsum("ij,ij", a, b))(md.ones(2, 3), md.ones(3, 2))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "1 operands, not 2"),
        ("i,ij", "does not fit"),
        ("ij,jk", "both 3 and 2"),
        ("ii,jk", "both 2 and 3"),
        ("ij,ij->k", "must appear in an operand"),
        ("ij,ij->ii", "only once"),
        ("i1,ij", "must be letters"),
        ("......,ij", "at most one"),
    ],
)
def test_einsum_explains_a_bad_equation(equation, message):
    with pytest.raises(md.MinidlError, match=message):
        md.einsum(equation, md.ones(2, 3), md.ones(2, 3))


def test_a_lone_zero_times_infinity_is_nan():
    zero, row = md.zeros(1, 1), md.tensor([[md.inf, 1.0]])
    assert (zero @ row).isnan().tolist() == (row.T @ zero).T.isnan().tolist() == [[True, False]]
