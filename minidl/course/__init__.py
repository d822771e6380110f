"""What the lessons use: checks of the learner's answers, and a window on the engine's source."""

from minidl.course.exercises import Verdict, check, exercise, expect, require
from minidl.course.listing import source

__all__ = ["Verdict", "check", "exercise", "expect", "require", "source"]
