"""One attempt to trace a call, under watch. It ends in a graph, or in the reason for having none.

Either way it leaves everything as it was, and gives the guards under which that outcome stands.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np

from minidl import engine
from minidl.compiler.capture import Capture, FromArray, capture
from minidl.compiler.gradient import gradient_program, has_learners_rules
from minidl.compiler.graphs import arguments, tensors_of
from minidl.compiler.guards.checker import Checker
from minidl.compiler.guards.guard import Contents, Namespace, Path, Stream
from minidl.compiler.guards.mentions import ANY_ATTRIBUTE, IDENTITY, Name
from minidl.compiler.guards.reach import Reach
from minidl.compiler.guards.values import own_attributes
from minidl.compiler.guards.watch import Watch
from minidl.compiler.passes.dead_code import dead_code
from minidl.compiler.passes.fusion import opened
from minidl.compiler.signature import Arguments
from minidl.compiler.unsure import Unsure
from minidl.core.errors import GradientError, NoValueError
from minidl.core.features.nested import map_leaves, parts_of
from minidl.core.features.source import is_ours
from minidl.engine import Node, Tensor, apply, state, using, wrap
from minidl.graph.graph import Graph
from minidl.graph.trace import argument_names


class Attempt(NamedTuple):
    outcome: Capture | Unsure
    guards: Checker
    rule_guards: Checker | None  # for a learner's gradient rules, which read their values later
    outer: dict[int, Tensor]  # the tensors that the function can reach from outside, by their ids


def attempt(fn: Callable[..., Any], call: Arguments, shared: Collection[int] = ()) -> Attempt:
    """`shared` has the ids of the arguments that `fn` is known to reach from outside as well."""
    outcome: Capture | Unsure
    rule_guards = None
    with Watch() as watch:
        reach = watch.reach
        try:
            run = partial(_call_watched, watch, fn, call.tensors, shared)
            outcome = capture(fn, call.args, call.keywords, run)
            _guard_graph(watch, outcome)
            rule_guards = _watch_learners_ops(watch, outcome)
            watch.check()
            _check_stand_ins(reach, call)
        except Unsure as unsure:
            outcome = unsure.with_traceback(None)  # which would keep all its frames alive
        except Exception as error:  # if the mistake is the learner's, eager code will raise it too
            outcome = _because_of(error)
    if isinstance(outcome, Unsure) and not outcome.where and watch.learners:
        outcome.where = watch.learners[0], 0
    if found := {id(x) for x in call.tensors if id(x) in reach.tensors}.difference(shared):
        return attempt(fn, call, {*shared, *found})
    return Attempt(outcome, _checker(reach), rule_guards, reach.tensors)


def _checker(reach: Reach) -> Checker:
    """For the notes taken so far, but for those that only concern the trace itself."""
    lasting = [
        guard.copy()
        for guard in reach.notes.guards.values()
        if not isinstance(guard, Stream)
        and not (isinstance(guard.holder, Tensor) and guard.holder.is_symbolic)
    ]
    return Checker(lasting, reach.names.sites, reach.names.same)


def _call_watched(
    watch: Watch,
    fn: Callable[..., Any],
    real: Sequence[Tensor],
    shared: Collection[int],
    args: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    """Call `fn` on Inputs. Each gets its tensor's class, and what was one tensor is one again."""
    stand_ins, originals = {id(x): x for x in real if id(x) in shared}, iter(real)

    def disguised(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        original = next(originals)
        afterwards.callback(setattr, x, "__class__", type(x))
        x.__class__ = Tensor if type(original) is FromArray else type(original)
        return stand_ins.setdefault(id(original), x)

    with ExitStack() as afterwards:
        args, keywords = map_leaves(disguised, (args, keywords))
        given = [*zip(args, argument_names(fn, args), strict=True)]
        given += [(value, name) for name, value in keywords.items()]
        watch.reach.start_at([(fn, "self"), *given])
        returned = watch.run(partial(fn, *args, **keywords))
    nests = [returned]
    for nest in nests:
        if (Contents, id(nest)) in watch.reach.notes.guards:
            raise Unsure(f"it returns a {type(nest).__name__} that it did not make")
        nests += (parts_of(nest) or {}).values()
    return returned


def _check_stand_ins(reach: Reach, call: Arguments) -> None:
    """The trace had Inputs for the tensors, in copies of their containers. It must not notice."""
    sites = reach.names.sites

    def refuse(names: Iterable[Name], why: str) -> None:
        for name in filter(sites.__contains__, names):
            raise Unsure(why, sites[name], wants_arrays=True)

    for x in call.tensors:
        if x.is_symbolic or id(x) in reach.tensors:  # it is an Input anyway, or stood for itself
            continue
        if own := [Name("attribute", word) for word in own_attributes(x)]:
            refuse([*own, ANY_ATTRIBUTE], "it may read an attribute that was set on an argument")
        if type(x) is FromArray:
            telling = product(("global", "cell", "attribute"), ("ndarray", "Tensor", "is_tensor"))
            refuse(starmap(Name, telling), "it may ask what type an argument has")
    if any(map(parts_of, (*call.args, *call.keywords.values()))):
        refuse([IDENTITY], "it may ask which container an argument is")


def _guard_graph(watch: Watch, trace: Capture) -> None:
    """Guard what the engine will read: the weights, the modes and the ops."""
    graph, reach = trace.graph, watch.reach
    outer = tensors_of(arguments(graph)[len(graph.inputs) :])
    for weight, node in graph.updates:
        if weight.requires_grad and state.grad_enabled:
            raise Unsure("it edits a weight in place while gradients are on", node.site)
        if any(x is not weight and engine.share_memory(x, weight) for x in outer):
            raise Unsure("it edits a tensor whose memory it also reads by another name", node.site)
    for mode in trace.modes:
        reach.notes.take(Namespace, mode, ["training"], Path("model"))
    reach.start_at((x, x.name or "a tensor") for x in outer)
    reach.start_at((op, op.name) for op in dict.fromkeys(node.op for node in graph.nodes))


def _watch_learners_ops(watch: Watch, trace: Capture) -> Checker | None:
    """Their rules and kernels did not run in the trace. They must have no effects either, since a
    kernel may be dropped, cut into blocks, or run again for backward."""
    graph = opened(trace.graph)
    nodes = [node for node in graph.nodes if not node.op.builtin]
    for node in set(nodes).difference(dead_code(graph).nodes):  # it may be there to raise
        raise Unsure(f"it runs {node.op.name} and does not use the result", node.site)
    rule_guards = None
    with engine.leaving_no_trace():
        if has_learners_rules(graph):
            nodes += watch.run(partial(_run_rules, graph, trace.wants))
            rule_guards = _checker(watch.reach)
        for op, node in {node.op: node for node in nodes if not node.op.builtin}.items():
            watch.reach.start_at([(op, op.name)])
            watch.run(partial(_try_kernel, node))
    return rule_guards


def _run_rules(graph: Graph, wants: list[bool]) -> list[Node]:
    given = arguments(graph)
    flags = [*wants, *(x.requires_grad for x in tensors_of(given[len(wants) :]))]
    outputs = [index for index, node in enumerate(graph.outputs) if node.wanted]
    wanted = [x for x, flag in zip(given, flags, strict=True) if flag]
    with suppress(GradientError, NoValueError):  # then backward runs op by op, if it is asked for
        if gradient := gradient_program(graph, outputs, wanted):
            return gradient.graph.nodes
    return []


def _try_kernel(node: Node) -> None:
    """Run it once on ones, only to see what else it touches. It may well refuse them."""

    def ones(x: Node) -> Tensor:
        return wrap(np.ones([n if isinstance(n, int) else 2 for n in x.shape], x.dtype))

    with suppress(Exception), using(tape=None, grad_enabled=False, observers=()):
        apply(node.op, [ones(x) if isinstance(x, Node) else x for x in node.inputs], node.attrs)


def _because_of(error: Exception) -> Unsure:
    site, place = None, error.__traceback__
    while place:
        code = place.tb_frame.f_code
        site, place = site if is_ours(code) else (code, place.tb_lasti), place.tb_next
    sentence = re.split(r"\n|\. |\.$|: a graph| \(line ", str(error))[0]
    return Unsure(f"tracing it failed. {sentence}", site, wants_arrays=True)
