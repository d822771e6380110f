"""Old spellings, lines that do nothing on a CPU, and what is said of names that minidl lacks."""

import importlib
import inspect
import pickle

import numpy as np
import pytest

import minidl as md
from tests.cases import normal
from tests.peers import agree

LOSSES = {
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "CrossEntropyLoss": "cross_entropy",
    "KLDivLoss": "kl_div",
    "L1Loss": "l1_loss",
    "MSELoss": "mse_loss",
    "NLLLoss": "nll_loss",
    "SmoothL1Loss": "smooth_l1_loss",
}


@pytest.mark.parametrize("layer", LOSSES)
@pytest.mark.parametrize("size_average", [None, False, True])
@pytest.mark.parametrize("reduce", [None, False, True])
def test_size_average_and_reduce(torch, layer, size_average, reduce):
    options = {"size_average": size_average, "reduce": reduce, "reduction": "sum"}

    def run(T, x):
        target = T.tensor([2, 0]) if layer == "NLLLoss" else T.full((2, 3), 0.25, dtype=x.dtype)
        function = getattr(T.nn.functional, LOSSES[layer])
        assert pickle.loads(pickle.dumps(function)) is function
        return getattr(T.nn, layer)(**options)(x, target), function(x, target, **options)

    agree(torch, run, 1 / (1 + np.exp(normal(2, 3))))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("StepLR", (2, 0.5)),
        ("MultiStepLR", ([1, 4, 4],)),
        ("ExponentialLR", (0.9,)),
        ("CosineAnnealingLR", (6, 0.1)),
        ("LambdaLR", (lambda epoch: 1 / (1 + epoch),)),
    ],
)
def test_a_schedule_jumps_to_an_epoch(torch, name, args):
    def rates(T):
        optimizer = T.optim.SGD([T.ones(1, requires_grad=True)], 2.0)
        schedule = getattr(T.optim.lr_scheduler, name)(optimizer, *args)
        assert isinstance(schedule, md.optim.lr_scheduler._LRScheduler) == (T is md)
        epochs = 0, 4, None, 2, 2, 2.5, None, 9
        return [schedule.step(epoch) or optimizer.param_groups[0]["lr"] for epoch in epochs]

    assert rates(md) == pytest.approx(rates(torch))


def test_a_loss_is_not_taken_for_an_epoch():
    schedule = md.optim.lr_scheduler.StepLR(md.optim.SGD([md.ones(1, requires_grad=True)]), 1)
    with pytest.raises(md.ArgumentError, match="ReduceLROnPlateau"):
        schedule.step(md.tensor(0.3))


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_an_optimizer_takes_named_parameters(torch, name):
    def run(T, w, b):
        model = T.nn.Linear(3, 2).double()
        model.load_state_dict({"weight": w, "bias": b})
        optimizer = getattr(T.optim, name)(model.named_parameters(), lr=0.1)
        optimizer.load_state_dict(getattr(T.optim, name)(model.parameters(), lr=0.2).state_dict())
        model(w).sin().sum().backward()
        optimizer.step()
        assert optimizer.state_dict()["param_groups"][0]["param_names"] == ["weight", "bias"]
        return list(model.state_dict().values())

    agree(torch, run, normal(2, 3), normal(2), gradient=False)


def test_choices_of_implementation_change_nothing():
    w = md.ones(1, requires_grad=True)
    assert "fused" in inspect.signature(md.optim.AdamW).parameters  # as nanoGPT asks
    chosen, plain = md.optim.AdamW([w], fused=True, foreach=False), md.optim.AdamW([w])
    assert chosen.state_dict() == plain.state_dict()


def test_lines_that_do_nothing_on_a_cpu(torch):
    def answers(T):
        T.set_default_device("cpu")
        T.random.manual_seed(5)
        x = T.ones(1)
        devices = str(T.get_default_device()), T.accelerator.current_accelerator()
        assert not T.xpu.is_available() and not T.mps.is_available()
        return devices, x.is_xpu, x.is_mps, x.is_cpu, T.random.initial_seed(), x.dtype == T.half

    try:
        assert answers(md) == answers(torch)
    finally:
        torch.set_default_device(None)
    with pytest.raises(md.ArgumentError, match="CPU only"):
        md.set_default_device("cuda")


def test_next_functions_lead_to_the_leaves(torch):
    def tree(node):
        if node is None or hasattr(node, "variable"):
            return node and (node.variable.tolist(), node.next_functions)
        return [(tree(source), number) for source, number in node.next_functions]

    def of(T):
        a, b = (T.tensor([x], requires_grad=True) for x in (1.0, 2.0))
        return tree(((a * 2 + b * T.ones(1)).exp().sum()).grad_fn)

    assert of(md) == of(torch)


def test_what_is_only_imported_or_named_does_no_harm():
    import minidl.distributed as dist
    import minidl.multiprocessing
    import minidl.onnx  # noqa: F401
    from minidl.nn.parallel import DistributedDataParallel

    assert not dist.is_initialized() and dist.ReduceOp.SUM is dist.ReduceOp.SUM
    assert not isinstance(md.nn.ReLU(), DistributedDataParallel)
    assert {md.float16: 2, md.bfloat16: 2, md.float32: 4}[md.ones(1).dtype] == 4


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("md.nn.parallel.DataParallel(None)", "nn.parallel.DataParallel"),
        ("md.distributed.init_process_group('gloo')", "distributed.init_process_group"),
        ("md.multiprocessing.spawn(print)", "multiprocessing.spawn"),
        ("md.onnx.export(None)", "onnx.export"),
        ("md.zeros(1, dtype=md.bfloat16)", "bfloat16"),
        ("md.ones(1).half()", "float16"),
        ("md.nn.Linear(1, 1).to(md.float16)", "float16"),
        ("md.vmap", "vmap"),
        ("md.nn.ReLU().share_memory()", "Module.share_memory"),
        ("md.ones(1).median()", "Tensor.median"),
        ("md.nn.Conv3d", "nn.Conv3d"),
        ("md.linalg.svd", "linalg.svd"),
        ("md.optim.lr_scheduler.CyclicLR", "optim.lr_scheduler.CyclicLR"),
        ("import minidl.fft", "fft"),
        ("from minidl import vmap", "vmap"),
        ("from minidl.nn.functional import mish", "nn.functional.mish"),
        ("from minidl.distributions.beta import Beta", "distributions.beta"),
    ],
)
def test_using_what_is_missing_points_to_record(code, name):
    errors = AttributeError, ImportError, NotImplementedError, md.DTypeError
    with pytest.raises(errors, match=f"minidl has no {name},.*md.record"):
        exec(code, {"md": md})


@pytest.mark.parametrize("package", ["ops", "core", "viz", "graph.recording"])
def test_a_package_that_pytorch_lacks_does_not_point_to_record(package):
    with pytest.raises(ImportError, match="cannot import name 'manual_seed'"):
        exec(f"from minidl.{package} import manual_seed")


def test_a_missing_name_can_still_be_asked_about():
    assert not hasattr(md.nn, "Conv3d") and not hasattr(md.onnx, "__wrapped__")
    with pytest.raises(AttributeError, match="Did you mean 'Linear'"):
        _ = md.nn.Liner
    assert importlib.util.find_spec("minidl_elsewhere") is None


@pytest.mark.parametrize(
    ("name", "hint"), [("bakward", "Did you mean 'backward'"), ("copy", "it is 'clone'")]
)
def test_a_tensor_suggests_the_name_that_was_meant(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(md.ones(2), name)
