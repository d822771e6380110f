import pytest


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


@pytest.fixture(scope="session")
def pytorch():
    pytest.importorskip("torch", reason="needs the extra: pip install '.[peers]'")
