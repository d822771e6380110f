"""Tracing: call a function on Inputs, and keep the nodes that it makes."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from minidl import engine
from minidl.core.errors import ArgumentError, NoValueError
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.nested import leaves_of, map_leaves
from minidl.core.features.runtime_attributes import Mode
from minidl.core.features.sizes import Unknown
from minidl.engine import Leaf, Scope, Spec, Tape, Tensor, dt, using, wrap
from minidl.graph.building import Traced
from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.naming import Unique
from minidl.nn.module import Module

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def trace(fn: Callable[..., Any], *examples: Any) -> Graph:
    """The Graph of `fn`, for arguments like these tensors or Inputs. Nothing is computed.

    Parameters and buffers are read afresh on every run. Python values, and the path taken through
    `if` and `for`, are fixed as they are now.
    """
    refuse_pytorch(fn)
    if isinstance(fn, Tensor):
        raise ArgumentError("trace makes a Graph. For a matrix's trace, use .diagonal().sum().")
    if not callable(fn):
        raise ArgumentError(f"trace takes a function or a Module, not a {type(fn).__name__}.")
    model = fn if isinstance(fn, Module) else None
    with using(grad_enabled=True):
        call = call_on_inputs(fn, [_example(x) for x in examples], {}, [model] if model else [])
    examples_of = [[x] for x in call.examples]
    traced = Traced(model, call.tape.nodes, call.tape.updates, call.pins, examples_of)
    return Graph(call.inputs, call.result, _traced=traced)


class TracedCall(NamedTuple):
    examples: list[Tensor]  # the tensors among the arguments
    inputs: list[Tensor]  # the Input that stood for each
    result: Any
    tape: Tape
    pins: dict[Mode, bool]  # the modes that Python code branched on


def call_on_inputs(
    fn: Callable[..., Any],
    args: Sequence[Any],
    keywords: dict[str, Any],
    models: Iterable[Module],
    fixes_modes: bool = False,
) -> TracedCall:
    """Call `fn` with an Input in place of each tensor among its arguments, on a tape.

    `models` are left as they were, whatever their `forward` assigns.
    """
    named = [*zip(argument_names(fn, args), args, strict=True), *keywords.items()]
    found = [(name, x) for name, value in named for x in leaves_of(value) if isinstance(x, Tensor)]
    examples, unique = tensors_in([x for _, x in found]), Unique()
    inputs: list[Tensor] = [
        Input.like(spec, unique(x.name or name), x.requires_grad)
        for (name, x), spec in zip(found, _specs(examples), strict=True)
    ]
    unused = inputs[::-1]
    args, keywords = map_leaves(
        lambda x: unused.pop() if isinstance(x, Tensor) else x, (args, keywords)
    )
    root, replaced = Scope(None, None), dict[int, str]()
    with using() as block:
        for module in (module for model in models for module in Module.modules(model)):
            block.afterwards.append(partial(_put_back, module, dict(vars(module)), replaced))
        switches: dict[str, Any] = {"expanding": True, "repeating": None, "differentiating": None}
        with engine.taping(fixes_modes=fixes_modes, layer=root, **switches) as tape:
            result = fn(*args, **keywords)
            tensors_in(result)  # a view among them catches up with later edits, on this tape
    _refuse_replaced_state(tape, replaced)
    return TracedCall(examples, inputs, result, tape, root.pins)


def tensors_in(nest: Any) -> list[Tensor]:
    """The tensors in whatever a function takes or returns, with their histories up to date."""
    tensors = [x for x in leaves_of(nest) if isinstance(x, Tensor)]
    for x in tensors:
        engine.refresh(x)
    return tensors


def _example(x: Any) -> Tensor:
    """A float array counts as float32, as it does beside a float32 tensor."""
    if isinstance(x, Tensor):
        return x
    array = to_array(x)
    return wrap(array.astype(dt.float32) if array.dtype.kind == "f" else array)


def _specs(examples: list[Tensor]) -> list[Spec]:
    """A size such as `2*n` becomes an unknown of its own, unless some example gives n."""
    unknown = dict.fromkeys(size for x in examples for size in x.shape if isinstance(size, Unknown))
    given = {size.name for size in unknown}
    own = {size: Unknown.fresh() for size in unknown if not given.issuperset(size.names())}
    return [x.spec._replace(shape=tuple(own.get(n, n) for n in x.shape)) for x in examples]


def _put_back(module: Module, old: dict[str, Any], replaced: dict[int, str]) -> None:
    """Undo each `self.last = h`, which would leave the model holding a tensor without data."""
    for name, value in list(vars(module).items()):
        if isinstance(value, Tensor) and value.is_symbolic and value is not old.get(name):
            del vars(module)[name]
            if name in old:
                vars(module)[name] = old[name]
                replaced[id(old[name])] = name


def _refuse_replaced_state(tape: Tape, replaced: dict[int, str]) -> None:
    for source in (x for node in tape.nodes for x in node.inputs):
        if isinstance(source, Leaf) and (name := replaced.get(id(source.tensor), "")):
            raise NoValueError(
                f"forward reads self.{name} and then replaces it, which a graph cannot repeat. "
                f"Register it as a buffer, and write self.{name}.copy_(...)."
            )


def argument_names(fn: Callable[..., Any], args: Sequence[Any]) -> list[str]:
    """What `fn` calls each of its positional arguments."""
    if isinstance(fn, Graph):
        names = [str(node.name) for node in fn.inputs]
    else:
        parameters = inspect.signature(fn.forward if isinstance(fn, Module) else fn).parameters
        names = [name for name, p in parameters.items() if p.kind in _POSITIONAL]
    return [*names, *(f"x{i}" for i in range(len(names), len(args)))][: len(args)]
