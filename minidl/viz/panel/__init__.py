"""What the stepper shows under its graph: one step's formula, its numbers, and why."""

from minidl.viz.panel.panel import Panel
from minidl.viz.panel.quiz import Question
from minidl.viz.panel.style import CSS

__all__ = ["CSS", "Panel", "Question"]
