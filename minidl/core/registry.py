"""Every op by name, and every function that a Tensor method stands for.

Tensor's methods find their op here when they are called. That is how `core` can offer `x.relu()`
without importing `ops`, which imports `core`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from minidl.core.errors import ArgumentError, MinidlError, did_you_mean

if TYPE_CHECKING:
    from minidl.core.op import Op

F = TypeVar("F", bound=Callable[..., Any])

# NumPy's and PyTorch's spellings of the same argument. Either works everywhere.
SYNONYMS = {"dim": "axis", "dims": "axes", "keepdim": "keepdims"}
SYNONYMS |= {ours: theirs for theirs, ours in SYNONYMS.items()}
# PyTorch's names for a function's first operand, and for its second.
OPERANDS = ("input", "tensors"), ("other", "mat2")


class UnknownOpError(MinidlError, KeyError):
    __str__ = Exception.__str__  # KeyError would show the sentence in quotes


class Registry(Mapping[str, "Op"]):
    """A mapping of every op by name."""

    def __init__(self) -> None:
        self._ops: dict[str, Op] = {}

    def add(self, op: Op) -> None:
        """A learner's op replaces an earlier one of theirs, so a cell can be run again."""
        if op.name in self._ops and self._ops[op.name].builtin:
            raise ArgumentError(
                f"{op.name!r} is a built-in op. Give yours another name, such as my_{op.name}."
            )
        self._ops[op.name] = op

    def __getitem__(self, name: str) -> Op:
        if name not in self._ops:
            raise UnknownOpError(f"There is no op {name!r}.{did_you_mean(str(name), self)}")
        return self._ops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._ops))

    def __len__(self) -> int:
        return len(self._ops)

    def __repr__(self) -> str:
        return f"{len(self)} ops: {', '.join(self)}"


registry = Registry()
functions: dict[str, Callable[..., Any]] = {}


def respelled(keywords: dict[str, Any], accepted: Mapping[str, Any]) -> dict[str, Any]:
    """`keywords`, with `dim` written as `axis` or the reverse, whichever is accepted."""
    result = {}
    for name, value in keywords.items():
        if name not in accepted and SYNONYMS.get(name) in accepted:
            if SYNONYMS[name] in keywords:
                raise ArgumentError(f"{name} and {SYNONYMS[name]} mean the same. Give only one.")
            name = SYNONYMS[name]
        result[name] = value
    return result


def with_operands(
    args: tuple[Any, ...], keywords: dict[str, Any], accepted: Mapping[str, Any]
) -> tuple[Any, ...]:
    """`args`, and the operands taken out of `keywords`, as in `add(input=x, other=y)`."""
    for place, names in enumerate(OPERANDS):
        for name in names:
            if name in keywords and name not in accepted and len(args) == place:
                args = (*args, keywords.pop(name))
    return args


def by_name(body: F) -> F:
    """Register a function of the engine's own, for the code below it to find by name."""
    functions[body.__name__] = body
    return body


def function(body: F) -> F:
    """Register a plain function made of ops, so that the Tensor method of that name finds it."""
    parameters = inspect.signature(body).parameters

    @functools.wraps(body)
    def either_spelling(*args: Any, **keywords: Any) -> Any:
        if keywords and not keywords.keys() <= parameters.keys():
            args = with_operands(args, keywords, parameters)
            keywords = respelled(keywords, parameters)
        return body(*args, **keywords)

    functions[body.__name__] = either_spelling
    return cast(F, either_spelling)
