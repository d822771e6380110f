import numpy as np
import pytest

import minidl as md
from tests.compiler.helpers import assert_close, assert_like_eager, leaf, ops


def chained(functions):
    def fn(*xs):
        for function in functions:
            xs = [function(*xs)]
        return xs[0]

    return fn


def test_a_predicate_is_applied_first():
    assert md.fuse(lambda x: x + 10, md.abs)(md.tensor([-11.0])).tolist() == [1.0]


@pytest.mark.parametrize(
    ("functions", "count", "form", "parts"),
    [
        ([lambda x: x + 10, md.log], 1, "predicate", "add log"),
        ([md.mul, md.tanh], 2, "inverted predicate", "mul tanh"),
        ([md.exp, md.sum], 1, "reduce", "exp sum"),
        ([md.sub, md.tanh, lambda x: x.mean(0)], 2, "reduce", "sub tanh mean"),
        ([lambda x: x.sum(1), md.tanh, md.exp], 1, "postulate", "sum tanh exp"),
        ([lambda x: x * x, md.sum, md.sqrt], 1, "reduce and postulate", "mul sum sqrt"),
        ([md.fuse(md.tanh, md.exp), md.log], 1, "predicate", "tanh exp log"),
    ],
)
def test_each_form_is_one_node_with_three_derivatives(either_way, functions, count, form, parts):
    meta_op, xs = md.fuse(*functions), [leaf(3, 5), leaf(5)][:count]
    assert (meta_op.form, meta_op.parts) == (form, tuple(parts.split()))
    assert form in repr(meta_op) and parts.replace(" ", " -> ") in repr(meta_op)
    node = meta_op(*xs).grad_fn
    assert node.inputs == tuple(x.node for x in xs)
    assert (node.attrs["form"], node.attrs["parts"]) == (form, tuple(parts.split()))
    assert_like_eager(chained(functions), *xs, order=3, ours=meta_op)


def test_a_long_chain():
    meta_op = md.fuse(*[lambda x: x * 1.001 + 0.001] * 600)
    x = leaf(3)
    meta_op(x).sum().backward()
    assert len(meta_op.parts) == 1200
    np.testing.assert_allclose(x.grad.numpy(), 1.001**600)


def test_symbolic_saved_and_differentiated_as_a_graph(tmp_path):
    functions = [lambda x: x.clamp(-np.inf, 1.0) * 2, md.tanh, lambda x: x.to(md.float32).sum()]
    x = md.Input(("batch", 3), md.float64, name="x")
    graph = md.Graph(x, md.fuse(*functions)(x))
    assert ops(graph) == ["fused"] and graph.summary(batch=2) is not None
    md.save(graph, tmp_path / "graph.safetensors")
    data, eager = leaf(4, 3), chained(functions)
    assert_like_eager(eager, data, ours=md.load(tmp_path / "graph.safetensors"))
    assert_close(graph.gradient(wrt=[x])(data)[0], md.autograd.grad(eager(data), data)[0])


def test_closed_over_values_are_current_and_get_gradients():
    w, scale = leaf(3), [2.0]
    h = w * 3  # an input that was computed from another must not be counted twice
    functions = [lambda x: x * w + h * scale[0], md.tanh]
    meta_op, x = md.fuse(*functions), leaf(3, seed=1)
    for scale[0] in (2.0, 5.0):
        got, expected = (
            md.autograd.grad(f(x).sum(), w, retain_graph=True)[0]
            for f in (meta_op, chained(functions))
        )
        assert_close(got, expected)


def test_closing_over_a_tensor_of_a_trace():
    graph = md.trace(lambda x, y: md.fuse(lambda a: a * y.exp(), md.abs)(x), leaf(3), leaf(3))
    assert ops(graph) == ["fused"]
    assert_like_eager(lambda x, y: (x * y.exp()).abs(), leaf(3), leaf(3, seed=1), ours=graph)


def test_a_comparison_still_wants_no_gradient():
    assert not md.fuse(lambda x: x > 0, lambda x: x.float())(leaf(3)).requires_grad


def test_a_learners_ops_fuse_by_their_family(either_way):
    @md.op(infer=md.rules.same_as_input, family=md.Family.TRANSFORM)
    def fuse_test_cube(x):
        return x * x * x

    @fuse_test_cube.gradient("x")
    def _(grad, x):
        return grad * 3 * x * x

    last = md.Accumulation(
        start=np.nan, update=lambda old, new: np.where(np.isnan(new), old, new)
    ).op("fuse_test_last")
    x = leaf(5, 3)
    assert_like_eager(lambda x: fuse_test_cube(x).tanh(), x, ours=md.fuse(fuse_test_cube, md.tanh))
    assert_close(md.fuse(fuse_test_cube, last)(x.T), (x * x * x)[-1, -1])


def test_a_redefined_op_is_the_one_that_runs():
    def define(factor):
        @md.op(infer=md.rules.same_as_input, family=md.Family.TRANSFORM)
        def fuse_test_scale(x):
            return x * factor

        return fuse_test_scale

    assert [md.fuse(define(k), md.abs)(md.tensor(-1.0)).item() for k in (2, 3)] == [2, 3]


@pytest.mark.parametrize(
    ("functions", "reason"),
    [
        ([md.abs, lambda x: x @ x], "mmul is of the special family"),
        ([md.mmul, md.abs], "mmul is of the special family"),
        ([lambda x: x.sum(0), md.exp, md.sum], "two reductions"),
        ([lambda x: x - x.mean()], "second pass"),
        ([lambda x: x + md.randn(3, 3)], "random numbers"),
        ([lambda x: (x, x), md.abs], "returns a tuple"),
        ([lambda x: x], "runs no op"),
        ([], "needs functions"),
        ([md.abs, 3], "not a int"),
    ],
)
def test_what_cannot_fuse_is_refused_with_the_reason(functions, reason):
    with pytest.raises(md.ArgumentError, match=reason):
        md.fuse(*functions)(md.ones(3, 3))


def test_a_reduction_without_an_accumulation_can_only_come_first():
    @md.op(infer=lambda x: md.Spec((), x.dtype), family=md.Family.REDUCTION)
    def fuse_test_median(x):
        return np.median(x)

    x = md.tensor([-3.0, -2.0, 9.0])
    assert md.fuse(fuse_test_median, md.abs)(x).item() == 2
    with pytest.raises(md.ArgumentError, match="has no accumulation"):
        md.fuse(md.abs, fuse_test_median)(x)


def test_shapes_and_lods_are_checked_as_in_eager_code():
    with pytest.raises(md.ShapeError, match="sizes 2 and 3 differ"):
        md.fuse(md.add, md.abs)(md.ones(2), md.ones(3))
    a, b = (md.tensor([1.0, 2.0], lod=[offsets]) for offsets in ([0, 1, 2], [0, 2]))
    with pytest.raises(md.ShapeError, match="different sequences"):
        md.fuse(md.add, md.abs)(a, b)
    with pytest.raises(md.ShapeError, match="different sequences"):
        md.compile(lambda a, b: (a + b).sum())(a, b)


def test_wiring_that_does_not_fit_is_refused():
    with pytest.raises(md.ArgumentError, match="wiring does not fit"):
        md.registry["fused"]([md.ones(2)], "predicate", ("abs",), (((7,), ()),))


def test_a_distributions_checks_do_not_stand_in_the_way():
    def standardize(x):
        md.distributions.Normal(x, x)
        return x * 2

    assert md.fuse(standardize, md.abs)(md.ones(2)).tolist() == [2, 2]
