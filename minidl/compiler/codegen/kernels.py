"""How generated code reaches an op's kernel. No kernel is ever written a second time.

A kernel that is just `return np.add(a, b)` is read from its source, so that it can be written out
with an `out=`. Any other is called, with the same care that `apply` takes over what it returns.
"""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from minidl.core.errors import ShapeError
from minidl.core.features.lod import run_ragged
from minidl.engine import Op, Spec, Tensor, array_of, wrap


class UfuncCall(NamedTuple):
    ufunc: np.ufunc
    arguments: tuple[Any, ...]  # each is the name of one of the kernel's parameters, or a number


def ufunc_call(op: Op) -> UfuncCall | None:
    """The one NumPy ufunc that is all of an elementwise kernel, if it is that simple."""
    return _ufunc_call(op, op.kernel.__code__)  # %autoreload gives the same op other code


@functools.lru_cache(maxsize=1024)
def _ufunc_call(op: Op, code: CodeType) -> UfuncCall | None:
    kernel = op.kernel
    if not op.family.is_elementwise or op.random or op.reads_lod or op.takes_list:
        return None
    try:
        body = ast.parse(textwrap.dedent(inspect.getsource(kernel))).body[0]
    except (OSError, SyntaxError):  # no source to read
        return None
    if not isinstance(body, ast.FunctionDef) or hasattr(kernel, "__wrapped__"):
        return None
    match body.body[1:] if ast.get_docstring(body) is not None else body.body:
        case [ast.Return(ast.Call(ast.Attribute(ast.Name(module), name), operands, []))]:
            ufunc = getattr(np, name, None) if kernel.__globals__.get(module) is np else None
        case _:
            return None
    if not isinstance(ufunc, np.ufunc) or ufunc.signature or ufunc.nargs != len(operands) + 1:
        return None
    own = {*op.attributes, *(slot.name for slot in op.inputs)}
    arguments: list[Any] = []
    for operand in operands:
        match operand:
            case ast.Name(parameter) if parameter in own:
                arguments.append(parameter)
            case ast.Constant(int() | float() as number) if number in code.co_consts:
                arguments.append(number)
            case _:
                return None
    is_current = code.co_names == (module, name)  # the file may have changed since
    return UfuncCall(ufunc, tuple(arguments)) if is_current else None


def owning(op: Op) -> Callable[..., Any]:
    """The kernel, made to return an array that shares no memory with its inputs."""
    kernel, takes_list = op.kernel, op.takes_list

    def call(*inputs: Any, **attrs: Any) -> Any:
        result = kernel(*inputs, **attrs) if attrs else kernel(*inputs)
        if type(result) is not np.ndarray:
            return np.asarray(result)
        is_view = result.base is not None
        for x in (*inputs[:-1], *inputs[-1]) if takes_list else inputs:
            if result is x or (is_view and np.may_share_memory(result, x)):
                return result.copy()
        return result if result.flags.writeable else result.copy()

    return kernel if op.view else call


def on_sequences(op: Op, depth: int) -> Callable[..., Any]:
    """The kernel, for ragged values. These travel as Tensors, since an array holds no LoD."""

    def call(*grouped: Any, **attrs: Any) -> Any:
        inputs = (*grouped[:-1], *grouped[-1]) if op.takes_list else grouped
        arrays = [array_of(x) if isinstance(x, Tensor) else x for x in inputs]
        kernel = partial(op.kernel, *op.grouped(arrays))
        result, lod = run_ragged(op, lambda given: kernel(**given), inputs, attrs, depth)
        result = np.asarray(result)
        is_shared = any(np.may_share_memory(result, x) for x in arrays)
        if not op.view and (is_shared or not result.flags.writeable):
            result = result.copy()
        return wrap(result, lod=lod) if depth else result

    return call


def expect(value: Any, spec: Spec) -> None:
    """A learner's kernel is held to its shape rule, as it is in eager code."""
    shape = value.shape if spec.is_known else spec.shape
    if (shape, value.dtype) != spec[:2]:
        raise ShapeError(f"A shape rule says {spec}, but its kernel returned {value.shape}.")


def expect_equal(first: int, second: int) -> None:
    if first != second:
        raise ShapeError(f"Two sizes that must be equal are {first} and {second}.")
