"""Names for the parts of a definition. The views read names from the learner's source, not ours."""

from minidl import engine
from minidl.engine import Tensor

__all__: list[str] = []


def called(name: str, x: Tensor) -> Tensor:
    """A formula writes x by this name, and then says what it is: "where μ = mean(x)"."""
    engine.annotate(engine.history_of(x), label=name)
    return x
