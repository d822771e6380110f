"""There is no GPU here. These answers send code that asks for one down its CPU path."""

__all__ = [
    "current_accelerator", "device_count", "empty_cache", "is_available", "manual_seed",
    "manual_seed_all",
]  # fmt: skip


def is_available() -> bool:
    """Always False, so that code which asks goes on to use the CPU."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def current_accelerator(check_available: bool = False) -> None:
    """Always None, as in PyTorch on a machine without a GPU."""


def manual_seed(seed: int) -> None:
    """Does nothing, as in PyTorch on a machine without a GPU. Use `md.manual_seed`."""


def empty_cache() -> None:
    """Does nothing, as in PyTorch on a machine without a GPU."""


manual_seed_all = manual_seed
