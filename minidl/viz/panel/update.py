"""The steps that no op makes: an update, the loss after it, and a change to a finished gradient."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from minidl.diagnose.indexing import Index, cell_name, one_cell
from minidl.diagnose.why.cells import Why
from minidl.diagnose.why.expression import (
    Number,
    Place,
    equation,
    operation,
    signed,
    text_of,
    told_apart,
)
from minidl.diagnose.why.question import Explainer
from minidl.engine import Array, Tensor, array_of, wrap
from minidl.graph.identity import same_numbers
from minidl.graph.run import Change, Step
from minidl.graph.updates import Update
from minidl.viz.formulas import updates as terms
from minidl.viz.panel.scene import Figure, Scene
from minidl.viz.panel.stage import Stage, first_sentence

_MOST_CELLS = 1 << 19  # of a weight, so that a step through a table of words stays quick


class _CellByCell(Scene):
    """Its tensors have one shape, and a cell of one has to do with only that cell of the others."""

    def marks(self, figure: Figure, index: Index, why: Why) -> dict[Figure, Array]:
        return dict.fromkeys(self.figures, one_cell(figure.tensor.shape, index))


def scene_of(step: Step, stage: Stage) -> Scene:
    """The scene for any step. Those that an op makes are the stage's."""
    if not terms.has_no_op(step):
        return stage.scene(step)
    stage.names.look_from(step.node)
    heading, explainer = stage.wording.equation(step).words, stage.explainer
    if step.change:
        return _changed(step, step.change, heading, explainer)
    if step.update:
        return _UpdateScene(step, step.update, explainer).scene(heading)
    return _outcome(step, heading, explainer)


def _changed(step: Step, change: Change, heading: str, explainer: Explainer) -> Scene:
    node, name = step.node, explainer.name(step.node)
    last = next(reversed(explainer.received[node]), None)
    handed = partial(explainer.gradient, node, upto=last)
    before = Figure(change.before, "from this pass", "backward", handed)
    after = Figure(change.after, f"{name}.grad", "backward", partial(explainer.gradient, node), "→")
    return _CellByCell(step, heading, terms.CHANGES[change.cause][1], [before], after)


def _outcome(step: Step, heading: str, explainer: Explainer) -> Scene:
    run = explainer.run
    name, old, new = explainer.name(step.node), run.values[step.node], run.loss_after(step)
    was, now = array_of(old).item(), array_of(new).item()
    goes = " to ".join(told_apart(was, now, 4))
    sentence = f"With the weights as they are now, {name} on this batch goes from {goes}."
    if not now <= was:
        sentence += " It has not fallen: the step may be too large, or aimed at another loss."
    how = "The same ops were run again, on the same batch and random masks, with the new weights."
    before = Figure(old, "before", "forward", lambda index, _: explainer.value(step.node, index))
    after = Figure(new, "after", "parameter", lambda *_: Why(f"the new {name}", now, how), "→")
    return Scene(step, heading, sentence, [before], after)


