"""When the code has ended: choose the nodes to show, and name them while names are in scope."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from minidl import engine
from minidl.core.features import source
from minidl.engine import Leaf, Node, Tensor, ancestors
from minidl.graph.identity import same_numbers
from minidl.graph.naming import layer_paths, name_nodes, outermost_modules
from minidl.graph.recording.recorder import Moved, Recorder
from minidl.graph.run import Run, Step
from minidl.graph.updates import GRADIENT, WEIGHT, term_of_array_code, term_of_node
from minidl.nn.parameter import Parameter


def finish(
    recorder: Recorder, results: Sequence[Node] = (), labels: dict[Node, str] | None = None
) -> Run:
    """With a function's `results`, only what leads to them or to a loss is shown."""
    token = source.stand_in.set(recorder.run.own)  # the variables may hold PyTorch's objects
    try:
        return _finish(recorder, results, labels)
    finally:
        source.stand_in.reset(token)


def _finish(recorder: Recorder, results: Sequence[Node], labels: dict[Node, str] | None) -> Run:
    recorder.settle()
    run, mirror = recorder.run, recorder.mirror
    losses = [backward.loss for backward in reversed(run.passes)]
    ends = [*results, *(seed for p in run.passes for seed in p.seeds)]
    written = [moved.result for moved in recorder.moved if moved.result]
    written += [
        n for leaf, n in mirror.made_by.items() if isinstance(run.originals[leaf], Parameter)
    ]
    chores = set(ancestors([*recorder.chores, *written]))
    if not results:
        ends += [s.node for s in run.steps if s.phase == "forward" and s.node not in chores]
    run.nodes = ancestors([*ends, *(moved.leaf for moved in recorder.moved)])
    # The first is the loss, if there is one. A function's own result goes before any other.
    first = [*results, *losses] if not recorder.has_walked else [*losses, *results]
    run.outputs = list(dict.fromkeys(first)) or run.nodes[-1:]
    _order_steps(run)
    for backward in run.passes:
        run.grads |= backward.grads
    for real, copy in mirror.copies.items():
        run.twins[real] = copy
        engine.annotate(copy, name=real.name, label=real.label)

    # Names are found by the learner's own tensors, so for that long the leaves hold those.
    everything = ancestors([*run.nodes, *chores])
    leaves = [node for node in everything if isinstance(node, Leaf)]
    for leaf in leaves:
        leaf.hold(run.originals[leaf])
    run.paths = layer_paths(run.nodes)
    run.names = name_nodes(run.nodes, run.paths, labels, run.twins.get)
    find_aliases(run, with_variables=not results)
    _add_terms(recorder, sorted(chores, key=lambda node: node.order))
    for leaf in leaves:
        leaf.hold(run.values[leaf])

    run.originals = {node: x for node, x in run.originals.items() if node in run.names}
    run.values = {node: run.values[node] for node in run.nodes}
    run.parameters = {node for node, x in run.originals.items() if isinstance(x, Parameter)}
    run.parameters |= {moved.leaf for moved in recorder.moved}
    run.read_labels()
    run.notes[:], run.is_open = dict.fromkeys(run.notes), False
    return run


def _order_steps(run: Run) -> None:
    """Leave out the ops that are not shown. Put in those that the mirror added, as a detach."""
    waiting = [node for node in reversed(run.nodes) if not isinstance(node, Leaf)]
    groups: list[list[Step]] = []
    for step in run.steps:
        groups.append([])
        while waiting and waiting[-1].order <= step.node.order:
            groups[-1].append(Step("forward", waiting.pop()))
        if step.phase != "forward":
            groups[-1].append(step)
    places = list(accumulate(map(len, groups), initial=0))
    for event in run.events:
        event.place = places[event.place]
    run.steps = [step for group in groups for step in group]
    run.steps += [Step("forward", node) for node in reversed(waiting)]


def find_aliases(run: Run, with_variables: bool) -> None:
    """The other names that `run.value` knows: paths as in a state_dict, and variables."""
    leaves = {id(x): leaf for leaf, x in reversed(run.originals.items())}
    results = {call.module: n for n in run.nodes for call in n.scopes}
    models = outermost_modules(run.nodes)
    variables = dict(reversed(list(source.variables())))
    for model in models:
        kind = type(model)  # an attribute of the learner's may hide a method
        members = [
            *kind.named_parameters(model, remove_duplicate=False),
            *kind.named_buffers(model),
        ]
        found = {path: results.get(layer) for path, layer in kind.named_modules(model)}
        found |= {path: leaves.get(id(x)) for path, x in members}
        for prefix in ("", *(name for name, value in variables.items() if value is model)):
            paths = {f"{prefix}.{path}".strip("."): node for path, node in found.items() if node}
            run.aliases |= paths
    run.aliases.pop("", None)
    for name, x in variables.items() if with_variables else ():
        if isinstance(x, Tensor) and (node := run.node_of(x)):
            run.aliases[name] = node


def _add_terms(recorder: Recorder, chores: list[Node]) -> None:
    """Give each update a way to work out its arithmetic, when somebody asks."""
    written = [moved for moved in recorder.moved if moved.result and moved.result.inputs]
    names = name_nodes(chores, {}) if written else {}
    own = {node: name.text for node, name in names.items() if name.is_own and not node.inputs}
    for moved in recorder.moved:
        update, rule = moved.update, getattr(moved.optimizer, "_update", None)
        if moved.result and moved.result.inputs:
            roles = _roles(recorder, moved, own)
            values = {node: recorder.run.values[node] for node in roles}
            made_by = {
                leaf: recorder.mirror.made_by[leaf] for leaf in _edited(recorder, moved, roles)
            }
            update.term_at = partial(term_of_node, moved.result, values, roles, made_by)
        elif rule and update.gradient is not None:
            update.term_at = partial(term_of_array_code, update, rule)


def _edited(
    recorder: Recorder, moved: Moved, nodes: Sequence[Node] | dict[Node, str]
) -> list[Node]:
    """The leaves that stand for the weight part of the way through its update."""
    return [n for n in nodes if n in recorder.mirror.made_by and n.order > moved.leaf.order]


def _roles(recorder: Recorder, moved: Moved, own: dict[Node, str]) -> dict[Node, str]:
    """Each node of one update's arithmetic, with what to call it, or else with ""."""
    assert moved.result
    run, roles, waiting = recorder.run, dict[Node, str](), [moved.result]
    memory = moved.optimizer.state.get(moved.weight, {}) if moved.optimizer else {}
    known = {key: x for key, x in memory.items() if isinstance(x, Tensor)}
    while waiting:
        if (node := waiting.pop()) in roles:
            continue
        roles[node] = moved.roles.get(node) or own.get(node, "")
        if (x := run.originals.get(node)) is None:
            waiting += node.parents
        elif _edited(recorder, moved, [node]):
            waiting.append(recorder.mirror.made_by[node])
        elif node is moved.leaf or engine.share_memory(x, moved.weight):
            roles[node] = WEIGHT
        elif recorder.gradients.get(engine.version_of(x)) is moved.weight or (
            moved.leaf in run.grads and same_numbers(run.values[node], run.grads[moved.leaf])
        ):
            roles[node] = GRADIENT
        else:
            keys = (key for key, y in known.items() if engine.share_memory(x, y))
            roles[node] = next(keys, roles[node])
    return roles
