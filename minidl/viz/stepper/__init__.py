"""md.step: a debugger for the forward pass, the backward pass and the update.

A `tour` renders the steps of a run. stepper.js asks for them by key, and gets its answers from the
kernel (`widget`) or from a table inside a saved `page`, of which `slides` takes pictures.
"""

from minidl.viz.stepper.widget import Stepper, step

__all__ = ["Stepper", "step"]
