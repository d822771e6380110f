"""`md.random`: PyTorch's other place for `manual_seed`."""

from minidl.core.features.random import default_generator, manual_seed

__all__ = ["initial_seed", "manual_seed"]


def initial_seed() -> int:
    """The seed that random draws last started from."""
    return default_generator.initial_seed()
