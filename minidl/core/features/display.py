"""The one door from the engine to its pictures. It opens only when a notebook asks."""

import importlib
from typing import Any


def view(name: str) -> Any:
    return importlib.import_module(f"minidl.viz.{name}")


class Displayable:
    """Shows as a picture when it is the last line of a cell, and as its repr elsewhere."""

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        bundle: dict[str, str] = view("inline").mimebundle(self)
        return bundle
