"""One attempt to trace a call, under watch. It ends in a graph, or in the reason for having none.

Either way it leaves everything as it was, and gives the guards under which that outcome stands.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from minidl import engine
from minidl.compiler.capture import Capture, FromArray, capture
from minidl.compiler.gradient import gradient_program, has_learners_rules
from minidl.compiler.graphs import arguments, tensors_of
from minidl.compiler.guards.guard import Guards, Stream, Unsure
from minidl.compiler.guards.watch import Watch
from minidl.compiler.signature import Arguments
from minidl.core.errors import GradientError, NoValueError
from minidl.core.features.nested import map_leaves
from minidl.core.features.source import is_ours
from minidl.engine import Tensor, state
from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.trace import argument_names


def attempt(
    fn: Callable[..., Any], call: Arguments, shared: Collection[int] = ()
) -> tuple[Capture | Unsure, Guards]:
    """`shared` has the ids of the arguments that `fn` is known to reach from outside as well."""
    outcome: Capture | Unsure
    with Watch() as watch:
        try:
            run = partial(_call_watched, watch, fn, call.tensors, shared)
            outcome = capture(fn, call.args, call.keywords, run)
            _guard_graph(watch, outcome)
            watch.check()
            _check_kinds(watch, call.tensors)
        except Unsure as unsure:
            outcome = unsure.with_traceback(None)  # which would keep all its frames alive
        except Exception as error:  # if the mistake is the learner's, eager code will raise it too
            outcome = _because_of(error)
    if isinstance(outcome, Unsure) and not outcome.where and watch.learners:
        outcome.where = watch.learners[0], 0
    outer = watch.reach.tensors
    if found := {id(x) for x in call.tensors if id(x) in outer}.difference(shared):
        return attempt(fn, call, {*shared, *found})
    lasting = [guard for guard in watch.reach.guards.values() if not isinstance(guard, Stream)]
    return outcome, Guards(lasting, watch.reach.sites, outer, call.tensors)


def _call_watched(
    watch: Watch,
    fn: Callable[..., Any],
    real: Sequence[Tensor],
    shared: Collection[int],
    args: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    """Call `fn` on Inputs. What is one tensor in eager code is made one tensor here too."""
    stand_ins, originals = {id(x): x for x in real if id(x) in shared}, iter(real)

    def one_for_each(x: Any) -> Any:
        return stand_ins.setdefault(id(next(originals)), x) if isinstance(x, Tensor) else x

    args, keywords = map_leaves(one_for_each, (args, keywords))
    given = [*zip(args, argument_names(fn, args), strict=True)]
    given += [(value, name) for name, value in keywords.items()]
    watch.reach.start_at([(fn, "self"), *given])
    return watch.run(partial(fn, *args, **keywords))


def _check_kinds(watch: Watch, xs: Sequence[Tensor]) -> None:
    """An Input stands in for an array or a Parameter, so the code must not ask which it has."""
    for kind in {*map(type, xs)} - {Tensor, Input}:
        telling = ("ndarray", "Tensor", "is_tensor") if kind is FromArray else (kind.__name__,)
        for name, site in watch.reach.sites.items():
            if name.kind in ("global", "cell", "attribute") and name.word in telling:
                raise Unsure("it may ask what type an argument has", site, needs_originals=True)


def _guard_graph(watch: Watch, trace: Capture) -> None:
    """Guard what the engine will read: the ops, the modes and the learner's gradient rules."""
    graph, reach = trace.graph, watch.reach
    outer = tensors_of(arguments(graph)[len(graph.inputs) :])
    for weight, node in graph.updates:
        if weight.requires_grad and state.grad_enabled:
            raise Unsure("it edits a weight in place while gradients are on", node.site)
        if any(x is not weight and engine.share_memory(x, weight) for x in outer):
            raise Unsure("it edits a tensor whose memory it also reads by another name", node.site)
    reach.start_at((op, op.name) for op in dict.fromkeys(node.op for node in graph.nodes))
    reach.guard_modes(trace.modes)
    reach.start_at((x, x.name or "a tensor") for x in outer)
    if has_learners_rules(graph):
        with engine.leaving_no_trace():
            watch.run(partial(_run_rules, graph, trace.wants))


def _run_rules(graph: Graph, wants: list[bool]) -> None:
    given = arguments(graph)
    flags = [*wants, *(x.requires_grad for x in tensors_of(given[len(wants) :]))]
    outputs = [index for index, node in enumerate(graph.outputs) if node.wanted]
    with suppress(GradientError, NoValueError):  # then backward runs op by op, if it is asked for
        gradient_program(graph, outputs, [x for x, flag in zip(given, flags, strict=True) if flag])


def _because_of(error: Exception) -> Unsure:
    site, place = None, error.__traceback__
    while place:
        code = place.tb_frame.f_code
        site, place = site if is_ours(code) else (code, place.tb_lasti), place.tb_next
    sentence = re.split(r"\n|\. |\.$|: a graph| \(line ", str(error))[0]
    return Unsure(f"tracing it failed. {sentence}", site, needs_originals=True)
