from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from minidl import nn
from tests.cases import normal
from tests.peers import agree, arrays

LOD = [[0, 2, 3], [0, 3, 5, 9]]
POOLS = {
    "sum": lambda rows: rows.sum(0),
    "mean": lambda rows: rows.mean(0),
    "sqrt": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "max": lambda rows: rows.max(0).values,
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
}


def nested(*row_shape, lod=LOD):
    return md.tensor(normal(lod[-1][-1], *row_shape), md.float32, lod=lod, requires_grad=True)


@st.composite
def sequences(draw, **options):
    """Rows, and the lengths that divide them."""
    lengths = draw(st.lists(st.integers(0, 4), min_size=1, max_size=4))
    row_shape = draw(st.sampled_from([(), (1,), (3,), (2, 2)]))
    return draw(arrays((sum(lengths), *row_shape), **options)), lengths


def divided(x, lengths):
    return md.registry["with_lod"](x, [[0, *accumulate(lengths)]])


@pytest.mark.parametrize(
    ("lod", "message"),
    [
        ([[1, 3]], "must start at 0"),
        ([[]], "must start at 0"),
        ([[0, 2, 1, 3]], "decreases from 2 to 1"),
        ([[0, 2]], "there are 3 rows"),
        ([[0, 3], [0, 1, 3]], "2 sequences in the next level"),
        ([0, 3], "list of lists"),
        ([[0, 1.5, 3]], "integers"),
    ],
)
def test_a_wrong_lod_is_refused(lod, message):
    with pytest.raises(md.ShapeError, match=message):
        md.tensor([1, 2, 3], lod=lod)


@pytest.mark.parametrize(
    ("given", "shape", "lod"),
    [
        ([[1, 2], [], [3]], (3,), [[0, 2, 2, 3]]),
        ([[1, 2], [3, 4]], (4,), [[0, 2, 4]]),
        ([[[1, 2, 3], [4, 5]], [[6, 7, 8, 9]]], (9,), LOD),
        ([[[1, 2], [3, 4]], [[5, 6]]], (3, 2), [[0, 2, 3]]),
        ([np.ones((2, 4)), np.ones((0, 4)), np.ones((1, 4))], (3, 4), [[0, 2, 2, 3]]),
        ([[md.ones(3, 4), md.ones(2, 4)], [md.ones(4, 4)]], (9, 4), LOD),
        ([md.ragged([[1, 2, 3], [4, 5]]), md.ragged([[6, 7, 8, 9]])], (9,), LOD),
        ([md.ones(2, 4), []], (2, 4), [[0, 2, 2]]),
        ([[], []], (0,), [[0, 0, 0]]),
        ([], (0,), [[0]]),
    ],
)
def test_ragged_finds_the_levels(given, shape, lod):
    x = md.ragged(given)
    assert (x.shape, x.lod) == (shape, lod)


def test_ragged_takes_a_depth_a_dtype_and_gradients():
    x = md.ragged([[[1, 2], [3, 4]], [[5, 6]]], md.float64, lod_level=2, requires_grad=True)
    assert (x.lod, x.dtype, x.is_leaf) == ([[0, 2, 3], [0, 2, 4, 6]], md.float64, True)
    a = md.ones(2, requires_grad=True)
    (md.ragged([a, a[:1]]).sum() + md.ragged([[a], [a, a]]).sum()).backward()
    assert a.grad.tolist() == [5, 4]


@pytest.mark.parametrize("given", [[1, 2], ["ab", "c"], [[1, [2]], [3]], [[["a"]]]])
def test_ragged_refuses_what_is_not_sequences_of_numbers(given):
    with pytest.raises(md.MinidlError, match="numbers"):
        md.ragged(given)


