"""gradcheck: is the gradient that backward gives the slope that the function really has?"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minidl.core.errors import ArgumentError, GradientError, MistakeWarning, ShapeError
from minidl.core.features.convert import refuse_pytorch, to_array
from minidl.core.features.display import printable
from minidl.core.features.nested import map_leaves
from minidl.diagnose.finding import Prose
from minidl.diagnose.gradcheck.faults import FAILS, Fault, fault_in_error, fault_of
from minidl.diagnose.gradcheck.slopes import Numeric, Subject, surroundings_in_double
from minidl.diagnose.why.probe import widened
from minidl.engine import Array, Op, Tensor, dt, using, wrap
from minidl.engine import gradients_for as grad
from minidl.graph.text import number
from minidl.graph.trace import argument_names, tensors_in

_MOST_ROWS = 6
_MOST_CALLS = 8  # of each of the learner's ops, with different shapes or attributes
_NOTHING_USABLE = Fault(
    "nothing could be measured", "The function jumps, or is NaN or inf, all round this input."
)


class Comparison(NamedTuple):
    """One input's gradient, by the rules and by measurement, at the cells that were tried."""

    name: str
    order: int
    cells: list[tuple[int, ...]]
    analytic: Array
    numeric: Array
    wrong: Array
    skipped: int  # cells at a kink or beside a NaN, where there is no one slope
    fault: Fault | None

    def __str__(self) -> str:
        return printable(self._in_words())

    def _in_words(self) -> str:
        what = f"{'second derivative' if self.order == 2 else 'gradient'} for {self.name}"
        skipped = f", leaving out {self.skipped} with no one slope" if self.skipped else ""
        if self.fault is None:
            return f"✓ The {what} is right at {len(self.cells) - self.skipped} cells{skipped}."
        lines = [
            f"✗ The {what} is wrong. Likely fault: {self.fault.kind}.",
            f"  {self.fault.advice}",
        ]
        rows = np.flatnonzero(self.wrong)
        if len(rows) == 0:
            return "\n".join(lines)
        lines.append(f"  {'cell':<12}{'analytic':>22}{'numeric':>22}")
        for row in rows[:_MOST_ROWS]:
            cell = str(list(self.cells[row]))
            by_rule, measured = number(self.analytic[row], 6), number(self.numeric[row], 6)
            lines.append(f"  {cell:<12}{by_rule:>22}{measured:>22}")
        if len(rows) > _MOST_ROWS:
            lines.append(f"  ({len(rows)} of {len(self.cells)} cells differ)")
        lines.append("  (Both columns are for the same random incoming gradient.)")
        return "\n".join(lines)


@dataclass
class GradientReport(Prose):
    """True if every gradient is right. Its text says what is wrong."""

    comparisons: list[Comparison]

    @property
    def faults(self) -> list[str]:
        return [c.fault.kind for c in self.comparisons if c.fault]

    def __bool__(self) -> bool:
        return not self.faults

    def __repr__(self) -> str:
        return "\n".join(map(str, self.comparisons))


def gradcheck(fn: Callable[..., Any], *inputs: Any, order: int = 1) -> GradientReport:
    """Compare fn's gradients with slopes measured in float64. `order=2` checks theirs as well.

    It checks the inputs that want a gradient, or all float inputs if none does, at up to 200
    cells each. Your tensors, gradients and random numbers are left as they were.
    """
    if len(inputs) == 1 and isinstance(inputs[0], tuple):  # as PyTorch's gradcheck takes them
        inputs = inputs[0]
    given: list[Any] = []  # the arguments, with those inside lists and dicts laid out flat
    map_leaves(lambda x: given.append(as_argument(x)), inputs)

    def on_flat(*flat: Any) -> Any:
        remaining = iter(flat)
        return fn(*map_leaves(lambda _: next(remaining), inputs))

    is_op = isinstance(fn, Op)
    return compare_gradients(on_flat, given, input_names(fn, inputs), order, look_inside=not is_op)


def compare_gradients(
    fn: Callable[..., Any], given: list[Any], names: list[str], order: int, look_inside: bool
) -> GradientReport:
    """gradcheck, for a flat list of arguments that have their names already."""
    if order not in (1, 2):
        raise ArgumentError(f"order is 1 or 2, not {order!r}.")
    args = _in_double(given)
    with warnings.catch_warnings(), np.errstate(all="ignore"), surroundings_in_double(fn, given):
        warnings.simplefilter("ignore", MistakeWarning)
        culprits = _culprits(fn, args) if look_inside else []
        report = GradientReport(culprits or _compare_all(fn, args, names, order=1))
        if report and order == 2:
            report.comparisons += _second_order(fn, args, names)
    return report


def as_argument(x: Any) -> Any:
    refuse_pytorch(x)
    return wrap(to_array(x)) if isinstance(x, np.ndarray) else x


