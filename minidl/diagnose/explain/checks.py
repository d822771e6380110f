"""The experiments, in the order of their findings: causes first, and then their symptoms.

An experiment takes a Case. It yields a Finding for a mistake, and a string for what may be meant.
If it does not apply, it raises CannotCheck with the reason. To add one, write it and list it here.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from minidl.diagnose.explain.answers import answers
from minidl.diagnose.explain.case import Case
from minidl.diagnose.explain.gradient_paths import reached_by_gradients
from minidl.diagnose.explain.gradient_trend import gradient_trend
from minidl.diagnose.explain.held_weights import held_by_optimizer
from minidl.diagnose.explain.leaks import leaks
from minidl.diagnose.explain.loop import loop_order
from minidl.diagnose.explain.loss_inputs import loss_inputs
from minidl.diagnose.explain.modes import modes
from minidl.diagnose.explain.nonfinite import non_finite
from minidl.diagnose.explain.reshapes import reshapes
from minidl.diagnose.explain.scale import first_loss, input_scale
from minidl.diagnose.explain.stacking import stacked_layers
from minidl.diagnose.explain.step_size import step_size
from minidl.diagnose.explain.symmetry import equal_units
from minidl.diagnose.explain.units import stuck_layers
from minidl.diagnose.explain.warned import warned
from minidl.diagnose.explain.zero_gradients import flat_steps, zero_gradients
from minidl.diagnose.finding import Finding

Experiment = Callable[[Case], Iterable[Finding | str]]


class Check(NamedTuple):
    title: str
    experiment: Experiment
    hides: tuple[Experiment, ...] = ()  # what would only show the symptoms of its finding
    needs_numbers: bool = True  # finite ones


_SIZES = (gradient_trend, first_loss, step_size)
_STUCK = (stuck_layers, zero_gradients, *_SIZES)

CHECKS = [
    Check("NaN and inf", non_finite),
    Check("warnings", warned, (loss_inputs, leaks, zero_gradients, *_SIZES), needs_numbers=False),
    Check("the loop's order", loop_order, (step_size,), needs_numbers=False),
    Check("the optimizer's weights", held_by_optimizer, needs_numbers=False),
    Check("gradient paths", reached_by_gradients, (step_size,), needs_numbers=False),
    Check("train and eval modes", modes, needs_numbers=False),
    Check("leaks between examples", leaks, (reshapes, answers, loss_inputs, first_loss)),
    Check("reshapes", reshapes, (answers,)),
    Check("seeing the answer", answers, (first_loss,)),
    Check("the inputs' scale", input_scale, _STUCK),
    Check("equal units", equal_units, _STUCK),
    Check("flat steps", flat_steps, _STUCK),
    Check("dead and saturated units", stuck_layers, _STUCK),
    Check("zero gradients", zero_gradients, (loss_inputs, *_SIZES)),
    Check("the loss's inputs", loss_inputs, _SIZES),
    Check("activations between layers", stacked_layers),
    Check("vanishing and exploding gradients", gradient_trend, _SIZES),
    Check("the loss's size", first_loss, _SIZES),
    Check("the step's size", step_size, (non_finite, input_scale, loss_inputs, *_STUCK)),
]
