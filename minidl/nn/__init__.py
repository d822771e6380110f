"""Layers and losses, spelled as in PyTorch."""

from minidl.nn.module import Module
from minidl.nn.parameter import Parameter

__all__ = ["Module", "Parameter"]


def _load() -> None:
    # While the package is being assembled: any name in the __all__ of a file here is nn.<name>.
    import importlib
    import pkgutil
    import sys
    import traceback

    for info in pkgutil.iter_modules(__path__):
        try:
            module = importlib.import_module(f"minidl.nn.{info.name}")
        except Exception:
            print(f"[assembly] nn/{info.name}.py:", traceback.format_exc(limit=-1), file=sys.stderr)
            continue
        if info.name not in ("functional", "init", "utils"):
            globals().update({n: getattr(module, n) for n in getattr(module, "__all__", ())})


_load()
