"""How any part of the compiler says that generated code might differ from the function."""

from minidl.core.features.source import Site, locate


class Unsure(BaseException):
    """Why a call cannot be compiled. It is no Exception, which the traced code might catch."""

    def __init__(self, reason: str, where: Site | None = None, wants_arrays: bool = False) -> None:
        self.reason, self.where = reason, where
        self.wants_arrays = wants_arrays  # arguments that were NumPy arrays must stay so

    def __str__(self) -> str:
        return f"{self.reason} ({locate(self.where)})" if self.where else self.reason
