"""A count of the ops so far, which appears only when a recording takes long."""

from time import monotonic
from typing import Any

from tqdm.auto import tqdm

PATIENCE = 2.0  # seconds of minidl's own work


class Progress:
    def __init__(self) -> None:
        self._count, self._waited, self._latest = 0, 0.0, monotonic()
        self._bar: Any = None

    def resume(self) -> None:
        self._latest = monotonic()

    def tick(self, *told: Any) -> None:
        now = monotonic()
        self._count += 1
        self._waited, self._latest = self._waited + now - self._latest, now
        if self._bar is not None:
            self._bar.update()
        elif self._waited > PATIENCE:
            self._bar = tqdm(desc="Recording", unit=" ops", initial=self._count, leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
