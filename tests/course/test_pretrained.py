import json
import sys

import pytest

import minidl as md
from minidl.course.gpt import GPT, generate
from minidl.course.pretrained import load_gpt2, load_pretrained, their_name

CONFIG = {"vocab_size": 11, "n_positions": 5, "n_embd": 8, "n_head": 2, "n_layer": 2}

# From transformers 5.27.1: AutoModelForCausalLM's logits for PROMPT, by (place, token).
PROMPT = "The Eiffel Tower is in the city of"
IDS = [464, 412, 733, 417, 8765, 318, 287, 262, 1748, 286]
LOGITS = {
    (0, 0): -31.6921,
    (2, 417): -44.7523,
    (4, 287): -52.6597,
    (8, 3576): -54.7670,
    (8, 6342): -55.8491,
    (8, 50256): -53.5064,
}


def test_distilgpt2_predicts_as_it_does_in_transformers(distilgpt2):
    model, tokenizer = load_pretrained(distilgpt2)
    assert tokenizer.encode(PROMPT).ids == IDS
    with md.no_grad():
        logits = model(md.tensor([IDS]))[0]
    assert {cell: logits[cell].item() for cell in LOGITS} == pytest.approx(LOGITS, abs=1e-3)
    assert tokenizer.decode(generate(model, IDS, 2, temperature=0)) == f"{PROMPT} London."


def save_as_gpt2(model, path, prefix=""):
    state = {"h.0.attn.bias": md.ones(1, 1, 5, 5)}
    for name, weights in model.state_dict().items():
        state[their_name(name)] = weights.t() if name.startswith("blocks.") else weights
    md.save({prefix + key: weights for key, weights in state.items()}, path)


@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_both_spellings_of_a_file_load(tmp_path, prefix):
    model, ids = GPT(*CONFIG.values()), md.tensor([[3, 1, 4]])
    save_as_gpt2(model, tmp_path / "model.safetensors", prefix)
    assert md.equal(load_gpt2(CONFIG, tmp_path / "model.safetensors")(ids), model(ids))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"activation_function": "relu"}, "needs activation_function='gelu_new'"),
        ({"model_type": "bert"}, "needs model_type='gpt2'"),
        ({"n_layer": 1}, "only the file has h.1"),
        ({"n_layer": 3}, "only the config has h.2"),
        ({"vocab_size": 12}, "tokens.weight"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(tmp_path, change, message):
    save_as_gpt2(GPT(*CONFIG.values()), tmp_path / "model.safetensors")
    with pytest.raises((md.ShapeError, ValueError), match=message):
        load_gpt2(CONFIG | change, tmp_path / "model.safetensors")


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match="pip install huggingface_hub"):
        load_pretrained("distilbert/distilgpt2")


def test_a_folder_is_loaded_and_a_broken_file_is_named(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    model, ids = GPT(*CONFIG.values()), md.tensor([[3, 1, 4]])
    save_as_gpt2(model, weights := tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG), "utf-8-sig")
    with pytest.raises(md.FileError, match="no .*tokenizer.json"):
        load_pretrained(tmp_path)
    words = tokenizers.models.WordLevel({"?": 0, "cat": 1}, "?")
    tokenizers.Tokenizer(words).save(str(tmp_path / "tokenizer.json"))
    loaded, tokenizer = load_pretrained(str(tmp_path))
    assert md.equal(loaded(ids), model(ids)) and tokenizer.encode("cat").ids == [1]
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(md.FileError, match="model.safetensors is damaged"):
        load_pretrained(tmp_path)


def test_being_offline_is_explained(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(md.FileError, match="offline"):
        load_pretrained("distilbert/distilgpt2")
