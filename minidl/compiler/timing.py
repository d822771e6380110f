"""Generated code runs no ops, so the observers in `state.observers` would see nothing of it.

One that looks at values, as detect_anomaly does, is shown the ops one by one instead. One that only
measures must not slow the code down, and is told of the whole call at once.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from minidl.engine import Op, Tensor, state, using


class Stopwatch:
    """An observer that only measures."""

    def __call__(self, op: Op, inputs: object, attrs: object, out: Tensor, seconds: float) -> None:
        self.count(op, [out], seconds)

    def count(self, op: Op, results: list[Tensor], seconds: float) -> None:
        raise NotImplementedError


def is_inspected() -> bool:
    return not all(isinstance(observer, Stopwatch) for observer in state.observers)


def timed(op: Op, run: Callable[..., list[Any]], *args: Any) -> list[Any]:
    """`run(*args)`, which each Stopwatch counts as one run of `op`."""
    started = perf_counter()
    with using(observers=()):
        results = run(*args)
    seconds = perf_counter() - started
    for observer in state.observers:
        if isinstance(observer, Stopwatch):
            observer.count(op, [x for x in results if x is not None], seconds)
    return results
