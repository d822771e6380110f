import importlib.util
import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # before NumPy loads: the tests run in parallel
os.environ.setdefault("MPLBACKEND", "agg")

import pytest
from hypothesis import HealthCheck, settings

import minidl as md

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def fixed_seed():
    md.manual_seed(0)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, to compare with."""
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch: pip install '.[peers]'")
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def distilgpt2():
    """The name of the pretrained model, once its files are on this machine."""
    name, reason = "distilbert/distilgpt2", "needs the extra: pip install '.[pretrained]'"
    hub = pytest.importorskip("huggingface_hub", reason=reason)
    pytest.importorskip("tokenizers", reason=reason)
    try:
        for file in ("config.json", "tokenizer.json", "model.safetensors"):
            hub.hf_hub_download(name, file)
    except OSError as error:
        pytest.skip(f"needs the network, to download {name}: {error}")
    return name


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs everything, so a skip there means that something went missing."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report
