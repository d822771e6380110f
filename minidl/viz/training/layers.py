"""What each layer is doing: the size of its gradient, or of its next update."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from minidl.core.errors import ArgumentError, GradientError
from minidl.diagnose.magnitude import root_mean_square
from minidl.diagnose.why.probe import aside
from minidl.engine import Array, Leaf, Node, Tensor, array_of
from minidl.graph.naming import Unique, paths_of, variable_names
from minidl.graph.run import Run
from minidl.graph.updates import Update
from minidl.nn.module import Module
from minidl.viz import theme
from minidl.viz.tensor_view import numbers_of
from minidl.viz.training.layer_plot import Sizes, add_run, figure_size, shown_on
from minidl.viz.training.plotting import (
    add_notes,
    run_with_data,
    themed,
)

USUAL_RATIO = 1e-3


def gradient_flow(
    target: Any, *inputs: Any, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Plot the root mean square of each layer's gradient, to see it vanish or explode.

    `target` is a Module, or a list or dict of tensors, after backward(). Or it is a Run, a loss, or
    a function that makes one from `inputs`. Pass the result as `ax=` to add a second run.
    """
    notes: list[str] = []
    if inputs or isinstance(target, Run) or hasattr(target, "requires_grad"):
        run = run_with_data(target, inputs)
        grads, notes = _recorded_gradients(run), run.notes
    else:
        named = _named(target).items()
        grads = {name: None if p.grad is None else numbers_of(p.grad) for name, p in named}
    sizes: Sizes = {
        layer: root_mean_square(*arrays.values()) if arrays else None
        for layer, arrays in _by_layer(grads).items()
    }
    with themed(ax, figure_size(sizes)) as ax:
        add_run(ax, sizes, label)
        ax.set_title("How large is each layer's gradient?", pad=10)
        ax.set_ylabel("gradient (root mean square)")
        add_notes(ax, notes)
    return ax


