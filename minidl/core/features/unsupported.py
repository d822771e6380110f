"""What to say when PyTorch code asks for something that minidl lacks."""

import functools
from enum import Enum

from minidl.core.errors import did_you_mean

_FOR_NUMPYS = {"astype": "to", "copy": "clone", "fill": "fill_", "strides": "stride"}


class HalfPrecision(Enum):
    """Dtypes that programs can name and compare with, but not use."""

    float16 = "float16"
    bfloat16 = "bfloat16"


def not_in_minidl(name: str) -> str:
    return (
        f"minidl has no {name}, but if PyTorch does, `with md.record():` steps through the PyTorch "
        "original."
    )


@functools.lru_cache(maxsize=256)  # libraries ask again and again whether a tensor has some name
def no_tensor_attribute(kind: type, name: str) -> str:
    problem = f"{kind.__name__!r} object has no attribute {name!r}."
    if name.startswith("_"):
        return problem
    if name in _FOR_NUMPYS:
        return f"{problem} That is NumPy's name. For a tensor it is {_FOR_NUMPYS[name]!r}."
    hint = did_you_mean(name, (known for known in dir(kind) if not known.startswith("_")))
    return f"{problem}{hint} {not_in_minidl(f'Tensor.{name}')}"
