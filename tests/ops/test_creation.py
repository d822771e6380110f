"""Making tensors, casting them, and the habits of PyTorch code."""

import copy
import itertools
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import minidl as md
from minidl.core.features.convert import print_options
from tests.peers import DTYPES, agree

MADE = """
T.tensor(1), T.tensor([]), T.tensor([True]), T.tensor([1, 2.5]), T.tensor([1j]), T.tensor(range(3))
T.tensor(np.ones(2)), T.tensor([np.float64(1), 2.0]), T.tensor([np.float32(1), 2]), T.tensor([[], []])
T.tensor([T.tensor(1.5), T.tensor(2.5)]), T.tensor([1.9], dtype=T.long), T.tensor([1], device="cpu")
T.Tensor([1, 2]), T.Tensor(), T.FloatTensor([[1]]), T.LongTensor([1, 2]), T.BoolTensor([0, 2])
T.as_tensor([1, 2], dtype=T.double), T.from_numpy(np.arange(3, dtype="int32"))
T.zeros(2, 3), T.ones((2,), dtype=T.int), T.zeros(size=(1, 0)), T.ones(()), T.empty(2, 1).fill_(1)
T.zeros(np.int64(2), T.tensor(3)), T.zeros(T.Size([2, 1])), T.ones([2], dtype=T.cfloat)
T.full((2,), 3), T.full([2], 0.5), T.full((), True), T.full((1,), -T.inf), T.full((1,), 2.9, dtype=T.long)
T.zeros_like(x), T.ones_like(x, dtype=T.float), T.full_like(x, 2.5), T.empty_like(x).zero_()
x.new_zeros(2, 1), x.new_ones((2,)), x.new_full((2,), 7), x.new_tensor([1.5]), x.new_empty(2).zero_()
T.arange(4), T.arange(4.0), T.arange(2, 9, 3), T.arange(5, 0, -2), T.arange(0), T.arange(end=2)
T.arange(0, 1, 0.1), T.arange(-8.0, 8.0, 0.1), T.arange(3, dtype=T.double), T.arange(T.tensor(3))
T.arange(start=1, end=3), T.arange(0, 2**62 + 1, 2**61), T.arange(np.float64(2))
T.linspace(-1, 1, 5), T.linspace(0, T.pi, steps=7, dtype=T.double), T.linspace(2, 3, 1), T.linspace(0, 1, 0)
T.linspace(0, 10, 11, dtype=T.long), T.linspace(1, 50, 50).long(), T.logspace(-3, 0, 4), T.logspace(0, 3, 4, base=2)
x[None].squeeze(np.int64(0)), T.FloatTensor(np.int64(2)).zero_(), x[None].squeeze(())
T.eye(3), T.eye(2, 3, dtype=T.bool), T.eye(0)
x.float(), x.double(), x.int(), x.long(), x.bool(), x.byte(), x.cfloat(), x.cdouble(), x.cpu()
x.to("cpu"), x.to(T.float), x.to(T.device("cpu"), T.double), x.to(dtype=T.int, device=x.device)
x.to(T.ones(1)), x.type(T.float32), x.type(T.FloatTensor), x.type("torch.DoubleTensor"), x.type_as(T.ones(1))
1 in x, 7 in x, x == None, x != None, len(x), T.is_tensor(x), T.is_tensor([1]), x.is_floating_point()
*x, *reversed(x), sum(x), x.size(-1), T.numel(x), x.is_cuda, isinstance(x, T.LongTensor)
T.finfo(T.float).min, T.finfo(T.double).eps, T.finfo().tiny, T.iinfo(T.int).max, T.e, T.nan
""".strip().splitlines()  # noqa: E501


@pytest.mark.parametrize("line", MADE)
def test_spelled_as_in_pytorch(torch, line):
    agree(
        torch,
        lambda T, x: eval(f"[{line}]", {"T": T, "x": x, "np": np}),
        np.array([[1, 2], [0, 3]]),
    )


def test_every_cast(torch):
    for source, target in itertools.product(DTYPES, repeat=2):
        x = np.array([0, 1.5, 3]).astype(source)
        agree(torch, lambda T, x, name: x.to(getattr(T, name)), x, target)


def test_a_cast_that_changes_nothing_is_the_same_tensor():
    x = md.ones(2)
    assert x.float() is x.to("cpu") is x.cpu() is md.as_tensor(x) is x.contiguous() is x
    assert x.to(copy=True) is not x
    assert (x.type(), md.get_default_dtype()) == ("minidl.FloatTensor", md.float32)
    assert isinstance(x.dtype, md.dtype)
    assert isinstance(x.shape, md.Size)


def test_devices():
    chosen = md.device("cuda" if md.cuda.is_available() else "cpu")
    assert (chosen, chosen.type, str(chosen)) == (md.ones(1).device, "cpu", "cpu")
    assert repr(md.device("cuda:1")) == "device(type='cuda', index=1)"


@pytest.mark.parametrize(
    "make", [md.tensor, md.as_tensor, md.from_numpy, md.Tensor, md.FloatTensor]
)
def test_data_is_copied(make):
    array = np.zeros(2, "float32")
    x = make(array)
    array += 1
    assert x.tolist() == [0, 0]


