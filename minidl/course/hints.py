"""What a check calls to judge an answer. Each stops the check with a message if the answer fails.

A failed test says little about its cause, so a hint is tied to a wrong answer, and not to a test.
It is shown only to a learner whose code behaves as that wrong answer does, on every input.
"""

import inspect
import textwrap
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from minidl.core.features.nested import leaves_of, map_leaves
from minidl.core.features.source import is_ours
from minidl.course.budget import OutOfTime
from minidl.course.differences import difference, shown
from minidl.engine import Tensor

Answer = Callable[..., Any]

_NO_RETURN = "Your code gave None. Is a `return` missing?"
# Slips of Python that can happen in any exercise, by words that only their errors have.
_SLIPS = {
    ("bitwise_xor", "for ^"): "In Python, `^` is not a power. Write `x ** 2`.",
    ("name 'np' is not", "name 'math' is not"): "That module needs an `import` first.",
}


class Failed(Exception):
    """The answer is wrong, and the message says how."""


class Blank(Exception):
    """The answer is not written yet."""


def require(condition: Any, hint: str) -> None:
    """In a check: stop with this message unless the condition holds."""
    if not condition:
        raise Failed(hint)


def expect(got: Any, wanted: Any, hint: str = "", *, tolerance: float = 1e-5) -> None:
    """In a check: stop with this message, and both values, unless `got` is as `wanted`.

    Either may be a number, a tensor, an array, or tuples, lists and dicts of them.
    """
    written(got)
    require(got is not None or wanted is None, _NO_RETURN)
    if found := difference(got, wanted, tolerance):
        raise Failed(f"{hint}\n{found}".strip("\n"))


def expect_like(
    answer: Any,
    right: Any,
    inputs: Iterable[Any],
    mistakes: Iterable[tuple[Any, str]] = (),
    *,
    by: Answer | None = None,
    tolerance: float = 1e-5,
    slow: str = "",
) -> None:
    """In a check: stop unless `answer` gives what `right` gives, or raises what it raises.

    inputs    for each try, a tuple of arguments, or the only argument
    mistakes  typical wrong answers, each with its hint
    by        `by(answer, *arguments)` gives what to compare, if not just the answer's result
    slow      the hint for an answer that uses up the exercise's time on these inputs
    """
    cases = sorted((case if type(case) is tuple else (case,) for case in inputs), key=_size)
    names = list(inspect.signature(by or right).parameters)[bool(by) :]
    run = by or (lambda function, *arguments: function(*arguments))
    wanted = [_outcome(run, right, case) for case in cases]
    got: list[Any] = []
    try:
        for case in cases:
            got.append(_outcome(run, answer, case))
    except OutOfTime as error:
        given = _given(names, cases[min(len(got), len(cases) - 1)])
        raise Failed(f"{slow}\n{given}\n{explained(error)}".strip()) from None

    faults = {
        i: fault for i in range(len(cases)) if (fault := _fault(got[i], wanted[i], tolerance))
    }
    if not faults:
        return
    first = min(faults)
    facts = f"{_given(names, cases[first])}\n\n{faults[first]}"
    for mistake, hint in mistakes:
        theirs = [_outcome(run, mistake, case) for case in cases]
        # Unrelated slips raise errors of one type, so a match needs a value or a message too.
        if not any(_fault(a, b, tolerance) for a, b in zip(got, theirs, strict=True)) and any(
            not isinstance(got[i], Exception) or _gist(got[i]) == _gist(theirs[i]) for i in faults
        ):
            raise Failed(f"{hint}\n{facts}")
    raise Failed(facts)


def written(result: Any) -> Any:
    """The result of an answer, for a check that goes on to use it. `...` stops the check."""
    if (leaves := leaves_of(result)) and all(leaf is ... for leaf in leaves):
        raise Blank
    return result


def is_blank(error: BaseException) -> bool:
    """Whether the error only says that code is unwritten. minidl's own mean something else."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_stub = isinstance(error, NotImplementedError) and not is_ours(frame.f_code)
    return is_stub or isinstance(error, Blank)


def explained(error: BaseException) -> str:
    """What went wrong, and on which of the learner's lines."""
    frames = traceback.walk_tb(error.__traceback__)
    theirs = traceback.StackSummary.extract(f for f in frames if not is_ours(f[0].f_code))
    place = f" at line {theirs[-1].lineno}, `{theirs[-1].line}`" if theirs else ""
    if isinstance(error, OutOfTime):
        return f"The check ran out of time, and stopped your code{place}."
    for signs, hint in _SLIPS.items():
        if any(sign in str(error) for sign in signs):
            return f"Your code raised {type(error).__name__}{place}.\n{hint}"
    return f"Your code raised {type(error).__name__}{place}:\n{textwrap.indent(str(error), '  ')}"


def _outcome(run: Answer, answer: Any, case: Sequence[Any]) -> Any:
    """What an answer gives for its own copy of the arguments, or the error that it raises."""
    try:
        with warnings.catch_warnings(action="ignore"):  # wrong answers are run on purpose
            return written(run(answer, *map_leaves(_copied, case)))
    except Exception as error:
        if is_blank(error):
            raise
        return error


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    return value.copy() if isinstance(value, np.ndarray) else value


def _fault(got: Any, wanted: Any, tolerance: float) -> str | None:
    if isinstance(wanted, Exception) and isinstance(got, type(wanted)):
        return None
    if isinstance(got, Exception):
        return str(got) if isinstance(got, Failed) else explained(got)
    if isinstance(wanted, Exception):
        return f"Expected it to raise {type(wanted).__name__}, but got {shown(got)}."
    return _NO_RETURN if got is None and wanted is not None else difference(got, wanted, tolerance)


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _size(case: Sequence[Any]) -> int:
    return sum(
        int(np.prod(x.shape)) if isinstance(x, Tensor | np.ndarray) else 1 for x in leaves_of(case)
    )


def _given(names: Sequence[str], case: Sequence[Any]) -> str:
    width = max(map(len, names[: len(case)]), default=0)
    lines = [
        f"  {name:{width}} = " + shown(value).replace("\n", "\n" + " " * (width + 5))
        for name, value in zip(names, case, strict=False)
    ]
    return "\n".join(["For this input:", *lines]) if lines else "On trying it:"
