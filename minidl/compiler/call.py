"""How a compiled call joins autodiff: each result gets one node, whose rule is `backward()`.

That function gives first derivatives as bare arrays. For more (a higher derivative, or a replay
for a picture), the rule runs the program's graph again op by op, and the engine does the rest.
"""

from __future__ import annotations

import contextvars
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl import engine
from minidl.compiler.fusion.recompute import pull_back
from minidl.compiler.program import Backward, Program
from minidl.compiler.timing import is_inspected, timed
from minidl.compiler.unsure import Unsure
from minidl.core.features.messages import already_freed, edited_error
from minidl.core.features.random import default_generator, draw_seed
from minidl.core.features.source import Site
from minidl.engine import Array, LoD, Node, Op, Spec, Tensor, array_of, state, using, wrap

# inf and NaN are answers, as in eager code. A ready-made context is faster than np.errstate.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


@dataclass(slots=True, weakref_slot=True)
class Call:
    """What one call keeps for backward."""

    program: Program
    tensors: list[Tensor]  # its arguments and parameters, then its outputs
    values: list[Any]  # the arrays that backward() reads, each in its place
    seeds: tuple[int, ...]
    reread: Sequence[weakref.ref[Node]] = ()  # of the results that others were computed from


def run(program: Program, xs: list[Tensor], arrays: list[Any], site: Site) -> list[Tensor]:
    """Call the generated code. `xs` are the arguments, and then the program's parameters."""
    code = program.code
    for place in code.changing:  # backward may need the values that the update will replace
        xs[place] = engine.snapshot(xs[place])
        arrays[place] = array_of(xs[place])
    for place in code.ragged:
        arrays[place] = xs[place]
    seeds = _seeds(program.random) if program.random else ()
    try:
        values = _QUIET.copy().run(code.forward, *arrays, *seeds)
    except Exception as error:  # the function itself will raise it with its line, or handle it
        _put_back_seeds(program.random)
        raise Unsure(f"an op raised {type(error).__name__}") from None
    outputs = [*map(_tensor, values, code.specs)]
    if code.differentiable:
        _record(program, xs, outputs, [*arrays, *values], seeds, site)
    if program.buffers:
        for buffer, value in zip(program.buffers, values[-len(program.buffers) :], strict=True):
            np.copyto(engine.writable(buffer), value, casting="same_kind")
    return outputs


def _seeds(random: list[Node]) -> tuple[int, ...]:
    return tuple([draw_seed(node.attrs["seed"]) for node in random])


def _put_back_seeds(random: list[Node]) -> None:
    for node in random:
        if not isinstance(node.attrs["seed"], int):
            source = node.attrs["seed"] or default_generator
            seed, draws = source.get_state()
            source.set_state((seed, draws - 1))


def _value(x: Tensor) -> Any:
    """What generated code works on: a bare array, unless there is an LoD to carry."""
    return x if x.spec.lod_level else array_of(x)


def _tensor(value: Any, spec: Spec | None = None) -> Tensor:
    if type(value) is np.ndarray:
        return wrap(value, spec)
    return value if isinstance(value, Tensor) else wrap(np.asarray(value), spec)


def _record(
    program: Program,
    xs: list[Tensor],
    outputs: list[Tensor],
    values: list[Any],
    seeds: tuple[int, ...],
    site: Site,
) -> None:
    code, count = program.code, len(xs)
    # An output is kept without its node, to avoid a cycle, and only if backward reads it.
    kept: list[Any] = xs + [None] * len(outputs)
    for index in code.watched_outputs:
        kept[count + index] = engine.alias(outputs[index])
    for place in code.unread:
        values[place] = None
    call, sources = Call(program, kept, values, seeds), [x.node for x in xs]
    if len(code.differentiable) > 1:
        _record_several(call, sources, outputs, site)
    else:
        _attach(call, code.differentiable[0], outputs, sources, program.wanted, call, site)


