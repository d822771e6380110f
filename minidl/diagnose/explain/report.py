"""explain: run every experiment on a training step, and say what was and was not checked."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minidl.core.errors import ArgumentError
from minidl.core.features.display import Printable, view
from minidl.core.features.source import Site
from minidl.diagnose.explain.case import CannotCheck, Case
from minidl.diagnose.explain.checks import CHECKS, Check, Experiment
from minidl.diagnose.explain.inlining import opened
from minidl.diagnose.explain.nonfinite import non_finite
from minidl.diagnose.finding import Finding
from minidl.engine import Leaf, Node, Tensor, ancestors, array_of
from minidl.graph.recording import record
from minidl.graph.run import Pass, Run
from minidl.nn.module import Module
from minidl.optim import Optimizer


@dataclass(repr=False)
class Explanation(Printable):
    """True if a mistake was found. Its text says what, where, and what to change.

    `findings` has the likeliest cause first, and `notes` what may be meant. `checked` lists the
    experiments that ran, and `unchecked` has the reason for each of the others.
    """

    findings: list[Finding]
    notes: list[str]
    checked: list[str] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.findings)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.findings), *self._rest()])

    def _rest(self) -> list[str]:
        notes = [f"Note: {note}" for note in self.notes]
        if self:
            return notes
        titles: dict[str, list[str]] = {}
        for title, reason in self.unchecked.items():
            titles.setdefault(reason, []).append(title)
        skipped = [f"Not checked: {', '.join(some)}; {why}." for why, some in titles.items()]
        return ["✓ No mistake found.", *notes, f"Checked: {', '.join(self.checked)}.", *skipped]

    def _repr_html_(self) -> str:
        page: str = view("findings").page(self.findings, self._rest())
        return page

    def _ipython_display_(self) -> None:
        view("findings").Report(self.findings, self._rest(), repr(self))._ipython_display_()


def explain(
    loss: Any, *inputs: Any, model: Any = None, optimizer: Any = None, **keywords: Any
) -> Explanation:
    """Look for the mistakes that keep a model from learning, in a Run or in a loss's history.

    A Run from `with md.record()` shows the most. A loss is replayed, before or after backward(),
    and `model` and `optimizer` then say which weights should learn. A function or Module is
    recorded on its `inputs`. Nothing is changed.
    """
    if hasattr(loss, "forward") and not (inputs or keywords):
        raise ArgumentError("A model shows nothing until it runs. Give its inputs too, or a Run.")
    if callable(loss):
        loss = record(loss, *inputs, **keywords)
    elif keywords or len(inputs) > 2:
        raise ArgumentError("After a Run or a loss, explain takes only a model and an optimizer.")
    else:  # those two may be given by position
        model, optimizer = (*inputs, *(model, optimizer)[len(inputs) :])
    if isinstance(loss, Tensor) and (loss.is_symbolic or loss.spec.numel != 1):
        raise ArgumentError(f"explain takes a loss that is one number, not {loss.spec}.")
    if not isinstance(loss, Run) and not hasattr(loss, "shape"):
        raise ArgumentError(f"Expected a Run, a Tensor or a function, not a {type(loss).__name__}.")
    whole = opened(loss) if isinstance(loss, Tensor) else loss
    run = record(whole)
    model, optimizer = run.own(model), run.own(optimizer)
    for value, kind in ((model, Module), (optimizer, Optimizer)):
        if value is not None and not isinstance(value, kind):
            raise ArgumentError(f"Expected a {kind.__name__}, not a {type(value).__name__}.")
    # Only the loss's own nodes know which tensors were edited after they ran.
    notes = run.notes if whole is loss else record(loss, backward=False).notes
    report = Explanation([], list(notes) if len(run.nodes) > 1 or not run.is_replay else [])
    replayed = loss if isinstance(loss, Tensor) else None
    hidden: dict[Experiment, str] = {}
    with np.errstate(all="ignore"):
        for root, backward in _losses(run):
            _examine(Case(run, root, backward, model, optimizer, replayed), report, hidden)
    report.notes[:] = dict.fromkeys(report.notes)
    report.checked[:] = dict.fromkeys(report.checked)
    report.unchecked = {k: why for k, why in report.unchecked.items() if k not in report.checked}
    return report


def _losses(run: Run) -> list[tuple[Node, Pass | None]]:
    """Of a loop's many passes, the first from each line, and the first that is not finite."""
    filling = {run.steps[e.place - 1].within for e in run.events if e.kind == "backward"}
    passes = [p for p in run.passes if p in filling] or run.passes[-1:]
    by_line: dict[Site | None, Pass] = {}
    for backward in passes:
        # A bad gradient comes first: it spoils the weights, and only then the next loss.
        results = [grad for node, grad in backward.grads.items() if isinstance(node, Leaf)]
        results.append(run.values[backward.loss])
        is_finite = len(passes) == 1 or all(np.isfinite(array_of(x)).all() for x in results)
        by_line.setdefault(backward.site if is_finite else None, backward)
    if passes or run.is_replay:
        return [(p.loss, p) for p in by_line.values()] or [(run.outputs[0], None)]
    # Without a backward pass, the loss is the number with most behind it. An accuracy has no slope.
    read = {x for node in run.nodes for x in node.parents}
    ends = [x for x in run.nodes if x not in read and not isinstance(x, Leaf)][-8:] or run.outputs

    def likeness(end: Node) -> tuple[bool, bool, int]:
        before = ancestors([end])
        has_loss = any(x.inputs and x.op.loss_of for x in before)
        return run.values[end].requires_grad, has_loss, len(before)

    return [(max(ends, key=likeness), None)]


def _examine(case: Case, report: Explanation, hidden: dict[Experiment, str]) -> None:
    if case.run.is_symbolic:
        hidden |= {c.experiment: "there are no numbers" for c in CHECKS if c.needs_numbers}
    for check in CHECKS:
        if check.experiment in hidden:
            report.unchecked.setdefault(check.title, hidden[check.experiment])
        elif found := _run(check, case, report):
            spoilt = [c.experiment for c in CHECKS if c.needs_numbers]
            symptoms = spoilt if check.experiment is non_finite else check.hides
            reason = f"it would only show the symptoms of “{found[0].kind}”"
            hidden |= {x: reason for x in (check.experiment, *symptoms) if x not in hidden}
            known = {f.location for f in report.findings if f.kind == "warning"}
            report.findings += [f for f in found if f.kind == "warning" or f.location not in known]


def _run(check: Check, case: Case, report: Explanation) -> list[Finding]:
    found = []
    try:
        for result in check.experiment(case):
            if isinstance(result, Finding):
                found.append(result)
            else:
                report.notes.append(result)
        report.checked.append(check.title)
    except CannotCheck as reason:
        report.unchecked.setdefault(check.title, str(reason))
    return found
