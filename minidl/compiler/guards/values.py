"""What the guards know of Python's values: which are equal, and which can be looked into."""

import datetime
import enum
import functools
import io
import random
import re
import reprlib
import sys
import threading
import types
from collections import deque
from collections.abc import Iterable
from itertools import filterfalse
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
    *(re.Pattern, types.UnionType, types.GenericAlias, types.CodeType, random.Random, np.finfo),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, type(threading.Lock()), type(threading.RLock())),
    type(vars(Spec)["shape"]),  # a named tuple's field
)
TABLES = (dict, types.MappingProxyType)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
CONTAINERS = (list, tuple, set, frozenset, deque, bytearray, *TABLES, *_VIEWS)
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
# Modules whose C functions depend only on what they are given, and then the exceptions.
_PURE = {
    *("builtins", "math", "cmath", "numpy", "sys", "_operator", "_functools", "_collections"),
    *("_abc", "_bisect", "_heapq", "_sre", "_statistics", "_struct", "_json", "_contextvars"),
    *("_thread", "_weakref", "_imp", "_typing", "itertools", "unicodedata"),
}
_IMPURE = {
    *("print", "input", "breakpoint", "globals", "start_new_thread", "start_joinable_thread"),
    *("datetime.now", "datetime.utcnow", "datetime.today", "date.today"),
}
TENSOR_FIELDS = frozenset([*dir(Tensor), *Tensor.__annotations__]) - {"name"}


def is_plain(value: Any) -> bool:
    """A subclass may have attributes, and a row of a record array is a view."""
    return isinstance(value, PLAIN) and not (hasattr(value, "__dict__") or type(value) is np.void)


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
    if not is_plain(a):
        return type(a) is types.MethodType and a == b
    is_float = isinstance(a, float | complex | np.inexact)  # for ==, 0.0 is -0.0 and NaN is not NaN
    return repr(a) == repr(b) if is_float else bool(a == b)


def same_objects(a: Any, b: Any) -> bool:
    """As `same`, for code that asks `a is b`. To it, an equal list is not the same list."""
    if type(a) is type(b) is tuple:
        return len(a) == len(b) and all(map(same_objects, a, b))
    return a is b if isinstance(a, list | dict | np.ndarray) else same(a, b)


def own_words(words: Iterable[str]) -> tuple[str, ...]:
    """Those that only a learner would have set on a tensor."""
    return tuple(filterfalse(TENSOR_FIELDS.__contains__, words))


def own_attributes(x: Tensor) -> tuple[str, ...]:
    return own_words(vars(x))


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
    if is_plain(value) or isinstance(value, _INERT) or type(value) is object:
        return True
    if isinstance(value, type):
        return is_built_in(value)
    owner = getattr(value, "__self__", None) if type(value) in WRAPPERS else None
    if isinstance(owner, types.ModuleType):  # a function that is written in C
        return True
    home = str(type(value).__module__)
    is_numpys = home.startswith("numpy") and is_built_in(type(value))
    return callable(value) and (is_numpys or home.startswith(("_cython", "typing")))


def is_built_in(cls: type) -> bool:
    """Whether a class is written in C, which Python shows by not letting it be changed."""
    return bool(cls.__flags__ & 1 << 8)


def is_python_object(value: Any) -> bool:
    """Whether all of its state is in its attributes."""
    bases = set(filter(is_built_in, type(value).__mro__))
    in_python = hasattr(value, "__dict__") or hasattr(type(value), "__slots__")
    return in_python and bases <= {object, types.SimpleNamespace, type, *PLAIN}


def is_library(module_name: object) -> bool:
    """Whether a module is part of Python, NumPy or minidl."""
    package = str(module_name).partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "minidl")


def is_outward(builtin: Any) -> bool:
    """Whether a built-in function has an effect, or a result, that no guard can see."""
    if isinstance(builtin.__self__, random.Random | io.IOBase) or builtin.__qualname__ in _IMPURE:
        return True
    return (builtin.__module__ or "builtins").partition(".")[0] not in _PURE  # a method has none


def size_of(cls: type) -> int:
    return len(vars(cls))