@pytest.mark.parametrize(
    "keep",
    [
        md.tanh,
        lambda x: 2 * x + x,
        lambda x: x * md.ones(9, 4),
        lambda x: md.rowwise_add(x, md.ones(4)),
        lambda x: nn.Linear(4, 2)(x),
        lambda x: md.mmul(x, md.ones(4, 2)),
        lambda x: x @ md.ones(4),
        lambda x: md.concat([md.ones(9, 1), x, x], axis=1),
        lambda x: x.sum(1),
        lambda x: x.max(1).values,
        md.sequence_softmax,
    ],
)
def test_ops_that_keep_rows_keep_the_lod(keep):
    x = nested(4)
    y = keep(x)
    y.sum().backward()
    assert y.lod == x.grad.lod == LOD


def test_embedding_keeps_the_lod_and_its_weight_has_none():
    table = nn.Embedding(5, 2)
    vectors = table(md.ragged([[1, 2], [4]]))
    vectors.sum().backward()
    assert (vectors.lod, table.weight.grad.lod) == ([[0, 2, 3]], [])


@pytest.mark.parametrize(
    "drop",
    [
        lambda x: x.sum(0),
        lambda x: x.T,
        lambda x: x[1:],
        lambda x: x.sort(0).values,
        lambda x: md.ones(9, 9) @ x,
        lambda x: md.mmul(x, x, transpose_a=True),
    ],
)
def test_other_ops_drop_the_lod_but_the_gradient_has_it(drop):
    x = nested(9)
    y = drop(x)
    y.sum().backward()
    assert (y.lod, x.grad.lod) == ([], LOD)


def test_concat_on_axis_0_appends_level_by_level():
    a, b = nested(lod=[[0, 2, 3]]), nested(lod=[[0, 1, 4]])
    both = md.concat([a, b])
    both.sum().backward()
    assert (both.lod, a.grad.lod, b.grad.lod) == ([[0, 2, 3, 4, 7]], a.lod, b.lod)
    assert md.concat([nested(), nested()]).lod == [[0, 2, 3, 5, 6], [0, 3, 5, 9, 12, 14, 18]]
    with pytest.raises(md.ShapeError, match="different depths"):
        md.concat([a, nested()])


@pytest.mark.parametrize("join", [lambda a, b: md.concat([a, b], 1), md.add])
def test_rows_side_by_side_must_be_divided_alike(join):
    with pytest.raises(md.ShapeError, match="different sequences"):
        join(nested(2, lod=[[0, 2, 3]]), nested(2, lod=[[0, 1, 3]]))


@pytest.mark.parametrize("kind", POOLS)
@given(data=st.data())
def test_pool_equals_a_loop_over_the_sequences(torch, kind, data):
    rows, lengths = data.draw(sequences(edges=kind in ("max", "first", "last")))

    def pool(T, x):
        if T is md:
            return md.sequence_pool(divided(x, lengths), kind)
        return T.stack([POOLS[kind](s) if len(s) else s.sum(0) for s in x.split(lengths)])

    agree(torch, pool, rows)


@given(sequences())
def test_softmax_equals_a_loop_over_the_sequences(torch, drawn):
    def softmax(T, x):
        if T is md:
            return md.sequence_softmax(divided(x, drawn[1]))
        return T.cat([rows.softmax(0) for rows in x.split(drawn[1])])

    agree(torch, softmax, drawn[0])


def test_softmax_is_stable_in_each_sequence():
    x = md.ragged([[900.0, 900.0], [-900.0, -np.inf]])
    assert md.sequence_softmax(x).tolist() == [0.5, 0.5, 1, 0]


def test_pool_removes_one_level_at_a_time():
    sentences = md.sequence_pool(md.tensor(range(9), lod=LOD), "sum")
    assert (sentences.tolist(), sentences.lod) == ([3, 7, 26], [[0, 2, 3]])
    documents = md.sequence_pool(sentences, "mean")
    assert (documents.tolist(), documents.lod, documents.dtype) == ([5, 26], [], md.float32)
    assert md.sequence_pool(md.ragged([]), "max").shape == (0,)


def test_pool_keeps_float32_accurate():
    x = md.ragged([md.full((500_000, 2), 0.1)])
    np.testing.assert_allclose(md.sequence_pool(x, "mean"), 0.1, rtol=2e-6)