def _attach(
    call: Call,
    index: int,
    outputs: list[Tensor],
    sources: list[Node],
    wanted: tuple[int, ...],
    saved: Call | weakref.ref[Call],
    site: Site,
) -> Node:
    out, attrs = outputs[index], {"program": call.program, "output": index, "seeds": call.seeds}
    node = engine.new_node(
        compiled,
        sources,
        attrs,
        out.spec,
        wanted=wanted,
        saved=[None] * len(sources) + [saved],
        lod=engine.lod_of(out) if out.spec.lod_level else (),
        site=site,
        layer=state.layer,
    )
    engine.attach(out, node)
    return node


def _backward(
    call: Call, grads: dict[int, Tensor], wanted: list[bool], stops: Sequence[int] = ()
) -> list[Tensor | None]:
    """The gradient of each argument, and of the outputs at which it `stops`, from the `grads`."""
    program, tensors, count = call.program, call.tensors, len(wanted) - len(stops)
    observers = state.observers
    needs_ops = stops or state.grad_enabled or state.tape or (observers and is_inspected())
    is_stale = program.rule_guards is not None and not program.rule_guards.hold()
    backward = None if needs_ops or is_stale else program.code.backward(tuple(grads))
    node: Any = state.differentiating
    for place in range(count) if backward is None else program.code.watched:
        if engine.edited_after(tensors[place], node.order):
            raise edited_error(node, place if place < count else -1, tensors[place])
    if backward is None:
        xs = tensors[:count] + _made_again(call, count, stops, node)
        return _op_by_op(program, xs, call.seeds, grads, wanted, stops)
    if observers:
        return timed(compiled, _run_backward, backward, call, grads, count)
    return _run_backward(backward, call, grads, count)


def _run_backward(
    backward: Backward, call: Call, grads: dict[int, Tensor], count: int
) -> list[Tensor | None]:
    given = [*map(_value, grads.values()), *map(call.values.__getitem__, backward.reads)]
    if backward.leaves or backward.random:
        given += [*map(_value, backward.leaves), *_seeds(backward.random)]
    pieces: list[Tensor | None] = [None] * count
    for index, value in enumerate(backward.function(*given)):
        position, spec = backward.targets[index]
        pieces[position] = wrap(value, spec) if type(value) is np.ndarray else _tensor(value, spec)
    return pieces


