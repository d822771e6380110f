"""Tensor's methods find their functions by name, so a misspelling would only show when called."""

import inspect
import re

from minidl.core import methods
from minidl.core.registry import functions


def test_every_method_names_a_function_that_exists():
    names = set(re.findall(r'\w\("(\w+)"\)', inspect.getsource(methods)))
    assert {"add", "softmax", "masked_fill"} <= names
    assert not names - functions.keys()
