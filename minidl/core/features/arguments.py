"""The many ways to write one call: `dim` or `axis`, operands by name, `out=`, and the like."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from minidl.core.errors import ArgumentError, DTypeError
from minidl.core.features.fields import TensorFields

if TYPE_CHECKING:
    from minidl.core.op import Op
    from minidl.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

# NumPy's and PyTorch's spellings of the same argument. Either works everywhere.
_SYNONYMS = {"dim": "axis", "dims": "axes", "keepdim": "keepdims"}
_SYNONYMS |= {ours: theirs for theirs, ours in _SYNONYMS.items()}
# Other names for a function's first operand, and for its second.
_OPERANDS = ("input", "tensors"), ("other", "mat2", "b")


def function(body: F) -> F:
    """Let a plain function made of ops take its arguments in every spelling, as an op does."""
    parameters = inspect.signature(body).parameters

    @functools.wraps(body)
    def any_spelling(*args: Any, **keywords: Any) -> Any:
        if keywords and not keywords.keys() <= parameters.keys():
            if "out" in keywords and "out" not in parameters:
                return compute_into(any_spelling, *args, **keywords)
            args, keywords = _respelled(args, keywords, parameters)
        return body(*args, **keywords)

    return cast(F, any_spelling)


def _respelled(
    args: tuple[Any, ...], keywords: dict[str, Any], accepted: Container[str]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The call, with `add(input=x, other=y)` as `add(x, y)`, and `dim` as `axis` or the reverse."""
    for place, names in enumerate(_OPERANDS):
        for name in names:
            if name in keywords and name not in accepted and len(args) == place:
                args = (*args, keywords.pop(name))
    result = {}
    for name, value in keywords.items():
        if name not in accepted and _SYNONYMS.get(name) in accepted:
            if _SYNONYMS[name] in keywords:
                raise ArgumentError(f"{name} and {_SYNONYMS[name]} mean the same. Give only one.")
            name = _SYNONYMS[name]
        result[name] = value
    return args, result


def call_any_way(op: Op, args: tuple[Any, ...], keywords: dict[str, Any]) -> Tensor:
    if "out" in keywords and "out" not in op.attributes:
        return compute_into(op, *args, **keywords)
    if variant := keywords.keys() & op.variants.keys():
        return op.variants[min(variant)](*args, **keywords)
    return op.apply(*sorted_arguments(op, args, keywords))


def sorted_arguments(
    op: Op, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a call, as the op's inputs and its attributes."""
    count = len(op.inputs)
    if not keywords.keys() <= op.attributes.keys():
        args, keywords = _respelled(args, keywords, op.attributes | dict(op.inputs))
    for slot in op.inputs[len(args) :]:
        if slot.name not in keywords and slot.kind != "optional":
            raise ArgumentError(f"{op.name} is missing its input {slot.name!r}.")
        args = (*args, keywords.pop(slot.name, None))
    if len(args) > count:
        named = dict(zip(op.attributes, args[count:], strict=False))
        if len(args) > count + len(named) or named.keys() & keywords:
            raise ArgumentError(f"Too many arguments for {op.signature}.")
        keywords = named | keywords
    return flat_inputs(op, args[:count]) if op.takes_list else args[:count], keywords


def flat_inputs(op: Op, args: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments of an op whose last input is a list, with that list spread out."""
    if not isinstance(args[-1], list | tuple):
        raise ArgumentError(
            f"{op.name} takes a list of tensors, as in {op.name}([a, b]), "
            f"not a {type(args[-1]).__name__}."
        )
    return (*args[:-1], *args[-1])


def compute_into(
    compute: Callable[..., Tensor], /, *args: Any, out: Any, **keywords: Any
) -> Tensor:
    """What `out=` does. The result is complete before it is stored, so `out` may be an input."""
    result = compute(*args, **keywords)
    if out is None:
        return result
    if not isinstance(out, TensorFields):
        raise DTypeError(f"out must be a tensor, not a {type(out).__name__}.")
    if not isinstance(result, TensorFields):
        raise ArgumentError(f"out= holds one tensor, and this gives a {type(result).__name__}.")
    return cast("Tensor", out)._receive(result)
