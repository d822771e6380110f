import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from minidl.core.features.sizes import Unknown, evaluate

n, m = Unknown.named("n"), Unknown.named("m")


def test_sums_and_products_stay_exact():
    assert repr(n + 3) == "n + 3"
    assert repr(2 * n * m - 1) == "2*m*n - 1"
    assert (n + m) * (n - m) == n * n - m * m
    assert (4 * n * m + 2 * n) // (2 * n) == 2 * m + 1
    assert n + 3 - n == 3
    assert n != m


@given(st.integers(0, 30), st.integers(1, 30))
def test_an_expression_evaluates_as_python_would(a, b):
    for formula in (lambda n, m: (n + 3) // 2 * m, lambda n, m: n % m + 7 // m, lambda n, m: 5 - n):
        assert evaluate(formula(n, m), {"n": a, "m": b}) == formula(a, b)


@pytest.mark.parametrize(
    "use", [int, range, bool, lambda n: n < 3, lambda n: n**0.5, lambda n: n * 0.5]
)
def test_an_unknown_has_no_value(use):
    with pytest.raises(md.NoValueError, match="n is unknown until data arrives"):
        use(n)


def test_each_unnamed_size_is_its_own():
    a, b = md.Input((None, -1)).shape
    assert a != b


def test_broadcasting_two_unknowns_is_checked_when_data_arrives():
    a, b = md.Input(("n",)), md.Input(("m",))
    graph = md.Graph([a, b], a + b)
    assert graph(md.ones(3), md.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(md.ShapeError, match="n being equal to m.*3 and 1"):
        graph(md.ones(3), md.ones(1))


bounds = st.one_of(st.none(), st.integers(-4, 4))


@given(st.integers(0, 5), bounds, bounds, st.sampled_from([None, 1, 2]))
def test_a_slice_of_an_unknown_has_its_real_length_or_is_refused(rows, start, stop, step):
    def count(x):
        return md.ones(x[start:stop:step].shape).sum() + x[start:stop:step].sum()

    graph = md.trace(count, md.Input(("n",)))
    try:
        assert graph(md.zeros(rows)).item() == len(range(rows)[start:stop:step])
    except md.ShapeError:
        assert rows < 2  # only `1:` and `:-1` are taken on trust


def test_tracing_reads_a_frozen_parameter_afresh():
    W = md.nn.Parameter(md.ones(3, 2), requires_grad=False)
    x = md.Input(("n", 2))
    graphs = [md.Graph(x, x @ (W * 2).T), md.trace(lambda x: x @ (W * 2).T, x)]
    W.fill_(5)
    for graph in graphs:
        assert graph(md.ones(1, 2)).tolist() == [[20, 20, 20]]


def test_tracing_refuses_to_fix_a_tensors_value():
    scale = md.tensor(2.0)
    with pytest.raises(md.NoValueError, match=r"would be fixed in the graph.*scale.item\(\)"):
        md.trace(lambda x: x * scale.item(), md.ones(2))
