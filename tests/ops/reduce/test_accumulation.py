import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minidl as md
from tests.peers import FLOATS, arrays, shapes

BUILT_IN = {
    name: op
    for name, op in md.registry.items()
    if op.builtin and op.family in (md.Family.REDUCTION, md.Family.INDEX_REDUCTION)
}


def assert_close(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def test_every_reduction_is_an_accumulation():
    assert {"sum", "mean", "prod", "max", "min", "argmax", "dot", "norm"} <= BUILT_IN.keys()
    assert all(isinstance(op.accumulation, md.Accumulation) for op in BUILT_IN.values())


@pytest.mark.parametrize("name", BUILT_IN)
@given(data=st.data(), block=st.integers(1, 7), use_shortcut=st.booleans())
def test_block_by_block_equals_whole(name, data, block, use_shortcut):
    op = BUILT_IN[name]
    steps = op.accumulation if use_shortcut else dataclasses.replace(op.accumulation, shortcut=None)
    dtypes = FLOATS if op.promote else [dtype.name for dtype in op.dtypes]
    shape = shapes(1, 1, 1, 20) if name == "dot" else shapes(min_side=1)
    x = data.draw(arrays(shape, dtypes))
    xs = [x, x[::-1]] if name == "dot" else [x]
    attrs = {} if name == "dot" else {"axis": data.draw(st.sampled_from([None, 0, -1]))}
    expected = op(*map(md.tensor, xs), **attrs).numpy()
    got = steps.watch(*xs, block=block, **attrs).result
    assert_close(got.astype(x.dtype) if name == "dot" else got, expected)


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "sum", "logsumexp"])
@given(x=arrays(shapes(1, 2, 1, 9), edges=True), block=st.integers(1, 4))
def test_ties_nan_and_inf_do_not_depend_on_the_blocks(name, x, block):
    op = BUILT_IN[name]
    assert_close(op.accumulation.watch(x, block=block, axis=-1).result, op(x, axis=-1).numpy())


@pytest.mark.parametrize(("name", "attrs"), [("norm", {"p": 3}), ("var", {"correction": 0})])
def test_an_ops_own_attributes_reach_its_steps(name, attrs):
    x = md.randn(11)
    run = BUILT_IN[name].accumulation.watch(x, **attrs)
    assert_close(run.result, getattr(x, name)(**attrs).numpy())


def test_watching_shows_each_partial_result():
    run = md.registry["mean"].accumulation.watch([1.0, 2.0, 3.0, 4.0, 5.0], block=2)
    assert [(b.start, b.stop, b.values[0].tolist()) for b in run.blocks] == [
        (0, 2, [1, 2]),
        (2, 4, [3, 4]),
        (4, 5, [5]),
    ]
    assert [(b.partial, b.combined) for b in run.blocks] == [(3, 3), (7, 10), (5, 15)]
    assert (run.start, run.result) == (0, 3)
    assert "partial results 3, 7, 5" in run._repr_mimebundle_()["text/html"]


def root_mean_square():
    steps = md.Accumulation(
        start=0, map=np.square, update=np.add, finish=lambda total, n: np.sqrt(total / n)
    )
    return steps.op("root_mean_square")


def test_a_learners_accumulation_is_a_registered_reduction():
    root_mean_square()
    rms, x = root_mean_square(), md.randn(5, 7)  # the cell was run twice
    assert md.registry["root_mean_square"] is rms
    assert rms.family is md.Family.REDUCTION
    assert_close(rms(x, dim=1, keepdim=True).numpy(), (x * x).mean(1, True).sqrt().numpy())
    assert rms(md.Input(("batch", 7)), 0).shape == (7,)
    assert rms(md.tensor([3, 3])).dtype == md.float32


def test_a_learners_accumulation_takes_a_gradient_rule():
    rms, x = root_mean_square(), md.tensor([1.0, 7.0], requires_grad=True)
    rms.gradient("x")(lambda grad, x, out: grad * x / out / x.numel())
    rms(x).backward()
    assert x.grad.tolist() == pytest.approx([0.1, 0.7])


def test_a_learners_accumulation_fuses():
    rms, x = root_mean_square(), md.randn(100_003)
    assert_close(md.fuse(md.tanh, rms)(x).numpy(), rms(x.tanh()).numpy())


def test_a_partial_result_may_have_several_parts():
    span = md.Accumulation(
        start=(np.inf, -np.inf),
        update=lambda ends, x: (np.minimum(ends[0], x), np.maximum(ends[1], x)),
        combine=lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
        finish=lambda ends: ends[1] - ends[0],
    ).op("span")
    assert span(md.tensor([[1.0, 9.0, 4.0], [2.0, 2.0, 2.0]]), 1).tolist() == [8, 0]


def test_a_map_of_two_arguments_pairs_up_two_inputs():
    steps = md.Accumulation(start=0, map=lambda a, b: abs(a - b), update=np.add)
    distance = steps.op("manhattan")
    assert distance(md.tensor([1, 5]), md.tensor([2, 2])).item() == 4
    assert distance(md.zeros(0), md.zeros(0)).item() == 0
    with pytest.raises(md.ShapeError, match="one shape"):
        distance(md.zeros(2), md.zeros(1))


@pytest.mark.parametrize(
    "steps", [{"start": 10, "update": np.add}, {"start": 0, "update": lambda n, x: n + x * x}]
)
def test_steps_that_depend_on_the_blocks_are_refused(steps):
    with pytest.raises(md.ArgumentError, match="one element at a time"):
        md.Accumulation(**steps).op("uneven")(md.ones(3))


def test_bad_arguments_are_named():
    steps = md.Accumulation(start=0, update=np.add)
    with pytest.raises(md.ArgumentError, match="built-in"):
        steps.op("sum")
    with pytest.raises(md.ArgumentError, match="block must be"):
        steps.watch([1], block=0)
    with pytest.raises(md.ArgumentError, match="update must be a function"):
        md.Accumulation(start=0, update=1)
