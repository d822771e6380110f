"""md.step: a debugger for the forward and the backward pass.

A `tour` renders the steps of a recording. stepper.js asks for them by key, and gets its answers
from the kernel (`widget`) or from a table inside a saved `page`.
"""

from minidl.viz.stepper.widget import Stepper, step

__all__ = ["Stepper", "step"]
