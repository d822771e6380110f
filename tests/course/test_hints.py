"""Checks pass right answers that are unlike the solution, and meet each likely mistake with the
hint that is meant for it."""

import graphlib
import itertools
import math

import numpy as np
import pytest

import minidl as md
from minidl.course import check


class Value:
    """As much of lesson 4's class as its checks use."""

    clock = itertools.count()

    def __init__(self, number, parents=()):
        self.number, self.parents, self.grad, self.order = number, parents, 0.0, next(self.clock)

    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.number + other.number, [(self, 1), (other, 1)])

    def __mul__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.number * other.number, [(self, other.number), (other, self.number)])


def hand_back(result, values):
    result.grad = 1
    for value in values:
        for parent, slope in value.parents:
            parent.grad += slope * value.grad


def level_by_level(result):
    found = [result]
    for value in found:
        found += [p for p in dict(value.parents) if p not in found]
    return found


def with_graphlib(result):
    parents = {value: [p for p, _ in value.parents] for value in level_by_level(result)}
    hand_back(result, [*graphlib.TopologicalSorter(parents).static_order()][::-1])


def with_recursion(result):
    finished = {}

    def visit(value):
        if value not in finished:
            for parent, _ in value.parents:
                visit(parent)
            finished[value] = None

    visit(result)
    hand_back(result, reversed(finished))


def every_road(value, share=1):
    value.grad += share
    for parent, slope in value.parents:
        every_road(parent, share * slope)


def times_reciprocal(p, q):
    return p * Value(1 / q.number, [(q, -(q.number**-2))])


def exp(p):
    return Value(math.exp(p.number), ((p, math.exp(p.number)),))


def error_graph(size, reduce):
    a, b = md.Input([size]), md.Input([size])
    return md.Graph([a, b], [reduce((b - a) ** 2)])


def error_with(difference):
    return lambda x, y, w, b: (difference((x - x.mean(0)) @ w + b, y) ** 2).mean()


def returning_the_matrix(X, b):
    if (X.ndim, b.ndim) != (2, 1):
        raise md.ShapeError("ranks")
    md.rules.same_size(b.shape[0], X.shape[1], "widths")
    return X


def losing_the_dtype(X, b):
    return md.Spec(returning_the_matrix(X, b).shape)


def axis_by_axis(pieces, axis):
    if len({piece.ndim for piece in pieces}) > 1:
        raise md.ShapeError("ranks")
    shape = []
    for i, sizes in enumerate(zip(*(piece.shape for piece in pieces), strict=True)):
        joined = axis in (i, i - pieces[0].ndim)
        for size in () if joined else sizes:
            md.rules.same_size(size, sizes[-1], "sizes")
        shape.append(sum(sizes) if joined else sizes[-1])
    return md.Spec(shape, pieces[0].dtype)


def reverse_twice(f, x, v):
    x = x.clone().requires_grad_()
    (gradient,) = md.autograd.grad(f(x), x, create_graph=True)
    return md.autograd.grad((gradient * v).sum(), x, create_graph=True)[0]


def without_new(node, new):
    if md.compiler.runs(node, "log"):
        return md.log_softmax(node.inputs[0].inputs[0], 1)


RIGHT = [
    ("place-in-memory", np.dot),
    ("place-in-memory", lambda index, strides: (md.tensor(index) * md.tensor(strides)).sum()),
    ("row-shares", lambda counts: (counts.T / counts.sum(1)).T),
    ("column-minus-row", error_with(lambda p, y: p - y[:, None])),
    ("column-minus-row", error_with(lambda p, y: p.squeeze() - y)),
    ("error-graph", error_graph(None, md.mean)),
    ("topological-order", lambda parents: (*graphlib.TopologicalSorter(parents).static_order(),)),
    ("rowwise-add-shape", returning_the_matrix),
    ("concat-shape", axis_by_axis),
    ("make-it-fit", lambda a, b, h, s: [[a + b, h], [h], [a + h, s]]),
    ("diamond-by-hand", lambda x: [x**2, 2 * x**2 + 5, 4 * x**3 + 10 * x]),
    ("local-slopes", Value, times_reciprocal, exp),
    ("scalar-backward", Value, with_graphlib),
    ("rowwise-add-backward", lambda grad: [grad.numpy(), sum(grad)]),
    ("mmul-backward", lambda grad, X, W: ((W @ grad.T).T, md.einsum("nk,nm->km", X, grad))),
    ("concat-backward", md.split),
    ("gradient-change", reverse_twice),
]
MISTAKES = [
    ("three axes", "place-in-memory", lambda i, s: i[0] * s[0] + i[1] * s[1]),
    ("each column's total", "row-shares", lambda counts: counts / counts.sum(0)),
    ("whole table", "row-shares", lambda counts: counts / counts.sum()),
    ("`return` missing", "row-shares", lambda counts: None),
    ("still there", "column-minus-row", error_with(lambda p, y: p - y)),
    ("Give that size a name", "error-graph", error_graph(3, md.mean)),
    ("sum of the squares", "error-graph", error_graph("n", md.sum)),
    ("to md.Graph", "error-graph", md.Input(("n",)).mean()),
    ("before its parent", "topological-order", list),
    ("dtype", "rowwise-add-shape", losing_the_dtype),
    ("should raise md.ShapeError", "rowwise-add-shape", lambda X, b: X),
    ("Return an md.Spec", "rowwise-add-shape", lambda X, b: X.shape),
    ("Axis -1", "concat-shape", lambda xs, axis: axis_by_axis(xs, axis if axis >= 0 else 9)),
    ("needs a comma", "make-it-fit", lambda a, b, h, s: [(a + b, h), (h), (a + h, s)]),
    ("Look at W1", "make-it-fit", lambda a, b, h, s: [(h, a + b), (h,), (a + h, s)]),
    ("both inputs", "diamond-by-hand", lambda x: (x * x, 2 * x * x + 5, (2 * x * x + 5) * x)),
    ("list of pairs", "local-slopes", Value, lambda p, q: Value(p.number / q.number, [p, q]), exp),
    ("newest to oldest", "scalar-backward", Value, lambda y: hand_back(y, level_by_level(y))),
    ("every road", "scalar-backward", Value, every_road),
    ("too deep", "scalar-backward", Value, with_recursion),
    ("gradient of b", "rowwise-add-backward", lambda grad: (grad, grad.sum(1))),
    ("one gradient for each", "rowwise-add-backward", lambda grad: grad.sum(0)),
    ("X comes first", "mmul-backward", lambda grad, X, W: (X.T @ grad, grad @ W.T)),
    ("transpose one", "mmul-backward", lambda grad, X, W: (grad @ W, X @ grad)),
    ("a pair", "gradient-change", lambda f, x, v: md.func.jvp(md.func.grad(f), (x,), (v,))),
    ("gradient itself", "gradient-change", lambda f, x, v: md.func.grad(f)(x)),
    ("not nodes", "log-softmax-pass", lambda graph: md.compiler.rewrite(graph, without_new)),
]


@pytest.mark.parametrize("call", RIGHT, ids=lambda call: call[0])
def test_another_right_answer_passes(call):
    verdict = check(*call)
    assert verdict.status == "passed", verdict


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[0])
def test_a_likely_mistake_gets_its_own_hint(mistake):
    hint, *call = mistake
    verdict = check(*call)
    assert verdict.status == "try again" and hint in verdict.message, verdict
