"""Compiled = eager, in values and gradients: on every op's cases, and on random graphs."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import minidl as md
from tests.cases import all_cases
from tests.compiler.helpers import assert_like_eager, tiny_blocks
from tests.programs import programs


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_every_case(case):
    def followed_by_more(*xs):  # so that the op's result is fused and written over
        y = case.fn(*xs)
        return y, case.fn(*xs) * 2 + y

    assert_like_eager(case.fn, *case.tensors())
    with tiny_blocks():
        assert_like_eager(followed_by_more, *case.tensors())


STEPS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "maximum": md.maximum,
    "where": lambda a, b: md.where(a > b, a, b * 2),
    "mask": lambda a, b: a * (b > 0),
    "step": lambda a, b: (a > 0).to(a.dtype),
    "relu": lambda a, b: a.relu(),
    "abs": lambda a, b: a.abs(),
    "tanh": lambda a, b: a.tanh(),
    "log": lambda a, b: a.log(),
    "times zero": lambda a, b: a * 0.0,
    "over minus zero": lambda a, b: a / -0.0,
    "constant": lambda a, b: a + md.ones(1, dtype=a.dtype) / 4,
    "dropout": lambda a, b: md.nn.functional.dropout(a, 0.5),
    "detach": lambda a, b: a.detach(),
    "clone": lambda a, b: a.clone(),
    "transpose": lambda a, b: a.transpose(0, -1) if a.ndim else a,
    "with own transpose": lambda a, b: (c := a * 2) + (c.transpose(0, -1) if a.ndim else c),
    "reshape": lambda a, b: a.reshape(-1).reshape(a.shape),
    "first row": lambda a, b: a[:1] if a.ndim else a,
    "expand": lambda a, b: a.expand(md.rules.broadcast_shapes(a.shape, b.shape)),
    "sum": lambda a, b: a.sum(),
    "row means": lambda a, b: a.mean(-1, keepdim=True),
    "column sums": lambda a, b: a.sum(0),
    "largest": lambda a, b: a.amax(0, keepdim=True),
    "in place": lambda a, b: a.clone().mul_(3),
}


@st.composite
def graphs(draw):
    n = draw(st.sampled_from([1, 2, 3, 5, 7]))
    shapes = draw(
        st.lists(st.sampled_from([(), (n,), (n, 1), (n, n), (n, 1, n)]), min_size=1, max_size=3)
    )
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    odd = draw(st.sampled_from([0, 0.2]))
    xs = []
    for shape in shapes:
        special = random.choice([np.nan, np.inf, -np.inf, 0.0], shape)
        values = np.where(random.random(shape) < odd, special, random.normal(size=shape))
        xs.append(md.tensor(values, requires_grad=draw(st.integers(0, 3)) < 3))
    steps = []
    for count in range(len(xs), len(xs) + draw(st.integers(1, 12))):
        recent = count - 1 - draw(st.integers(0, min(count - 1, 2)))
        steps.append((draw(st.sampled_from(list(STEPS))), recent, draw(st.integers(0, count - 1))))
    return xs, steps, draw(st.lists(st.integers(0, len(steps)), max_size=2))


@settings(max_examples=150, phases=[Phase.generate])
@given(graphs(), st.booleans())
def test_random_graphs(graph, in_blocks):
    xs, steps, also_returned = graph

    def fn(*inputs):
        values = list(inputs)
        for name, a, b in steps:
            values.append(STEPS[name](values[a], values[b]))
        return [values[-1], *(values[index] for index in also_returned)]

    before = [x.numpy().copy() for x in xs]
    with tiny_blocks(in_blocks):
        assert_like_eager(fn, *xs)
    for x, values in zip(xs, before, strict=True):
        np.testing.assert_array_equal(x.numpy(), values)


@given(programs(), st.booleans())
def test_random_programs_with_weights_to_second_order(program, in_blocks):
    weights = [program.weight, program.bias]
    with tiny_blocks(in_blocks):
        compiled = assert_like_eager(program.fn, *program.tensors(5), wrt=weights)
        assert_like_eager(program.fn, *program.tensors(5), wrt=weights, order=2, ours=compiled)
        assert_like_eager(program.fn, *program.tensors(5), wrt=weights, ours=compiled.graph)
