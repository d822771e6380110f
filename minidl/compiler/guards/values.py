"""What the guards know of Python's values: which are equal, and which can be looked into."""

import datetime
import enum
import functools
import gc
import io
import random
import re
import reprlib
import sys
import threading
import types
from collections import deque
from numbers import Number
from operator import is_
from pathlib import PurePath
from typing import Any

import numpy as np

from minidl.engine import Spec, Tensor

MISSING: Any = object()  # what a guard reads where there is nothing

# These cannot be edited, so an equal one is as good as the same one.
PLAIN = (
    *(str, int, float, type(None), bytes, range, np.generic, np.dtype, enum.Enum, Number),
    *(PurePath, datetime.date, datetime.timedelta, type(...)),
)
# These hold nothing that a result could depend on. A draw from `random` is seen by watch.py.
_INERT = (
    *PLAIN,
    *(re.Pattern, types.UnionType, types.GenericAlias, types.CodeType, random.Random, np.finfo),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, type(threading.Lock()), type(threading.RLock())),
    type(vars(Spec)["shape"]),  # a named tuple's field
)
TABLES = (dict, types.MappingProxyType)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
CONTAINERS = (list, tuple, set, frozenset, deque, bytearray, *TABLES, *_VIEWS)
CACHE = type(functools.cache(len))
# These only pass on to the values in the attributes named.
WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
_OUTWARD_MODULES = {"time", "posix", "nt", "io", "_io", "_socket", "_warnings", "_ctypes"}
_OUTWARD_NAMES = {
    *("print", "input", "breakpoint", "globals", "start_new_thread", "start_joinable_thread"),
    *("datetime.now", "datetime.utcnow", "datetime.today", "date.today"),
}


def same(a: Any, b: Any) -> bool:
    """Whether code would do the same with either. Plain values go by value, others by identity."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple) or type(a) is list:
        return len(a) == len(b) and (all(map(is_, a, b)) or all(map(same, a, b)))
    if type(a) is dict:
        return same(list(a.items()), list(b.items()))
    if type(a) is np.ndarray:
        return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()
    if isinstance(a, float | complex | np.inexact):  # for ==, 0.0 is -0.0 and NaN is not NaN
        return repr(a) == repr(b)
    return isinstance(a, (types.MethodType, *PLAIN)) and bool(a == b)


def brief(value: Any) -> str:
    """A few words for a value."""
    if value is MISSING:
        return "nothing"
    if isinstance(value, Tensor):
        return f"a {value.spec} tensor{' that wants a gradient' * value.requires_grad}"
    if isinstance(value, Spec):
        return str(value)
    if type(value) in (tuple, list) and len(value) <= 4:
        return f"[{', '.join(map(brief, value))}]"
    return reprlib.repr(value) if isinstance(value, PLAIN) else f"a {type(value).__name__}"


def is_inert(value: Any) -> bool:
    """Whether there is nothing inside it to guard."""
    if isinstance(value, _INERT) or type(value) is object:
        return True
    if isinstance(value, type):
        return is_built_in(value)
    owner = getattr(value, "__self__", None) if type(value) in WRAPPERS else None
    is_numpy = str(type(value).__module__).startswith(("numpy", "_cython", "typing"))
    return isinstance(owner, types.ModuleType) or (is_numpy and callable(value))


def is_built_in(cls: type) -> bool:
    """Whether a class is written in C, which Python shows by not letting it be changed."""
    return bool(cls.__flags__ & 1 << 8)


def is_python_object(value: Any) -> bool:
    """Whether all of its state is in its attributes."""
    bases = set(filter(is_built_in, type(value).__mro__))
    in_python = hasattr(value, "__dict__") or hasattr(type(value), "__slots__")
    return in_python and bases <= {object, types.SimpleNamespace, type}


def is_library(module_name: object) -> bool:
    """Whether a module is part of Python, NumPy or minidl."""
    package = str(module_name).partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "minidl")


def is_outward(builtin: Any) -> bool:
    """Whether a built-in function has an effect, or a result, that no guard can see."""
    module = builtin.__module__ or type(builtin.__self__).__module__
    if (
        isinstance(builtin.__self__, random.Random | io.IOBase)
        or builtin.__qualname__ in _OUTWARD_NAMES
    ):
        return True
    return module in _OUTWARD_MODULES or bool(builtin.__module__ and not is_library(module))


def kept_by(cache: Any) -> list[Any]:
    """The arguments and results in an lru_cache, which only the garbage collector can list."""
    held = [x for x in gc.get_referents(cache) if x is not vars(cache)]
    kept = [x for part in held for x in (part.values() if type(part) is dict else [part])]
    return sorted((x for x in kept if type(x).__module__ != "functools"), key=id)
