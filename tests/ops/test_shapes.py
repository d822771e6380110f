"""Views, rearranging, joining and splitting, against PyTorch. What it refuses, minidl must too."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minidl as md
from tests.peers import DTYPES, agree, arrays, shapes

# Each takes the library, a tensor, two axes that may not exist, and a small count.
USES = {
    "reshape": lambda T, x, i, j, n: x.reshape(n, -1),
    "reshape_as": lambda T, x, i, j, n: x.flatten().view_as(x).reshape_as(x.transpose(i, j)),
    "flatten": lambda T, x, i, j, n: [T.flatten(x, i, j), x.ravel()],
    "unflatten": lambda T, x, i, j, n: x.unflatten(i, (n, -1)),
    "squeeze": lambda T, x, i, j, n: [T.squeeze(x), x.squeeze(dim=i)],
    "squeeze-many": lambda T, x, i, j, n: x.squeeze((i, j)),
    "unsqueeze": lambda T, x, i, j, n: T.unsqueeze(x, dim=i),
    "transpose": lambda T, x, i, j, n: [T.transpose(x, i, j), x.swapaxes(i, j).contiguous()],
    "t": lambda T, x, i, j, n: [x.T, x.t()],
    "mT": lambda T, x, i, j, n: x[None].mT,
    "permute": lambda T, x, i, j, n: T.permute(x, dims=[k - x.ndim for k in range(x.ndim)][::-1]),
    "movedim": lambda T, x, i, j, n: x.movedim(i, j),
    "movedim-many": lambda T, x, i, j, n: T.movedim(x[None, None], (i, j), (0, -1)),
    "expand": lambda T, x, i, j, n: x.unsqueeze(-1).expand(2, *[-1] * x.ndim, n),
    "expand_as": lambda T, x, i, j, n: x.sum(i, keepdim=True).expand_as(x),
    "repeat": lambda T, x, i, j, n: [x.repeat(n, 1, 2), x.tile((n, 2))],
    "repeat_interleave": lambda T, x, i, j, n: [
        x[None].repeat_interleave(n, i),
        x.repeat_interleave(2),
    ],
    "repeat_interleave-each": lambda T, x, i, j, n: T.repeat_interleave(
        x, T.arange(x.size(i)), dim=i
    ),
    "flip": lambda T, x, i, j, n: [x.flip(i), T.flip(x, dims=[i, j])],
    "roll": lambda T, x, i, j, n: [x.roll(n), x[None, None].roll((n, -5), dims=(i % 2, j % 2))],
    "triangles": lambda T, x, i, j, n: [x.tril(i), T.triu(x, diagonal=j)],
    "diag": lambda T, x, i, j, n: T.diag(x, i),
    "diagonal": lambda T, x, i, j, n: x.diagonal(n - 2, i, j),
    "narrow": lambda T, x, i, j, n: x.narrow(i, j - 1, n),
    "select": lambda T, x, i, j, n: x.select(i, j),
    "split": lambda T, x, i, j, n: x.split(n, dim=i),
    "split-sizes": lambda T, x, i, j, n: T.split(x, [n, 0, x.size(i) - n], i),
    "chunk": lambda T, x, i, j, n: x.chunk(n, i),
    "unbind": lambda T, x, i, j, n: T.unbind(x, i),
    "cat": lambda T, x, i, j, n: T.cat([x[None], x[None] * 2, x[None]], dim=i),
    "stack": lambda T, x, i, j, n: T.stack((x, x * 2), dim=i),
    "stacks": lambda T, x, i, j, n: [f([x, x * x]) for f in (T.hstack, T.vstack, T.column_stack)],
    "meshgrid": lambda T, x, i, j, n: T.meshgrid(
        x, T.ones(n, dtype=x.dtype), indexing=["ij", "xy"][i % 2]
    ),
    "nonzero": lambda T, x, i, j, n: [
        (x > 0).nonzero(),
        *T.nonzero(x > 0, as_tuple=True),
        x.count_nonzero(),
    ],
    "masked_select": lambda T, x, i, j, n: x.masked_select(x.sum(i, keepdim=True) > 0),
}
axes = st.integers(-3, 2)


@pytest.mark.parametrize("name", USES)
@settings(max_examples=20)
@given(arrays(dtypes=("float64", "int64")), axes, axes, st.integers(0, 3))
def test_shape_functions(torch, name, x, i, j, n):
    agree(torch, USES[name], x, i, j, n, may_refuse=True)


@pytest.mark.parametrize("name", USES)
def test_shape_functions_on_every_dtype(torch, name):
    for dtype in DTYPES[:6] if name in ("nonzero", "masked_select") else DTYPES:
        x = (np.arange(6) % 4).astype(dtype).reshape(-1 if name == "meshgrid" else (2, 3))
        agree(torch, USES[name], x, 0, 1, 2)


@given(arrays(shapes(min_side=2)))
def test_strides_and_sizes(torch, x):
    def questions(T, x):
        layouts = [(y.stride(), y.is_contiguous()) for y in (x, x.T, x.contiguous(), x.clone())]
        sizes = (tuple(x.size()), x.dim(), x.numel(), x.nelement(), x.element_size())
        return np.array(repr((layouts, sizes)).encode()).reshape(1).view(np.uint8)

    agree(torch, questions, x, gradient=False)


@pytest.mark.parametrize(
    "name", ["repeat", "flip", "roll", "triangles", "diag", "repeat_interleave"]
)
def test_a_copy_can_be_edited_and_leaves_its_source_alone(name):
    x = md.ones(1, 1)
    results = USES[name](md, x, 0, 1, 1)
    for result in results if isinstance(results, list) else [results]:
        result += 5
    assert x.item() == 1


@given(arrays(dtypes=("int64", "float32")))
def test_unique_and_bincount(torch, x):
    agree(torch, lambda T, x: x.round().unique(True, True, True), x, gradient=False)

    def counts(T, x):
        labels = x.flatten().abs().long()
        return [T.bincount(labels), labels.bincount(minlength=7), T.unique(labels)]

    agree(torch, counts, x, gradient=False)


def test_bincount_with_weights_and_unique_rows(torch):
    rows = np.array([[1, 2], [0, 3], [1, 2]])
    agree(torch, lambda T, x: T.unique(x, return_inverse=True, return_counts=True, dim=0), rows)
    agree(torch, lambda T, x: [x[:, 0].bincount(w) for w in (x[:, 1], x[:, 1] / 2)], rows)


def test_chunks_of_an_unknown_size_must_prove_equal():
    graph = md.trace(lambda x: x.chunk(2)[0] * 1, md.Input(("n",)))
    assert graph(md.arange(4.0)).tolist() == [0, 1]
    with pytest.raises(md.ShapeError, match="5 and 4"):
        graph(md.arange(5.0))