def input_names(fn: Callable[..., Any], args: Sequence[Any]) -> list[str]:
    """A name for each argument, and for each item of one that is a list: `x`, `ys[0]`, `ys[1]`."""
    if isinstance(fn, Op):
        own = [*(slot.name for slot in fn.inputs), *fn.attributes]
    else:
        own = argument_names(fn, args)
    names = []
    for name, argument in zip(own, args, strict=False):
        items: list[Any] = []
        map_leaves(items.append, argument)
        if len(items) == 1 and items[0] is argument:
            names.append(f"`{name}`")
        else:
            names += [f"`{name}[{index}]`" for index in range(len(items))]
    return names


def _in_double(args: Sequence[Any]) -> list[Any]:
    floats = [x for x in args if isinstance(x, Tensor) and x.dtype in dt.INEXACT]
    if not floats:
        raise ArgumentError("gradcheck needs at least one tensor of floats among the inputs.")
    everything = not any(x.requires_grad for x in floats)
    wanted = {id(x) for x in floats if everything or x.requires_grad}
    return [
        widened(x).requires_grad_(id(x) in wanted) if isinstance(x, Tensor) else x for x in args
    ]


def _wanted(args: Sequence[Any]) -> list[int]:
    return [i for i, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad]


def _compare_all(
    fn: Callable[..., Any], args: list[Any], names: list[str], order: int
) -> list[Comparison]:
    subject, comparisons = Subject(fn, args), []
    for position in _wanted(args):
        at, numeric = subject, subject.numeric(position)
        if not numeric.usable.all():  # at a kink either slope is fair, so step a little aside
            aside = subject.moved(position)
            if (there := aside.numeric(position)).usable.sum() > numeric.usable.sum():
                at, numeric = aside, there
        comparisons.append(_compare(at, position, numeric, names[position], order))
    return comparisons


def _compare(
    subject: Subject, position: int, numeric: Numeric, name: str, order: int
) -> Comparison:
    fault, slopes = None, np.full_like(numeric.slopes, np.nan)
    wrong = np.zeros(len(slopes), bool)
    try:
        gradient = subject.analytic(position)
    except (ShapeError, GradientError) as error:
        fault = fault_in_error(subject, position, numeric, error)
    else:
        slopes = numeric.of(gradient)
        wrong = numeric.disagrees(slopes)
        if wrong.any():
            fault = fault_of(subject, position, gradient, numeric)
        elif numeric.cells and not numeric.usable.any():
            fault = _NOTHING_USABLE
    skipped = int((~numeric.usable).sum())
    return Comparison(name, order, numeric.cells, slopes, numeric.slopes, wrong, skipped, fault)


def _culprits(fn: Callable[..., Any], args: list[Any]) -> list[Comparison]:
    """In a longer function a slip is disguised. So try each of the learner's own ops alone."""
    calls: dict[Op, dict[str, tuple[list[Any], dict[str, Any]]]] = {}

    def look(op: Op, inputs: Sequence[Any], attrs: dict[str, Any], *others: object) -> None:
        if op.rules and not op.builtin and _wanted(inputs):
            # A slip may show at only some shapes or attributes.
            specs = [(x.spec, x.requires_grad) if isinstance(x, Tensor) else x for x in inputs]
            kinds = calls.setdefault(op, {})
            if len(kinds) < _MOST_CALLS:
                kinds.setdefault(repr((specs, attrs)), (_in_double(inputs), attrs))

    with using(observers=(look,)):
        Subject(fn, args)
    wrong: dict[str, Comparison] = {}
    for op, kinds in calls.items():
        for inputs, attrs in kinds.values():
            for comparison in _alone(op, inputs, attrs):
                if comparison.fault:
                    wrong.setdefault(comparison.name, comparison)
    return list(wrong.values())


def _alone(op: Op, inputs: list[Any], attrs: dict[str, Any]) -> list[Comparison]:
    names = [f"{name} of {op.name}" for name in input_names(op, op.grouped(inputs))]
    return _compare_all(lambda *xs: op(*op.grouped(xs), **attrs), inputs, names, order=1)


def _second_order(fn: Callable[..., Any], args: list[Any], names: list[str]) -> list[Comparison]:
    try:
        return _compare_all(*_gradient_function(fn, args, names), order=2)
    except GradientError as error:  # a rule that cannot itself be differentiated
        name, nothing = names[_wanted(args)[0]], np.zeros(0)
        return [Comparison(name, 2, [], nothing, nothing, nothing, 0, Fault(FAILS, str(error)))]


def _gradient_function(
    fn: Callable[..., Any], args: list[Any], names: list[str]
) -> tuple[Callable[..., Any], list[Any], list[str]]:
    """fn's gradients, as a function of its inputs and of the incoming gradients."""
    incoming = [wrap(weight).requires_grad_() for weight in Subject(fn, args).new_weights(2)]

    def gradients(*given: Any) -> Any:
        xs, weights = given[: len(args)], given[len(args) :]
        outputs = [y for y in tensors_in(fn(*xs)) if y.dtype in dt.INEXACT]
        pairs = {y: weight for y, weight in zip(outputs, weights, strict=True) if y.requires_grad}
        wanted = [xs[i] for i in _wanted(xs)]
        options = {"create_graph": True, "materialize_grads": True}
        return grad(list(pairs), wanted, list(pairs.values()), **options)

    return gradients, [*args, *incoming], [*names, *["the incoming gradient"] * len(incoming)]
