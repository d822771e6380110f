"""One mistake that `explain` found."""

from typing import NamedTuple

from minidl.core.source import Location


class Finding(NamedTuple):
    kind: str
    what: str
    advice: str
    cell: tuple[int, ...] | None = None
    location: Location | None = None

    def __str__(self) -> str:
        place = [f"  at {self.location}"] if self.location else []
        return "\n".join([f"✗ {self.kind.capitalize()}: {self.what}", *place, f"  {self.advice}"])
