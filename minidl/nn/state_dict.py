"""A model's state as a flat dict from paths to tensors, and the way back.

Loading checks every entry before it writes any, so a load that fails changes nothing.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, DTypeError, ShapeError
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.engine import Array, Tensor, array_of
from minidl.nn.members import Members, join

_MOST_LISTED = 12


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not match."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"missing keys: {self.missing_keys}, unexpected keys: {self.unexpected_keys}"


def saved_tensors(model: Members) -> dict[str, Tensor]:
    """Every parameter and persistent buffer. A tied weight appears under each of its names."""
    return {
        join(path, name): tensor
        for path, module in Members.named_modules(model, remove_duplicate=False)
        for name, tensor in (module._parameters | module._buffers).items()
        if tensor is not None and name not in module._not_saved
    }


def load(model: Members, given: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    if not isinstance(given, Mapping):
        refuse_pytorch(given)
        raise ArgumentError(
            f"load_state_dict takes a dict of tensors, not a {type(given).__name__}. "
            "Get one from model.state_dict() or md.load(path)."
        )
    own = saved_tensors(model)
    missing = [key for key in own if key not in given]
    unexpected = [key for key in given if key not in own]
    # Copies, since an entry may share its memory with a tensor that is overwritten first.
    arrays = {key: _copy_for(own[key], key, given[key]) for key in own if key in given}
    shapes, lazy_sizes = {key: tensor.spec.shape for key, tensor in own.items()}, {}
    for path, layer, size in _lazy_layers(model, arrays):
        shapes |= {join(path, name): shape for name, shape in layer._shapes_for(size).items()}
        lazy_sizes[layer] = size
    misshapen = [
        f"{key} is {array.shape}, but the model's is {shapes[key]}"
        for key, array in arrays.items()
        if array.shape != shapes[key]
    ]
    problems = {"Missing keys": missing, "Unexpected keys": unexpected} if strict else {}
    problems["Shapes that differ (size mismatch)"] = misshapen
    if any(problems.values()):
        lines = [f"This state does not fit {type(model).__name__}, which is unchanged."]
        lines += [f"  {title}: {_listed(items)}" for title, items in problems.items() if items]
        lines += _likely_causes(own, given, missing if strict else [])
        raise (ShapeError if misshapen else ArgumentError)("\n".join(lines))
    for layer, size in lazy_sizes.items():
        layer._materialize(size)
    for key, array in arrays.items():
        np.copyto(engine.writable(own[key]), array)
    return IncompatibleKeys(missing, unexpected)


def _lazy_layers(model: Members, arrays: dict[str, Array]) -> Iterator[tuple[str, Any, int]]:
    """Each lazy layer that still waits for its input size, if the arrays give that size."""
    for path, layer in Members.named_modules(model, remove_duplicate=False):
        if hasattr(layer, "_size_in") and layer.has_uninitialized_params():
            keys = {name: join(path, name) for name in layer._shapes_for(0)}
            if size := layer._size_in({n: arrays[k].shape for n, k in keys.items() if k in arrays}):
                yield path, layer, size


def _likely_causes(
    own: dict[str, Tensor], given: Mapping[str, Any], missing: list[str]
) -> Iterator[str]:
    for key, value in given.items():
        if isinstance(value, Mapping) and value.keys() == own.keys():
            yield f"  The model's state is one level down. Pass the entry [{key!r}]."
    stored = {id(own[key]): key for key in own if key in given}
    for key in missing:
        if id(own[key]) in stored:
            yield (
                f"  {key} is tied to {stored[id(own[key])]}, which is given. Files from Hugging "
                "Face hold a tied weight once: pass strict=False, and it is loaded too."
            )


def _copy_for(tensor: Tensor, key: str, value: Any) -> Array:
    refuse_pytorch(value)
    if not isinstance(value, Tensor | np.ndarray | np.generic):
        raise DTypeError(f"The entry {key!r} is a {type(value).__name__}, not a tensor.")
    if not array_of(tensor).flags.writeable:
        raise ArgumentError(f"The model's {key} is a read-only view. Register a .clone() of it.")
    try:
        return to_array(value, tensor.dtype)
    except DTypeError as error:
        raise DTypeError(f"The entry {key!r} cannot be loaded. {error}") from None


def _listed(items: list[str]) -> str:
    more = f"; and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return "; ".join(map(str, items[:_MOST_LISTED])) + more
