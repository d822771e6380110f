"""What the lessons use: checks of the learner's answers, and a window on the engine's source."""

from minidl.course.exercises import check, exercise
from minidl.course.hints import (
    expect,
    expect_like,
    expect_untouched,
    require,
    with_gradient,
    written,
)
from minidl.course.listing import source
from minidl.course.tally import progress
from minidl.course.verdict import Verdict

__all__ = [
    "Verdict",
    "check",
    "exercise",
    "expect",
    "expect_like",
    "expect_untouched",
    "progress",
    "require",
    "source",
    "with_gradient",
    "written",
]
