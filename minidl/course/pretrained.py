"""Loading GPT-2's published weights into the course's GPT. Only names and layouts differ."""

import importlib.util
import json
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import safe_open

from minidl.core.errors import ArgumentError, MinidlError, ShapeError
from minidl.core.features.grad_mode import no_grad
from minidl.course.gpt import GPT
from minidl.ops.creation import from_numpy
from minidl.serialization import FileError

__all__ = ["load_gpt2", "load_pretrained", "their_name"]

_SIZES = "vocab_size", "n_positions", "n_embd", "n_head", "n_layer"  # in the order that GPT takes


def load_pretrained(name: str | os.PathLike[str]) -> tuple[GPT, Any]:
    """A GPT-2 and its tokenizer, from a folder or else, downloaded once, from the Hugging Face Hub.

    A folder must hold config.json, tokenizer.json and model.safetensors.
    """
    if str(name).startswith("~"):
        name = Path(name).expanduser()
    for library in ("tokenizers", *([] if Path(name).is_dir() else ["huggingface_hub"])):
        if importlib.util.find_spec(library) is None:
            raise ImportError(
                'This needs minidl\'s extra "pretrained". Run %pip install huggingface_hub '
                "tokenizers in a cell, and restart the kernel."
            )
    from tokenizers import Tokenizer

    config = _read(name, "config.json", lambda path: dict(json.loads(path.read_bytes())))
    _require_our_design(config)  # before the long download
    tokenizer = _read(name, "tokenizer.json", lambda path: Tokenizer.from_file(str(path)))
    model = _read(name, "model.safetensors", partial(load_gpt2, config))
    # From version 1 on, one must be compiled to encode. transformers needs an older version.
    return model, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _read(name: str | os.PathLike[str], file: str, reader: Callable[[Path], Any]) -> Any:
    is_local = Path(name).is_dir() or not isinstance(name, str)
    path = Path(name, file) if is_local else _download(str(name), file)
    if not path.is_file():
        raise FileError(f"There is no {path}.")
    try:
        return reader(path)
    except MinidlError:
        raise
    except Exception as error:  # tokenizers raises nothing more exact
        raise FileError(
            f"{path} is damaged, perhaps by a download that broke off ({error}). Delete "
            f"{path.resolve()}, and {'fetch it' if is_local else 'run this'} again."
        ) from error


def _download(name: str, file: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except errors.LocalEntryNotFoundError as error:
        raise FileError(
            f"{name} is not on this machine yet, and the Hugging Face Hub cannot be reached: are "
            "you offline? Go online once, or pass a folder that has the model's files."
        ) from error
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        raise FileError(
            f"{name} is no folder, and its {file} could not be downloaded: {error}"
        ) from error


def their_name(name: str) -> str:
    """What GPT-2's files call one of our parameters."""
    theirs = {"tokens": "wte", "places": "wpe", "blocks": "h", "norm": "ln_f"}
    theirs |= {"norm1": "ln_1", "attention": "attn", "qkv": "c_attn", "mix": "c_proj"}
    theirs |= {"norm2": "ln_2", "widen": "mlp.c_fc", "narrow": "mlp.c_proj"}
    return ".".join(theirs.get(part, part) for part in name.split("."))


def load_gpt2(config: Mapping[str, Any], path: str | os.PathLike[str]) -> GPT:
    """A GPT of the sizes in a config.json, with the weights in a model.safetensors."""
    _require_our_design(config)
    model = GPT(*(config[key] for key in _SIZES))
    # One tensor at a time, so that the model and the whole file are never in memory together.
    with safe_open(path, "numpy", backend="pread") as file, no_grad():
        keys = {key.removeprefix("transformer."): key for key in file.offset_keys()}
        _require_same_parameters(model, keys)
        for name, parameter in model.named_parameters():
            weights = file.get_tensor(keys[their_name(name)])
            if name.startswith("blocks.") and weights.ndim == 2:
                weights = weights.T  # theirs are (inputs, outputs), and nn.Linear's the reverse
            if weights.shape != parameter.shape:
                raise ShapeError(f"The config makes {name} {parameter.shape}, not {weights.shape}.")
            parameter.copy_(from_numpy(weights))
    return model


def _require_our_design(config: Mapping[str, Any]) -> None:
    """With other settings the weights would load, and the predictions would be silently wrong."""
    ours = {
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "tie_word_embeddings": True,
    }
    for key, value in ours.items():
        if config.get(key, value) != value:
            raise ArgumentError(f"The course's GPT needs {key}={value!r}, not {config[key]!r}.")


def _require_same_parameters(model: GPT, keys: Iterable[str]) -> None:
    not_needed = (".attn.bias", ".attn.masked_bias", "lm_head.weight")  # masks, and wte once more
    theirs = {key for key in keys if not key.endswith(not_needed)}
    ours = {their_name(name) for name, _ in model.named_parameters()}
    if odd := sorted(ours ^ theirs):
        side = "config" if odd[0] in ours else "file"
        raise ArgumentError(f"The config and the file disagree: only the {side} has {odd[0]}.")
