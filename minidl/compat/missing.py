"""What PyTorch has and minidl lacks. Using any of it says so, and what to do instead."""

import functools
import sys
from types import ModuleType
from typing import Any, NoReturn

from minidl.compat.moved import serve_as
from minidl.core.errors import did_you_mean
from minidl.core.features.unsupported import not_in_minidl

# Programs import these at the top, and use them only when they find several GPUs or export a model.
PLACEHOLDERS = ("nn.parallel", "distributed", "multiprocessing", "onnx")
_LIKE_PYTORCH = {"minidl"}  # the modules that PyTorch has too. `explain_missing_names` adds to it.
# Any other name that a Module lacks is more likely the learner's own.
MODULE_METHODS = {
    "compile", "get_buffer", "get_extra_state", "get_parameter", "ipu", "mtia",
    "register_backward_hook", "register_full_backward_pre_hook",
    "register_load_state_dict_post_hook", "register_load_state_dict_pre_hook",
    "register_state_dict_post_hook", "register_state_dict_pre_hook", "set_extra_state",
    "set_submodule", "share_memory", "to_empty", "type", "xpu",
}  # fmt: skip


def refuse_name(module: str, name: str) -> NoReturn:
    """What a module's `__getattr__` does with a name that it lacks."""
    raise AttributeError(f"module {module!r} has no attribute {name!r}. {_advice(module, name)}")


def _advice(module: str, name: str) -> str:
    known = getattr(sys.modules.get(module), "__all__", ())
    return not_in_minidl(f"{module}.{name}".removeprefix("minidl.")) + did_you_mean(name, known)


def explain_missing_names(*modules: ModuleType) -> None:
    """Give these modules an error for each name that they lack, in `from ... import` too."""
    for module in modules:
        _LIKE_PYTORCH.add(module.__name__)
        vars(module).setdefault("__getattr__", functools.partial(refuse_name, module.__name__))
        # `from module import name` drops that message. With a path, it asks _LastFinder next.
        vars(module).setdefault("__path__", [])


class _LastFinder:
    """Python asks this for a module after it has looked everywhere else."""

    @staticmethod
    def find_spec(path: str, *where: Any) -> None:
        module, _, name = path.rpartition(".")
        if module in _LIKE_PYTORCH and not name.startswith("_"):
            raise ModuleNotFoundError(f"No module named {path!r}. {_advice(module, name)}")


class _Placeholder(type):
    """A class that can be imported, named and given to `isinstance`, but not called."""

    def __call__(cls, *args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(not_in_minidl(cls.__name__))

    def __getattr__(cls, name: str) -> Any:
        return _placeholder(cls.__name__, name)


@functools.cache
def _placeholder(owner: str, name: str) -> _Placeholder:
    if name.startswith("_"):  # Python's own tools ask for such names
        raise AttributeError(name)
    return _Placeholder(f"{owner}.{name}", (), {})


def serve_placeholders() -> None:
    for path in PLACEHOLDERS:
        module = ModuleType(f"minidl.{path}", not_in_minidl(path))
        vars(module)["__getattr__"] = functools.partial(_placeholder, path)
        if path == "distributed":  # programs ask, in order to choose their path
            vars(module).update(is_available=lambda: False, is_initialized=lambda: False)
        serve_as(module.__name__, module)
    sys.meta_path.append(_LastFinder)