def test_expand_repeats_rows():
    y = md.tensor(range(9), lod=LOD)
    words = md.sequence_expand(md.tensor([1, 2, 3]), y)
    assert (words.tolist(), words.lod) == ([1, 1, 1, 2, 2, 3, 3, 3, 3], LOD)
    sentences = md.sequence_expand(md.tensor([1, 2]), y, ref_level=0)
    assert (sentences.tolist(), sentences.lod) == ([1, 1, 2], LOD[:1])
    firsts = md.sequence_expand(md.sequence_pool(y, "first"), y, rows=True)
    assert (firsts.tolist(), firsts.lod) == ([0, 0, 0, 3, 3, 5, 5, 5, 5], LOD)


@pytest.mark.parametrize("x", [[[1, 2], [3], [], [4]], [[[1], [2, 3]], [[4]], [], [[], [5]]]])
@given(repeats=st.lists(st.integers(0, 3), min_size=4, max_size=4).filter(lambda r: r[0]))
def test_expand_repeats_whole_sequences(x, repeats):
    got = md.sequence_expand(md.ragged(x), md.ragged([[0] * n for n in repeats]))
    expected = md.ragged([item for item, n in zip(x, repeats, strict=True) for _ in range(n)])
    assert (got.tolist(), got.lod) == (expected.tolist(), expected.lod)


@given(sequences())
def test_pad_equals_pytorchs(torch, drawn):
    def pad(T, x):
        if T is md:
            return md.sequence_pad(divided(x, drawn[1]), pad_value=-1)
        return T.nn.utils.rnn.pad_sequence(list(x.split(drawn[1])), True, -1), T.tensor(drawn[1])

    agree(torch, pad, drawn[0])


@pytest.mark.parametrize("maxlen", [None, 6])
def test_unpad_undoes_pad(maxlen):
    x = nested(2)
    padded, lengths = md.sequence_pad(x, maxlen=maxlen)
    assert (padded.shape, lengths.tolist()) == ((3, maxlen or 4, 2), [3, 2, 4])
    again = md.sequence_unpad(padded, lengths)
    assert (again.tolist(), again.lod) == (x.tolist(), LOD)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: md.sequence_pool(md.ones(3), "sum"), "no LoD"),
        (lambda x: md.sequence_softmax(md.ones(3)), "no LoD"),
        (lambda x: md.sequence_pool(x, "average"), "one of 'sum', 'mean'"),
        (lambda x: md.sequence_expand(md.ones(3), x), "3 rows, but y has 2"),
        (lambda x: md.sequence_expand(md.ragged([[1, 2]]), x), "rows=True"),
        (lambda x: md.sequence_expand(x, x, ref_level=1), "no ref_level 1"),
        (lambda x: md.sequence_pad(x, maxlen=1), "longest sequence has 2"),
        (lambda x: md.sequence_pad(x, -np.inf), "cannot hold"),
        (lambda x: md.sequence_unpad(md.ones(2, 2), [1, 3]), "between 0 and 2, not 3"),
        (lambda x: md.sequence_unpad(md.ones(2, 2), [-1, 1]), "not -1"),
        (lambda x: md.sequence_unpad(md.ones(2, 2), [1]), "but 1 lengths"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(md.MinidlError, match=message):
        call(md.ragged([[1, 2], [3]]))


def test_one_graph_and_its_gradient_serve_any_lod():
    score = nn.Linear(2, 1)

    def attend(x):
        weights = md.sequence_softmax(score(x))
        centred = x - md.sequence_expand(md.sequence_pool(x, "mean"), x)
        return md.sequence_pool(weights * centred, "sum").norm()

    program = md.trace(attend, md.Input((None, 2), lod_level=1)).gradient()
    for lod in ([[0, 2, 2, 5]], [[0, 3]], [[0, 1, 7]]):
        x = nested(2, lod=lod)
        expected = md.autograd.grad(attend(x), score.weight)[0]
        np.testing.assert_allclose(program(x)[0], expected, rtol=1e-5)
