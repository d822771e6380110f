"""One model that reads every kind of outer state, under seeded sequences of changes to it."""

import cProfile
import importlib
import random
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import minidl as md
from minidl import nn
from minidl.compiler import UncompiledWarning
from minidl.compiler.cache import MOST_CREDIT
from tests.compiler.helpers import assert_close

NOTEBOOK = """
GAIN, SLOPE, config, table, steps = 1.0, 1.0, {"k": 1, "bias": None}, np.ones(3), [1.0]
args, log, rng = SimpleNamespace(shift=0.0), [], np.random.default_rng(0)
state = {"h": md.zeros(3)}

bend = md.Op(lambda x: np.tanh(x), name="bend", infer=md.rules.same_as_input)
bend.gradient("x")(lambda grad: grad * SLOPE)

def helper(x, power=1):
    return x * GAIN**power

class Base(nn.Module):
    temperature = 1.0

    def forward(self, x):
        return helper(self.body(x)) / self.temperature

class Model(Base):
    def forward(self, x):
        x = bend(super().forward(x)) * config["k"] + args.shift + table / len(self.data)
        for step in steps:
            x = x * step
        if self.effect:
            x = self.effect(self, x)
        return x if config["bias"] is None else x + config["bias"]

def keeps(model, x):
    model.kl = x.square().sum()
    return x

def advances(model, x):
    state["h"] = state["h"] + x.detach().mean(0)
    return x + state["h"]

EFFECTS = [keeps, advances, lambda m, x: x + rng.random(), lambda m, x: log.append(1) or x]
model = Model()
model.body = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(), nn.Dropout(), nn.BatchNorm1d(3))
model.data, model.effect, model.kl = [0], None, md.zeros(())
"""

# Each is run in the notebook, with a new number for `u`.
CHANGES = [
    "GAIN = u",
    "SLOPE = u",
    "config['k'] = u",
    "config['bias'] = md.randn(3) if config['bias'] is None else None",
    "table[1] = u",
    "table = table + u",
    "steps.append(u)",
    "steps[0] = md.full((3,), u)",
    "args.shift = u",
    "Base.temperature = u",
    "model.temperature = u",
    "model.data = model.data + [0]",
    "model.body[1].negative_slope = u",
    "model.body[2].p = u / 2",
    "model.body[3].momentum = u / 2",
    "model.train(not model.training)",
    "model.body.append(nn.Linear(3, 3))",
    "model.body[0].weight = nn.Parameter(md.randn(3, 3))",
    "model.body[0].bias.requires_grad ^= True",
    "model.body.register_forward_hook(lambda module, args, y: y * GAIN + 1)",
    "helper.__defaults__ = (helper.__defaults__[0] + 1,)",
    "helper.__code__ = (lambda x, power: x.sin() + GAIN * power).__code__",
    "def helper(x, power=1): return x.cos() * power",
    "bend.gradient('x')(lambda grad, out: grad * out * SLOPE)",
    "bend.kernel.__code__ = (lambda x: np.sin(x)).__code__",
    *(f"model.effect = None if model.effect else EFFECTS[{i}]" for i in range(4)),
]


def session(wrap, changes, seed):
    """All that can be seen after each change."""
    md.manual_seed(seed)
    names = {"md": md, "nn": nn, "np": np, "SimpleNamespace": SimpleNamespace}
    exec(NOTEBOOK, names)
    model, numbers, seen = names["model"], random.Random(seed), []
    fast = wrap(model)
    for change in ["pass", *changes]:
        names["u"] = numbers.uniform(0.5, 1.5)
        exec(change, names)
        for _ in range(2):
            model.zero_grad()
            x, model.kl = md.randn(5, 3, requires_grad=True), md.zeros(())
            y = fast(x)
            ((y * md.randn(5, 3)).sum() + model.kl).backward()
            seen += [y, x.grad, names["state"]["h"], md.tensor(len(names["log"]))]
            seen += [*(p.grad for p in model.parameters()), *(b.clone() for b in model.buffers())]
    return fast, seen


