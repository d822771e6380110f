"""What every op must satisfy, on the cases in tests/cases."""

import numpy as np
import pytest

import minidl as md
from minidl.core.backward import grad
from minidl.core.state import using
from tests.cases import all_cases, complex_normal, normal

CASES = all_cases()
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def weighted(y, seed):
    """One real number that depends on each element of y differently."""
    weights = (complex_normal if y.dtype.kind == "c" else normal)(*y.shape, seed=seed)
    return md.registry["cast"]((y * md.tensor(weights)).sum(), md.float64)


def gradients(loss, xs, **options):
    wanted = [x for x in xs if x.requires_grad]
    if not loss.requires_grad:
        return [md.zeros_like(x) for x in wanted]
    return grad(loss, wanted, materialize_grads=True, **options)


def slopes(f, xs):
    """Central differences of f. For a complex input, PyTorch's: d/dreal + i d/dimag."""

    def nudged(x, index, step):
        values = x.numpy().copy()
        values[index] += step
        moved = md.tensor(values, lod=x.lod, requires_grad=True)
        return f(*(moved if other is x else other for other in xs)).item()

    for x in (x for x in xs if x.requires_grad):
        result = np.zeros(x.shape, x.dtype)
        for index in np.ndindex(x.shape):
            for way in (1, 1j) if x.dtype.kind == "c" else (1,):
                rise = nudged(x, index, 1e-6 * way) - nudged(x, index, -1e-6 * way)
                result[index] += way * rise / 2e-6
        yield result


def assert_same(got, expected):
    assert (got.shape, got.dtype, got.lod) == (expected.shape, expected.dtype, expected.lod)
    np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("case", [c for c in CASES if c.smooth], ids=lambda case: case.name)
def test_gradients_match_finite_differences(case, order):
    def first(*xs):
        y = case(*xs)
        return weighted(y * y + y, seed=1)  # not linear, so the incoming gradient varies too

    def second(*xs):
        pieces = gradients(first(*xs), xs, create_graph=True)
        return sum((weighted(piece, seed=2) for piece in pieces), md.tensor(0.0, md.float64))

    f, xs = (first, second)[order - 1], case.tensors()
    for got, expected in zip(gradients(f(*xs), xs), slopes(f, xs), strict=True):
        np.testing.assert_allclose(got.numpy(), expected, rtol=1e-4, atol=1e-5)


@every_case
def test_inputs_are_left_alone_and_gradients_take_their_lod(case):
    xs = case.tensors()
    found = gradients(weighted(case(*xs), seed=1), xs)
    for x, before in zip(xs, case.tensors(), strict=True):
        assert_same(x, before)
    for piece, x in zip(found, (x for x in xs if x.requires_grad), strict=True):
        assert (piece.shape, piece.dtype) == (x.shape, x.dtype)
        assert piece.lod == x.lod or not piece.numpy().any()


def assert_runs_like_eager(case, run):
    xs, ys = case.tensors(), case.tensors()
    expected = case(*xs)
    md.manual_seed(0)
    got = run(*ys)
    assert_same(got, expected)
    assert got.requires_grad == expected.requires_grad
    pairs = zip(gradients(weighted(got, 1), ys), gradients(weighted(expected, 1), xs), strict=True)
    for ours, theirs in pairs:
        assert_same(ours, theirs)


@every_case
def test_graph_with_unknown_sizes_equals_eager(case):
    assert_runs_like_eager(case, md.trace(case.fn, *case.placeholders()))


@every_case
def test_inferred_shape_is_the_actual_one(case):
    (inferred,), actual = md.trace(case.fn, *case.tensors()).outputs, case(*case.tensors())
    assert (inferred.dtype, inferred.spec.lod_level) == (actual.dtype, len(actual.lod))
    for size, real in zip(inferred.shape, actual.shape, strict=True):
        assert not isinstance(size, int) or size == real


@every_case
def test_backward_program_equals_eager(case):
    def program(*xs):
        y = case.fn(*xs)
        loss = md.registry["cast"]((y * y).sum(), md.float64)
        return [loss, *gradients(loss, xs, create_graph=True)]

    graph = md.trace(program, *case.placeholders())
    md.manual_seed(0)
    got = graph(*case.tensors())
    md.manual_seed(0)
    for ours, theirs in zip(got, program(*case.tensors()), strict=True):
        assert_same(ours, theirs)


def test_every_builtin_op_has_a_case():
    reached = set()
    with using(observers=(lambda op, *_: reached.add(op.name),)):
        for case in CASES:
            xs = case.tensors()
            gradients(weighted(case(*xs), seed=1), xs)
            graph = md.trace(case.fn, *case.placeholders())
            reached.update(node.op.name for node in graph.nodes)
    missing = {name for name, op in md.registry.items() if op.builtin} - reached
    assert not missing, f"Add a case to tests/cases for: {sorted(missing)}"
