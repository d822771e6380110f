"""What to say when PyTorch code asks for something that minidl lacks."""

from enum import Enum


class HalfPrecision(Enum):
    """Dtypes that programs can name and compare with, but not use."""

    float16 = "float16"
    bfloat16 = "bfloat16"


def not_in_minidl(name: str) -> str:
    return (
        f"minidl has no {name}, but if PyTorch does, `with md.record():` steps through the PyTorch "
        "original."
    )