class _UpdateScene:
    def __init__(self, step: Step, update: Update, explainer: Explainer) -> None:
        self.step, self.update, self.explainer = step, update, explainer
        self._rows: int | None = None  # if only the first are shown
        if (cells := update.before.spec.numel) > _MOST_CELLS:
            self._rows = max(1, _MOST_CELLS * len(update.before) // cells)
        self.name = explainer.name(step.node)
        self.found = explainer.run.grads.get(step.node)  # as backward left it

    def scene(self, heading: str) -> Scene:
        update, operands = self.update, list[Figure]()

        def add(x: Tensor, caption: str, why: Callable[[Index], Why]) -> None:
            sign = "→" if operands else ""
            operands.append(
                Figure(self._shown(x), caption, "backward", lambda index, _: why(index), sign)
            )

        if self.found is not None:
            explain = partial(self.explainer.gradient, self.step.node)
            operands.append(Figure(self._shown(self.found), "gradient", "backward", explain))
        if update.gradient is not None and not self._is_as_found:
            caption = "gradient" if self.found is None else "gradient, as clipped"
            add(update.gradient, caption, self._why_used)
        for key, x in update.state_after.items():
            if key != "step" and isinstance(x, Tensor) and x.shape == update.before.shape:
                add(x, terms.in_words(key), partial(self._why_state, key, x))
        change = Figure(self._change, "Δweight", "parameter", lambda i, _: self._why_change(i), "→")
        after = Figure(
            self._shown(update.after), "new weight", "parameter", lambda i, _: self._why_new(i), "→"
        )
        sentence = self._sentence()
        if self._rows is not None:
            sentence += f" These are the first {self._rows:,} of {len(update.before):,} rows."
        return _CellByCell(self.step, heading, sentence, operands, change, running_sum=[after])

    @cached_property
    def _is_as_found(self) -> bool:
        used, found = self.update.gradient, self.found
        if used is None or found is None:
            return False
        return used is found or same_numbers(self._shown(used), self._shown(found))

    @cached_property
    def _change(self) -> Tensor:
        with np.errstate(all="ignore"):
            old, new = (array_of(self._shown(x)) for x in (self.update.before, self.update.after))
            return wrap(np.asarray(new - old))

    def _shown(self, x: Tensor) -> Tensor:
        return x if self._rows is None else wrap(array_of(x)[: self._rows])

    def _sentence(self) -> str:
        kind, count = self.update.optimizer, self.update.state_after.get("step")
        if kind is None:
            return "This update is written by hand."
        said = kind.__name__ + ("" if count is None else f", step {int(count)}")
        if (rate := self.update.settings.get("lr")) is not None:
            said += f", with lr = {signed(float(rate), 4)}"
        return f"{said}. {first_sentence(vars(kind).get('__doc__'))}".strip()

    def _link(self, index: Index) -> Place | None:
        return Place(self.step.node, index, True) if self._is_as_found else None

    def _why_used(self, index: Index) -> Why:
        assert self.update.gradient is not None
        used = array_of(self.update.gradient)[index].item()
        answer = Why(f"the gradient used for {cell_name(self.name, index)}", used, "")
        if self.found is None:
            return answer.write("It was in .grad when the recording began.")
        found = Number(array_of(self.found)[index].item(), Place(self.step.node, index, True))
        if found.value in (used, 0):
            return answer.write("backward() left ", *found.pieces(4), ", before .grad was edited.")
        scaled = operation(found, "*", Number(used / found.value))
        return answer.write(*equation(scaled, used), ". .grad was edited before the step.")

    def _why_state(self, key: str, x: Tensor, index: Index) -> Why:
        answer = Why(cell_name(terms.in_words(key), index), array_of(x)[index].item(), "")
        whole = terms.term_of(self.update, index)
        parts = terms.all_in(whole) if whole else ()
        if (term := next((x for x in parts if x.name == key and x.op), None)) is None:
            return answer.write("The optimizer keeps this from step to step.")
        sums = equation(terms.arithmetic(term, self._link(index)), answer.value)
        return answer.write(f"{terms.formula(term).words} = ", *sums)

    def _why_change(self, index: Index) -> Why:
        old, new = (array_of(x)[index].item() for x in (self.update.before, self.update.after))
        answer = Why(f"Δ{cell_name(self.name, index)}", array_of(self._change)[index].item(), "")
        term = terms.term_of(self.update, index)
        if term and (moved := terms.change_in(term)):
            answer.write(*equation(terms.arithmetic(moved, self._link(index)), moved.value))
            is_lost = old == new and moved.value != 0
            goes = f"It goes from {' to '.join(told_apart(old, new))}."
            answer.legend = f"That is too little to change {signed(old)}." if is_lost else goes
            return answer
        difference = operation(Number(new), "-", Number(old))
        if term:
            new_weight = equation(terms.arithmetic(term, self._link(index)), new)
            answer.legend = f"The new weight is {text_of(new_weight)}."
        return answer.write(*equation(difference, answer.value))

    def _why_new(self, index: Index) -> Why:
        old, new = (array_of(x)[index].item() for x in (self.update.before, self.update.after))
        total = operation(Number(old), "+", Number(array_of(self._change)[index].item()))
        answer = Why(f"the new {cell_name(self.name, index)}", new, "")
        return answer.write(*equation(total, new))