def update_ratios(
    model: Any, optimizer: Any = None, *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Plot how far the next `optimizer.step()` would move each layer, for the size of its weights.

    Call it after backward(). The step is taken on a copy, so nothing moves. Given only a Run, it
    plots the last step that was taken there.
    """
    if is_past := isinstance(model, Run):
        weights, updates = _recorded_updates(run_with_data(model, ()))
    else:
        weights = _named(model)
        updates = _coming_updates(weights, optimizer)
    sizes: Sizes = {}
    for layer, moves in _by_layer(updates).items():
        moved = root_mean_square(*moves.values())
        size = root_mean_square(*(numbers_of(weights[name]) for name in moves))
        # Weights that are all 0 and then move have changed by an infinite factor.
        sizes[layer] = (moved / size if size else moved and moved * math.inf) if moves else None
    with themed(ax, figure_size(sizes)) as ax:
        if not shown_on(ax).runs:
            rule = ax.axhline(USUAL_RATIO, color=theme.LIGHT["muted"], linewidth=1, linestyle=":")
            rule.set_gid("guide")
            shown_on(ax).guides.append((rule, f"rule of thumb: {USUAL_RATIO}"))
        add_run(ax, sizes, label, infinite="weights of 0, or\nan infinite update")
        which = "did the" if is_past else "will the next"
        ax.set_title(f"How far {which} step move each layer?", pad=10)
        add_notes(ax, model.notes if is_past else [])
        ax.set_ylabel("size of update / size of weights")
    return ax


def _named(target: Any) -> dict[str, Tensor]:
    """The parameters, under the names that the other views give them."""
    if isinstance(target, Module):
        layers: dict[int, tuple[str, Tensor]] = {}
        for module, path in paths_of([target]).items():
            for name, own in Module.named_parameters(module, recurse=False):
                layers.setdefault(id(own), (f"{path}.{name}" if path else name, own))
        named = dict(layers.values())
    elif hasattr(target, "named_parameters"):  # PyTorch's
        named = dict(target.named_parameters())
    elif isinstance(target, Mapping):
        named = {str(name): p for name, p in target.items()}
    elif isinstance(target, Iterable) and not isinstance(target, Tensor):
        variables, unique = variable_names(), Unique()
        named = {
            unique(getattr(p, "name", None) or variables.get(id(p)) or f"parameter {i}"): p
            for i, p in enumerate(target)
        }
    else:
        raise ArgumentError(f"Expected a Module, or a list or dict of tensors, not {target!r:.60}.")
    for name, p in named.items():
        if not hasattr(p, "requires_grad"):
            raise ArgumentError(f"{name} is a {type(p).__name__}, not a tensor.")
    if not named:
        raise ArgumentError("There are no parameters here, so there is nothing to plot.")
    return named


def _recorded_gradients(run: Run) -> dict[str, Array | None]:
    if not run.grads:
        raise GradientError(
            "Gradients start from a loss: one number, computed from parameters, outside no_grad. "
            "Pass the loss, or call loss.backward() and pass the model alone."
        )
    grads = {_tensor_id(run, x): array_of(grad) for x, grad in run.grads.items()}
    return {name: grads.get(_tensor_id(run, x)) for name, x in _weights_in(run).items()}


def _tensor_id(run: Run, leaf: Node) -> int:
    """A weight that is read again after its update has a leaf for each of its values."""
    return id(run.originals.get(leaf, leaf))


def _weights_in(run: Run) -> dict[str, Node]:
    """Each weight's first leaf, in the order of first use, which is the order of the layers."""
    first: dict[int, Node] = {}
    for x in (x for node in run.nodes for x in node.parents if isinstance(x, Leaf)):
        if x in run.parameters or run.values[x].requires_grad:
            first.setdefault(_tensor_id(run, x), x)
    names, unique = run.names, Unique()
    return {unique(names[x].text.removesuffix(names[x].when)): x for x in first.values()}


def _recorded_updates(run: Run) -> tuple[dict[str, Tensor], dict[str, Array | None]]:
    """Each weight before the last step that moved it, and how far that did."""
    began = {id(x): e.place for e in run.events if e.kind == "step" for x in e.weights}
    moved: dict[int, list[Update]] = defaultdict(list)
    for place, step in enumerate(run.steps):
        if step.update and place >= began.get(key := _tensor_id(run, step.node), 0):
            moved[key].append(step.update)
    if not moved:
        raise ArgumentError("This Run has no update. Call optimizer.step() inside its block.")
    weights, updates = {}, dict[str, Array | None]()
    for name, leaf in _weights_in(run).items():
        own = moved[_tensor_id(run, leaf)]
        before, after = (own[0].before, own[-1].after) if own else [run.values[leaf]] * 2
        weights[name] = before
        updates[name] = array_of(after) - array_of(before) if own or leaf in run.grads else None
    return weights, updates


def _coming_updates(weights: dict[str, Tensor], optimizer: Any) -> dict[str, Array | None]:
    if not callable(getattr(optimizer, "step", None)):
        raise ArgumentError(f"Expected an optimizer, with a step method, not {optimizer!r:.60}.")
    reached: dict[int, Any] = {}  # what the copy was made from, so the weights' copies can be found
    rehearsal = copy.deepcopy(optimizer, reached)
    copies = {name: reached[id(p)] for name, p in weights.items() if id(p) in reached}
    if not copies:
        raise ArgumentError("This optimizer holds none of this model's parameters.")
    for name, copied in copies.items():
        copied.grad = None if (grad := weights[name].grad) is None else grad.detach().clone()
    updates: dict[str, Array | None] = {}
    with aside(), np.errstate(invalid="ignore", over="ignore"):
        rehearsal.step()
        for name, p in weights.items():
            after = numbers_of(copies.get(name, p))  # one that the optimizer lacks stays put
            updates[name] = None if p.grad is None else after - numbers_of(p)
    return updates


def _by_layer(arrays: Mapping[str, Array | None]) -> dict[str, dict[str, Array]]:
    """The arrays of each layer, by name. A name that lacks what its siblings have stands alone."""
    layer_of = {name: name.rpartition(".")[0] or name for name in arrays}
    measured = {layer_of[name] for name, array in arrays.items() if array is not None}
    layers: dict[str, dict[str, Array]] = {}
    for name, array in arrays.items():
        if array is not None:
            layers.setdefault(layer_of[name], {})[name] = array
        else:
            layers.setdefault(name if layer_of[name] in measured else layer_of[name], {})
    return layers
