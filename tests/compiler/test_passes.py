import doctest

import numpy as np
import pytest

import minidl as md
from minidl import nn
from minidl.compiler import PASSES, compiled, rewrite, rewriting
from minidl.compiler.fusion import fuse as chain
from tests.compiler.helpers import assert_like_eager, leaf, ops


def stage(fn, name, *xs, program="forward"):
    """The ops before and after one pass. The whole compiled function must equal eager code."""
    report = assert_like_eager(fn, *xs).report
    (found,) = [s for s in report.passes if (s.program, s.name) == (program, name)]
    return ops(found.before), ops(found.after)


def test_dead_code():
    assert stage(lambda x: [x.exp(), x.tanh()][1], "dead_code", leaf(3)) == (
        ["exp", "tanh"],
        ["tanh"],
    )


def test_dead_code_keeps_draws_and_the_sources_of_sizes():
    assert_like_eager(lambda x: [md.randn(2), x * md.randn(3)][1], leaf(3))
    assert_like_eager(lambda x: md.ones(x[x > 0].shape[0]) * x.sum(), leaf(7))


def test_constant_folding():
    def fn(x):
        return x * (md.arange(3) / md.tensor([0.0, -0.0, 4.0])).exp()  # NaN, 0 and a number

    assert stage(fn, "constant_folding", leaf(3, dtype=np.float32))[1] == ["mul"]


def test_what_can_change_is_not_folded():
    w, frozen = md.ones(3), nn.Parameter(md.ones(3), requires_grad=False)
    f = md.compile(lambda: (w * 2 + frozen.exp().log(), md.rand(3) * 2))
    first = f()
    w.add_(1), frozen.add_(1)
    second = f()
    assert second[0].tolist() == pytest.approx([6] * 3) and first[1].tolist() != second[1].tolist()


def test_common_subexpressions():
    before, after = stage(lambda x: x.exp().sin() + x.exp().sin(), "common_subexpressions", leaf(3))
    assert (len(before), after) == (5, ["exp", "sin", "add"])


def test_lookalikes_are_not_merged():
    def fn(x, n):
        with md.no_grad():
            cut = x * 3
        signs = 1 / (x * 0.0), 1 / (x * -0.0)
        return *signs, n + 1, n + 1.0, md.rand(3) - md.rand(3), cut + x * 3

    assert_like_eager(fn, leaf(3), md.arange(3))


def test_merged_results_do_not_share_memory():
    a, b = md.compile(lambda x: (x + 1, x + 1))(md.zeros(2))
    a.add_(1)
    assert b.tolist() == [1, 1]


def test_needless_views():
    assert stage(lambda x: x.reshape(3).expand(3).exp(), "needless_views", leaf(3))[1] == ["exp"]
    assert stage(lambda a, b: (a @ b).T, "needless_views", leaf(2, 3), leaf(3, 4))[1] == ["mmul"]


def test_late_broadcast():
    fn = lambda x, y: x.expand(4, 3).exp() * y  # noqa: E731
    assert stage(fn, "late_broadcast", leaf(3), leaf(4, 3))[1] == ["exp", "mul"]
    md.compile(lambda x: x.expand(4, 3) * 2)(md.ones(3)).add_(1)  # an ordinary, writable result


@pytest.mark.parametrize(
    ("fn", "merges"),
    [
        (lambda x, w, b: x @ w + b, True),
        (lambda x, w, b: b + md.mmul(x, w, transpose_b=True), True),
        (lambda x, w, b: md.rowwise_add(x @ w, b), True),
        (lambda x, w, b: x.expand(2, 3, 3) @ w + b, True),
        (lambda x, w, b: x @ w + b.reshape(3, 1), False),
        (lambda x, w, b: md.mmul(x, w, transpose_a=True) + b, False),
        (lambda x, w, b: ((h := x @ w) + b) * h, False),
        (lambda x, w, b: x @ w + 1, False),
    ],
)
def test_matmul_with_its_bias(fn, merges):
    after = stage(fn, "matmul_bias", leaf(3, 3), leaf(3, 3, seed=1), leaf(3))[1]
    assert ("linear" in after, "mmul" in after) == (merges, not merges)


@pytest.mark.parametrize("settings", [{}, {"stride": 1, "padding": 1}, {"ceil_mode": True}])
def test_pool_before_relu(settings):
    values = np.random.default_rng(0).choice([-2, -1, 0, 1, 1, 2, np.inf, np.nan], (2, 3, 7, 7))
    values[0] = np.minimum(values[0], 0)

    def fn(x):
        return nn.functional.max_pool2d(x.relu(), 2, **settings)

    after = stage(fn, "pool_before_relu", md.tensor(values, requires_grad=True))[1]
    assert after == ["max_pool2d", "relu"]