def test_tables_and_other_numpy_dtypes():
    table = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5], "c": [True, False]})
    assert md.tensor(table).tolist() == [[1, 0.5, 1], [2, 1.5, 0]]
    assert md.tensor(table["a"][::-1]).tolist() == [2, 1]
    assert md.tensor(table.values, dtype=md.float32).dtype == md.float32
    widened = {"int8": md.int32, "uint32": md.int64, "float16": md.float32, ">f8": md.float64}
    assert {name: md.tensor(np.ones(1, name)).dtype for name in widened} == widened


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: md.tensor([[1, 2], [3]]), "different lengths"),
        (lambda: md.tensor([1, "cat"]), "text 'cat'"),
        (lambda: md.tensor([1, None]), r"None at \[1\]"),
        (lambda: md.tensor(pd.DataFrame({"a": [1], "b": ["x"]})), r"text 'x' at \[0, 1\]"),
        (lambda: md.tensor([2**70]), "too large"),
        (lambda: md.tensor([2**63]), "int64 cannot hold"),
        (lambda: md.tensor([300], md.uint8), "uint8 cannot hold"),
        (lambda: md.tensor([math.nan], md.long), "int64 cannot hold"),
        (lambda: md.tensor([md.Input(())]), "no values yet"),
        (lambda: md.from_numpy([1]), "takes an array"),
        (lambda: md.zeros(-1), "negative"),
        (lambda: md.zeros(2.5), "2.5"),
        (lambda: md.zeros(2, layout="sparse"), "layout="),
        (lambda: md.zeros(2, dtype="float16"), "not a minidl dtype"),
        (lambda: md.zeros(2, device="cuda"), "CPU only"),
        (lambda: md.zeros(2).to("cuda:0"), "CPU only"),
        (lambda: md.zeros(2).cuda(), "CPU only"),
        (lambda: md.arange(0, 5, 0), "never lead"),
        (lambda: md.arange(5, 0), "never lead"),
        (lambda: md.linspace(0, 1, -1), "at least 0"),
        (lambda: md.linspace(0, 1, 2.5), "not .*2.5"),
        (lambda: md.eye(2.5), "not .*2.5"),
        (lambda: md.full((2,), [1, 2]), "one number"),
        (lambda: md.stack([md.ones(2), md.ones(3)]), r"entry 1 is \(3,\)"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(md.MinidlError, match=message):
        mistake()


@pytest.mark.parametrize(
    "use",
    [
        md.tensor,
        md.exp,
        md.flatten,
        md.zeros_like,
        md.tril,
        md.unique,
        md.t,
        md.real,
        md.nonzero,
        md.diag,
        md.bernoulli,
        lambda t: md.stack([t]),
        lambda t: md.cat([t]),
        lambda t: md.ones(2) + t,
        lambda t: md.ones(2).to(t.dtype),
        lambda t: md.ones(2)[t.long()],
        lambda t: md.ones(2, 2).copy_(t),
        lambda t: md.split(t, 1),
        lambda t: md.flip(t, [0]),
        lambda t: md.unbind(t),
        lambda t: md.select(t, 0, 0),
        lambda t: md.nan_to_num(t),
        lambda t: md.lerp(t, t, 0.5),
    ],
)
def test_a_pytorch_tensor_is_named_as_such(torch, use):
    with pytest.raises(md.DTypeError, match="PyTorch's"):
        use(torch.ones(2, 2))


def test_numpy_functions_read_a_tensor():
    x = md.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    for f in (np.sum, np.mean, np.std, np.max, np.argmax, np.exp, np.size, np.sort, np.transpose):
        np.testing.assert_array_equal(f(x), f(x.numpy()), strict=True)
    assert np.concatenate([x, x], axis=1).shape == (2, 4)
    assert np.average(x[0], weights=x[1]) == pytest.approx(11 / 7)
    assert np.array([x.sum(), x.mean()]).tolist() == [10, 2.5]


def test_matplotlib_plots_a_tensor():
    x = md.linspace(0, 1, 4, requires_grad=True)
    figure, axes = plt.subplots()
    assert axes.plot(x, x * 3)[0].get_xydata()[-1].tolist() == [1, 3]
    assert axes.plot(x)[0].get_xydata()[-1].tolist() == [3, 1]
    assert axes.plot([x.sum(), x.mean()])[0].get_xydata()[:, 1].tolist() == [2, 0.5]
    assert axes.imshow(md.eye(3)).get_array().trace() == 3
    assert len(axes.scatter(x, x, c=md.arange(4)).get_offsets()) == 4
    assert axes.hist(x, bins=2)[0].tolist() == [2, 2]
    assert len(axes.bar(md.arange(4), x)) == 4
    axes.contourf(*md.meshgrid(x, x), x[:, None] * x)
    figure.canvas.draw()
    plt.close(figure)


def test_python_habits():
    loss = md.tensor([1.0, 2.0], requires_grad=True).mean()
    assert (f"{loss:.3f}", float(loss), int(loss), round(loss.item())) == ("1.500", 1.5, 1, 2)
    assert loss not in [None, "mean"]
    assert {loss: 1}[loss] == 1
    x = md.arange(3)
    twin = copy.deepcopy(x)
    twin += 1
    assert (x.tolist(), "abc"[x[1]]) == ([0, 1, 2], "b")


def test_print_options():
    before = dict(print_options)
    try:
        md.set_printoptions(precision=2, sci_mode=False)
        assert repr(md.tensor([1e-6, 1234.567])) == "tensor([0.00, 1234.57])"
    finally:
        print_options.clear()
        print_options.update(before)


def test_a_shallow_copy_shares_memory_and_its_edits_are_noticed():
    k, w = md.ones(2), md.ones(2, requires_grad=True)
    loss = copy.copy((k * w).sum())
    copy.copy(k).zero_()
    assert k.tolist() == [0, 0]
    with pytest.raises(md.GradientError, match="edited in place"):
        loss.backward()
