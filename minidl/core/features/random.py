"""Where randomness comes from. Kernels keep no state: each random op is handed a seed, and its
node remembers it, so a replay repeats the draw and a new run does not."""

from __future__ import annotations

import random
from functools import partial
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.core.state import state


class Generator:
    """A stream of random numbers of its own, to pass as `generator=`."""

    def __init__(self, device: object = "cpu") -> None:
        if str(device) != "cpu":
            raise ArgumentError(f"minidl runs on the CPU only, so device={device!r} cannot work.")
        self.manual_seed(random.SystemRandom().getrandbits(63))

    def manual_seed(self, seed: int) -> Generator:
        self._remember()
        self._seed, self._draws = int(seed), 0
        return self

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> tuple[int, int]:
        """The seed and the number of draws since: all it takes to continue the stream."""
        return self._seed, self._draws

    def set_state(self, saved: Any) -> Generator:
        self._seed, self._draws = map(int, saved)
        return self

    def next_seed(self) -> int:
        """A seed for `np.random.default_rng`, which hashes neighbours into unrelated streams."""
        self._remember()
        self._draws += 1
        return (self._seed % 2**64) << 64 | self._draws

    def _remember(self) -> None:
        if state.undo is not None and hasattr(self, "_seed"):
            state.undo.append(partial(self.set_state, self.get_state()))


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Make every later random draw repeatable."""
    return default_generator.manual_seed(seed)


def draw_seed(source: int | Generator | None) -> int:
    return source if isinstance(source, int) else (source or default_generator).next_seed()


def with_seed(attrs: dict[str, Any]) -> dict[str, Any]:
    return attrs | {"seed": draw_seed(attrs["seed"])}
