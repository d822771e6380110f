'''Exercises: try the learner's code on several inputs, and answer with a hint that fits.

To write one, give `expect_like` a right answer, some small inputs, and typical wrong answers:

    @exercise("centre-columns")
    def _(centre):
        """Every column now has a mean of 0."""
        expect_like(
            centre,
            lambda x: x - x.mean(0),
            inputs=[md.tensor([[1.0, 2], [3, 8]]), md.randn(5, 3)],
            mistakes=[(lambda x: x - x.mean(), "Each column needs a mean of its own.")],
        )

A learner whose results match a wrong answer's on every input gets its hint. Any other failure shows
the smallest input that fails, with what was expected and what came out, and guesses nothing.

- To compare more than the result, pass `by=lambda answer, x: {...}`, whose keys name the parts in
  the message. `with_gradient` is such a `by`. One also serves for an answer that is no function.
- Where many results are right, let `by` call `require(condition, message)` or `expect`, and
  say only what was seen. Pass a result through `written` before you use it.
- Call `expect_like` again for each further matter, so that a learner meets one mistake at a time.
- A check is stopped after `seconds`. Give one that trains a model ten times what it needs.
- Put code in `backticks`. Lines with two spaces in a row are shown as a table.

An answer that is still `...`, returns `...` or raises NotImplementedError has not been attempted.
'''

import dis
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from minidl import engine
from minidl.core.errors import ArgumentError, did_you_mean
from minidl.course import checks
from minidl.course.budget import OutOfTime, budget
from minidl.course.hints import Blank, Failed, expect, explained, is_blank, require
from minidl.course.verdict import Verdict

__all__ = ["Verdict", "check", "exercise", "expect", "require"]

F = TypeVar("F", bound=Callable[..., None])


class _Exercise(NamedTuple):
    check: Callable[..., None]
    seconds: float


_exercises: dict[str, _Exercise] = {}


def exercise(name: str, *, seconds: float = 5) -> Callable[[F], F]:
    """Decorate the check of the exercise `name`. Its docstring is the message for a pass."""

    def add(body: F) -> F:
        _exercises[name] = _Exercise(body, seconds)
        return body

    return add


def check(name: str, *answers: Any) -> Verdict:
    """Check your answer to an exercise. Your tensors and random numbers are left as they were."""
    if name not in _exercises:
        for lesson in pkgutil.iter_modules(checks.__path__):
            importlib.import_module(f"{checks.__name__}.{lesson.name}")
    if name not in _exercises:
        raise ArgumentError(f"There is no exercise {name!r}.{did_you_mean(name, _exercises)}")
    body, seconds = _exercises[name]
    try:
        _require_all_written(answers)
        with engine.leaving_no_trace(), budget(seconds):
            body(*answers)
    except Failed as failure:
        return Verdict("try again", str(failure), name)
    except OutOfTime as error:
        return Verdict("try again", f"{explained(error)} It allows {seconds:g} seconds.", name)
    except Exception as error:  # whatever the learner's code raises is feedback, not a crash
        if is_blank(error):
            return Verdict("not yet", "write your answer above, and run this cell again.", name)
        return Verdict("try again", explained(error), name)
    return Verdict("passed", " ".join((body.__doc__ or "well done.").split()), name)


def _require_all_written(answers: Sequence[Any]) -> None:
    """Of several answers, one left blank is a slip. A class is the lesson's own, and not one."""
    blanks = [answer for answer in answers if answer is ... or _is_stub(answer)]
    if blanks and len(blanks) == sum(not inspect.isclass(answer) for answer in answers):
        raise Blank
    for blank in blanks:
        part = "one of them" if blank is ... else f"`{blank.__name__}`"
        raise Failed(f"This exercise has several parts, and {part} is still blank.")


def _is_stub(answer: Any) -> bool:
    """Whether a function does nothing but `return ...` or `raise NotImplementedError`."""
    if not inspect.isfunction(answer):
        return False
    steps = dis.get_instructions(answer)
    used = [step.argval for step in steps if "LOAD" in step.opname or "CONST" in step.opname]
    return used in ([...], ["NotImplementedError"])