@pytest.mark.parametrize("seed", range(8))
def test_compiled_equals_eager_after_each_change(seed):
    """Each group of four seeds shares out all the changes, in another order."""
    changes = random.Random(seed // 4).sample(CHANGES, len(CHANGES))[seed % 4 :: 4]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UncompiledWarning)
        fast, got = session(md.compile, changes, seed)
    for pair in zip(got, session(lambda model: model, changes, seed)[1], strict=True):
        assert_close(*pair)
    assert len(caught) == any("EFFECTS" in change for change in changes)
    assert any(trace.obstacle is None for trace in fast.report.traces)


def test_the_report_says_why_each_trace_happened():
    config, layer = {"k": 2}, nn.Dropout(0.5)
    f = md.compile(lambda x, n=1: layer(x) * config["k"] * n)
    f(md.ones(2))
    config["k"] = 3
    f(md.ones(2))
    layer.p = 0.25
    f(md.ones(2))
    f(md.ones(3))
    f(md.ones(3), 2)
    with md.no_grad():
        f(md.ones(3), 2)
    layer.register_forward_hook(lambda *_: print("seen"))
    with md.no_grad(), pytest.warns(UncompiledWarning, match=r"it calls print \(line \d+: layer"):
        f(md.ones(3), 2)
    assert [trace.reason for trace in f.report.traces] == [
        "the first call",
        "config['k'] changed from 2 to 3",
        "Dropout.p changed from 0.5 to 0.25",
        "the argument x changed from a (2,) float32 tensor to a (3,) float32 tensor",
        "the argument n changed from nothing to 2",
        "the recording of gradients changed from on to off",
        "the contents of Dropout._after_forward changed",
    ]
    assert f.report.uncompiled == f.report.traces[-1].obstacle
    assert "2. config['k'] changed" in repr(f.report) and "it calls print" in f.source
    with pytest.raises(md.NoValueError, match="ran uncompiled"):
        _ = f.graph


def test_a_value_that_keeps_changing_is_given_up_on_until_it_settles():
    lr = 0
    f, x = md.compile(lambda x: x * lr), md.ones(())
    with pytest.warns(UncompiledWarning, match="lr changed from") as caught:
        for lr in range(90):
            assert f(x).item() == lr
    assert len(caught) == 1 and len(f.report.traces) <= MOST_CREDIT + 1 and f.report.uncompiled
    assert {f(x).item() for _ in range(50)} == {89} and not f.report.uncompiled


def test_a_function_that_writes_is_not_traced_on_every_call():
    state = SimpleNamespace(calls=0, h=md.zeros(2))

    @md.compile
    def step(x):
        state.calls += 1
        state.h = state.h + x
        return state.h

    with pytest.warns(UncompiledWarning, match="it changes state"):
        assert [step(md.ones(2))[0].item() for _ in range(9)] == [*range(1, 10)]
    assert state.calls == 9 and len(step.report.traces) == 2


def test_an_interrupted_trace_leaves_nothing_behind():
    log, stream = [], np.random.get_state()[1].tolist()

    def fn(x):
        log.append(x)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        md.compile(fn)(md.ones(1))
    assert log == [] and sys.getprofile() is None and np.random.get_state()[1].tolist() == stream


def test_another_profiler_carries_on():
    def afterwards():
        pass

    k = 2
    f = md.compile(lambda x: x * k)
    with cProfile.Profile() as profile:
        f(md.ones(()))
        afterwards()
    k = 3
    assert f(md.ones(())).item() == 3
    assert afterwards.__code__ in [entry.code for entry in profile.getstats()]


def test_a_recording_and_a_replay_see_the_ops_as_written():
    f, x = md.compile(lambda x: (x + 1).exp()), md.ones(2, requires_grad=True)
    f(x)
    with md.engine.taping(symbolic=False) as tape:
        f(x)
    with md.record() as run:
        f(x)
    assert [node.op.name for node in tape.nodes] == ["add", "exp"]
    assert [step.node.op.name for step in run.steps] == ["add", "exp"]


def test_a_kept_loss_does_not_keep_the_call_through_an_earlier_result():
    f = md.compile(lambda x: ((h := x.exp()), h.sin().sum()))
    h, loss = f(md.ones(2, requires_grad=True))
    call = h.grad_fn.saved[-1]
    loss.backward()
    assert call() is None
    with pytest.raises(md.GradientError, match="already run"):
        h.sum().backward()


def test_an_imported_op_gets_kernel_and_rule_together_when_its_module_is_reloaded(
    tmp_path, monkeypatch
):
    def save(kernel, slope):
        (tmp_path / "my_wave.py").write_text(
            "import minidl as md, numpy as np\n"
            "@md.op(infer=md.rules.same_as_input, family=md.Family.TRANSFORM)\n"
            f"def my_wave(x):\n    return np.{kernel}(x)\n"
            f"@my_wave.gradient('x')\ndef _(grad, x):\n    return grad * {slope}\n"
        )

    save("sin", "x.cos()")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("my_wave")
    wave, x = module.my_wave, md.zeros((), requires_grad=True)
    f = md.compile(lambda x: wave(x * 2))
    assert (f(x).item(), md.autograd.grad(f(x), x)[0].item()) == (0, 2)
    save("cos", "-x.sin() + 0")
    importlib.reload(module)
    assert (f(x).item(), md.autograd.grad(f(x), x)[0].item()) == (1, 0) and wave(x).item() == 1
