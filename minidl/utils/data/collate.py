"""From examples, as a data set gives them, to tensors, as a model takes them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minidl.core.errors import DTypeError, ShapeError
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.engine import Tensor, wrap
from minidl.ops.join import stack
from minidl.ops.labelling import carry_rows

__all__ = ["default_collate", "default_convert"]

# By the module that defines the type, so that none of these libraries has to be imported.
_CONVERSIONS = {
    "PIL.": "Convert it with minidl.vision.transforms.ToTensor()(image), or give the data set "
    "transform=transforms.ToTensor().",
    "pandas.": 'Convert it with md.tensor(table.to_numpy("float32")).',
    "scipy.sparse.": "Convert it with md.tensor(matrix.toarray(), dtype=md.float32).",
}


def how_to_convert(value: object) -> str | None:
    """The line that makes a tensor of an image, a table or a sparse matrix."""
    for kind in type(value).__mro__:
        for library, line in _CONVERSIONS.items():
            if f"{kind.__module__}.".startswith(library):
                return line
    return None


def default_collate(batch: Sequence[Any]) -> Any:
    """Turn a list of examples into one example whose tensors have a batch axis in front."""
    first = batch[0]
    refuse_pytorch(first)
    if isinstance(first, Tensor | np.ndarray):
        if len(shapes := {example.shape for example in batch}) > 1:
            raise ShapeError(
                f"Examples of shapes {sorted(shapes)[:4]} cannot share a batch. Pad them, or give "
                "the DataLoader a collate_fn, such as one that calls md.ragged. Images of mixed "
                "sizes need transforms.Resize((height, width))."
            )
        if isinstance(first, Tensor):
            return carry_rows(first, stack(list(batch)))
    if isinstance(first, np.ndarray | np.number | np.bool_ | int | float):
        return wrap(to_array(np.array(batch)))  # as in PyTorch, Python floats give float64
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise ShapeError(f"Examples of lengths {sorted(lengths)[:4]} cannot share a batch.")
        fields = [default_collate(field) for field in zip(*batch, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    cure = how_to_convert(first) or "Give a collate_fn."
    raise DTypeError(f"A {type(first).__name__} cannot be put in a batch. {cure}")


def default_convert(example: Any) -> Any:
    """Turn the NumPy arrays in one example into tensors, and add no batch axis."""
    refuse_pytorch(example)
    if isinstance(example, np.ndarray | np.generic) and example.dtype.kind in "buifc":
        return wrap(to_array(example))
    if isinstance(example, Mapping):
        return {key: default_convert(value) for key, value in example.items()}
    if isinstance(example, tuple | list):
        fields = [default_convert(field) for field in example]
        return type(example)(*fields) if hasattr(example, "_fields") else fields
    return example
