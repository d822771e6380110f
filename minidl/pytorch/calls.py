"""What kind of call PyTorch is making: arithmetic, an edit in place, or housekeeping."""

import os
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any

import torch

from minidl.pytorch.counterparts import without_edit
from minidl.pytorch.numbers import tensors_in

# What these files compute is housekeeping, unless it has a gradient, as a scaled loss has. Its
# effects are noticed when a tensor is next read.
HOUSEKEEPING = tuple(
    os.path.join(os.path.dirname(torch.__file__), *path.split("/"))
    for path in (
        "nn/init.py",
        "nn/utils/clip_grad.py",
        "amp/grad_scaler.py",
        "serialization.py",
        "distributions/constraints.py",
    )
)
# These look like edits, or return tensors, but they compute nothing.
NOT_ARITHMETIC = frozenset((
    "requires_grad_", "detach_", "share_memory_", "__deepcopy__", "__reduce_ex__", "__setstate__",
    "_base", "_grad", "resize_", "resize_as_", "set_", "_is_all_true",
))  # fmt: skip
TO_PLAIN_NUMBERS = frozenset(("item", "tolist", "numpy", "__float__", "__array__"))
RESHAPES_IN_PLACE = frozenset(("squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_"))
WITH_STATISTICS = frozenset(("batch_norm", "instance_norm"))  # they edit arguments 1 and 2


def caller_of(frame: FrameType) -> CodeType:
    """The code that made the call of which `frame` is told, perhaps by `handle_torch_function`."""
    caller: Any = frame.f_back
    is_handed_on = caller.f_code.co_filename.endswith("overrides.py")
    code: CodeType = (caller.f_back.f_back if is_handed_on else caller).f_code
    return code


def is_attribute(name: str) -> bool:
    """Whether the call only reads or sets something of one tensor's that autodiff cares about."""
    return name in ("grad", "grad=", "data=", "register_hook") or name in TO_PLAIN_NUMBERS


def edited_by(name: str, args: Sequence[Any], keywords: dict[str, Any]) -> list[torch.Tensor]:
    if keywords.get("out") is not None:
        return tensors_in(keywords["out"])
    is_edit = name == "__setitem__" or without_edit(name) != name or keywords.get("inplace")
    return tensors_in(args[:1]) if is_edit and name not in NOT_ARITHMETIC else []


def results_in(result: Any) -> list[torch.Tensor]:
    """Without a look at each number of a long list."""
    is_several = isinstance(result, tuple | list) and result and isinstance(result[0], torch.Tensor)
    return tensors_in(result) if is_several or isinstance(result, torch.Tensor) else []