@pytest.mark.parametrize(
    ("cut", "joins"),
    [
        (lambda x: x.split([1, 3, 2], dim=1), True),
        (lambda x: (x[2:], x[:2]), True),
        (lambda x: (x[:, :3], x[:, 2:5]), False),
        (lambda x: (x[:, ::2], x[:, 1::2]), False),
        (lambda x: (x[:2], x[:, :3]), False),
        (lambda x: (x[:1], x[2:]), False),
    ],
)
def test_join_slices(cut, joins):
    def fn(x):
        return sum(piece.exp().sum() * k for k, piece in enumerate(cut(x), 1))

    assert ("concat" in stage(fn, "join_slices", leaf(4, 6), program="backward")[1]) == joins


def test_fusion_and_its_reasons():
    def fn(x, w):
        h = (x * 2 + 1).tanh().named("h")
        return (h @ w).exp().sum(1).log().named("scores").sum()

    report = assert_like_eager(fn, leaf(2, 3), leaf(3, 3)).report
    assert [(g.form, g.parts) for g in report.fused if g.program == "forward"] == [
        ("predicate", ("mul", "add", "tanh")),
        ("reduce", ("exp", "sum")),
        ("reduce", ("log", "sum")),
    ]
    reasons = {each.name: each.reason for each in report.not_fused if each.program == "forward"}
    assert "read by mmul" in reasons["h"] and "special family" in reasons["mmul"]
    assert any("two reductions" in reason for reason in reasons.values())
    assert reasons["h"] in str(report) and "mul -> add -> tanh" in str(report)


def test_buffer_reuse_and_the_bytes_saved():
    f = md.compile(lambda x: ((x + 1) * 2).exp())
    f(md.ones(1000))
    assert f.source.count("out=") == 2
    assert (f.report.bytes_before, f.report.bytes_saved) == (12_000, 8_000)
    assert "8,000" in str(f.report)


def test_memory_that_is_still_seen_is_not_reused():
    kept = np.ones(3)

    @md.op(infer=md.rules.same_as_input)
    def passes_test_kept(x):
        return kept

    @md.op(infer=md.rules.same_as_input)
    def passes_test_same(x):
        return x[:]

    def fn(x):
        h = x + 1
        view, same = h[:1], passes_test_same(h)
        return h * 2 + view + same + (passes_test_kept(x) + 1) + (passes_test_same(x) + 1)

    x = leaf(3).detach()
    assert_like_eager(fn, x)
    assert kept.tolist() == [1, 1, 1] and x.tolist() == leaf(3).tolist()


@pytest.mark.parametrize("each", PASSES, ids=lambda each: each.__name__)
def test_each_pass_alone_leaves_its_input_as_it_was(each):
    w = nn.Parameter(leaf(3, 3).detach())

    def fn(x):
        return ((x @ w + md.ones(3, dtype=md.float64)).tanh() + x.exp() * x.exp()).mean()

    graph = md.trace(fn, md.Input(("batch", 3), md.float64))
    text = repr(graph)
    assert_like_eager(fn, leaf(4, 3), wrt=[w], ours=each(graph))
    assert repr(graph) == text


def test_a_learners_pass():
    @md.op(name="square_for_passes", infer=md.rules.same_as_input)
    def square(x):
        raise AssertionError("the pass should have replaced this")

    def replace_square(graph):
        return rewrite(
            graph, lambda node, new: new(node.inputs[0]) ** 2 if node.op is square else None
        )

    ours = md.compile(lambda x: square(x) + 1, passes=[replace_square, *PASSES])
    assert_like_eager(lambda x: x * x + 1, leaf(3), ours=ours)
    assert ours.report.passes[0].name == "replace_square"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph: None, "must return a Graph"),
        (lambda graph: rewrite(graph, lambda node, new: node.inputs[0]), "return new"),
        (lambda graph: rewrite(graph, lambda node, new: md.ones(7)), "cannot replace it"),
    ],
)
def test_mistakes_in_a_pass_are_named(mistake, message):
    with pytest.raises(md.ArgumentError, match=message):
        md.compile(md.exp, passes=[mistake])(md.ones(3))


@pytest.mark.parametrize("module", [chain, compiled, rewriting])
def test_examples_in_docstrings(module):
    result = doctest.testmod(module, extraglobs={"md": md})
    assert result.attempted and not result.failed