def _op_by_op(
    program: Program,
    xs: Sequence[Tensor],
    seeds: Sequence[int],
    grads: dict[int, Tensor],
    wanted: list[bool],
    stops: Sequence[int] = (),
) -> list[Tensor | None]:
    def compute(own: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        values = program.run_nodes(own, seeds, stops).values
        return [(values[program.graph.outputs[index]], grad) for index, grad in grads.items()]

    return pull_back(compute, xs, wanted)


# The op of an output's node. Its kernel runs only in a replay, and so stores no update.


def _replayed(xs: Any, xs_lod: Any, program: Program, output: int, seeds: Any) -> Tensor:
    count = len(program.graph.inputs) + len(program.leaves)
    given = [wrap(x, lod=lod) for x, lod in zip(xs[:count], xs_lod, strict=False)]
    with using(tape=None, grad_enabled=False, observers=()):
        return program.run_nodes(given, seeds).values[program.graph.outputs[output]]


def _compiled(
    xs: list[Array], /, program: Program, output: int, seeds: tuple[int, ...], *, xs_lod: list[LoD]
) -> Any:
    """One result of a compiled function. To see the ops inside, pass the function to md.step."""
    return array_of(_replayed(xs, xs_lod, program, output, seeds))


compiled = Op(
    _compiled,
    name="compiled",
    advice="It arose inside. To find the op, explain the uncompiled function's result.",
    infer=lambda xs, program, output, seeds: program.graph.outputs[output].spec,
    lod=lambda xs, xs_lod, program, output, seeds: engine.lod_of(
        _replayed(xs, xs_lod, program, output, seeds)
    ),
)


@compiled.gradient("xs")
def _(grad: Tensor, xs: list[Tensor], wanted: list[bool]) -> list[Tensor | None]:
    """The compiled backward program hands a gradient to every input at once."""
    node: Any = state.differentiating
    call, output, program = node.saved[-1], node.attrs["output"], node.attrs["program"]
    if call is None:  # a replay's node, which saved its inputs as any other does
        count = len(program.graph.inputs) + len(program.leaves)
        pieces = _op_by_op(program, xs[:count], node.attrs["seeds"], {output: grad}, wanted[:count])
        return [*pieces, *[None] * (len(xs) - count)]
    if len(program.code.differentiable) == 1:
        return _backward(call, {output: grad}, wanted)
    if (call := call if isinstance(call, Call) else call()) is None:
        raise already_freed(node)
    if (stops := program.code.computed_from[output]) and _is_asked_about(call):
        return [*_backward(call, {output: grad}, wanted[:-1], stops), None]
    return [*[None] * (len(xs) - 1), Arrivals.at(call, {output: grad})]


# With several outputs, their nodes all lead to one more. The walk reaches that last, so backward()
# runs once, however many of the outputs the loss used.
#
# In `h, loss = fast(x)`, that takes the gradient from the loss to x without showing it at h. So the
# loss's node points at h's too, and hands it its share if somebody has asked to see that.


def _record_several(call: Call, sources: list[Node], outputs: list[Tensor], site: Site) -> None:
    program, count = call.program, len(sources)
    fields = {"wanted": program.wanted, "saved": [call], "site": site, "layer": state.layer}
    attrs = {"program": program}
    meeting = engine.new_node(compiled_call, sources, attrs, _NOTHING.spec, **fields)
    nodes: dict[int, Node] = {}
    for index, earlier in program.code.computed_from.items():
        inputs = [*sources, *(nodes[each] for each in earlier), meeting]
        wanted = (*(program.wanted if earlier else ()), *range(count, len(inputs)))
        # The walk may pass such a node by, and then a loss that is kept must not keep the call.
        saved = weakref.ref(call) if index in program.code.reread else call
        nodes[index] = _attach(call, index, outputs, inputs, wanted, saved, site)
    call.reread = [weakref.ref(nodes[index]) for index in program.code.reread]


def _is_asked_about(call: Call) -> bool:
    nodes = filter(None, (ref() for ref in call.reread))
    return any(node.hooks or node.retained or node in state.targets for node in nodes)


def _made_again(call: Call, count: int, stops: Sequence[int], node: Node) -> list[Tensor]:
    """The earlier results that `node` points at. They were not kept, and may have been edited."""
    if not stops:
        return []
    with using(grad_enabled=False):
        values = call.program.run_nodes(call.tensors[:count], call.seeds).values
    results = [engine.alias(values[call.program.graph.outputs[index]]) for index in stops]
    return list(map(engine.attach, results, node.inputs[count:]))


_NOTHING = wrap(np.zeros((), np.float32))


class Arrivals(Tensor):
    """The gradients that have reached a call's outputs. The walk collects them by adding."""

    call: Call
    grads: dict[int, Tensor]  # by the index of the output, in order

    @classmethod
    def at(cls, call: Call, grads: dict[int, Tensor]) -> Arrivals:
        made = wrap(array_of(_NOTHING), kind=cls)
        made.call, made.grads = call, grads
        return made

    def __add__(self, other: Any) -> Arrivals:
        return Arrivals.at(self.call, dict(sorted((self.grads | other.grads).items())))


def _compiled_call(xs: list[Array], /, program: Program) -> Any:
    """A call of a compiled function with several results. Its own value means nothing."""
    return np.zeros((), np.float32)


compiled_call = Op(_compiled_call, name="compiled_call", infer=lambda xs, program: _NOTHING.spec)


@compiled_call.gradient("xs")
def _(grad: Arrivals, wanted: list[bool]) -> list[Tensor | None]:
    """The gradients of all the results go through the compiled backward program together."""
    return _backward(grad.call, grad.grads, wanted)
