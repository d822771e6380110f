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
from minidl.course.differences import Words, difference, shown
from minidl.engine import Array, Tensor, gradients_for

Answer = Callable[..., Any]

_NO_RETURN = "Your code gave None. Is a `return` missing?"
# Slips of Python that can happen in any exercise, by words that only their errors have.
_SLIPS = {
    ("bitwise_xor", "for ^"): "In Python, `^` is not a power. Write `x ** 2`.",
    ("name 'math' is not",): "It needs `import math` first.",
    ("name 'np' is not",): "It needs `import numpy as np` first.",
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
    returns: Sequence[str] = (),
    tolerance: float = 1e-5,
    slow: str = "Look for a loop that never ends, or that does the same work again and again.",
) -> None:
    """In a check: stop unless `answer` gives what `right` gives, or raises what it raises.

    inputs    for each try, a tuple of arguments, or the only argument
    mistakes  typical wrong answers, each with its hint
    by        `by(answer, *arguments)` gives what to compare, if not just the answer's result
    returns   if the result has several parts, their names
    slow      the hint for an answer that uses up the exercise's time on these inputs
    """
    cases = sorted((case if type(case) is tuple else (case,) for case in inputs), key=_size)
    names = list(inspect.signature(by or right).parameters)[bool(by) :]

    def run(function: Any, *arguments: Any) -> Any:
        result = written(by(function, *arguments) if by else function(*arguments))
        return _by_name(result, returns) if returns and result is not None else result

    wanted, got = [_outcome(run, right, case) for case in cases], []
    for case in cases:
        try:
            got.append(_outcome(run, answer, case))
        except OutOfTime as error:
            raise Failed(_report(slow, names, case, explained(error))) from None

    wrong = [i for i in range(len(cases)) if _fault(got[i], wanted[i], tolerance)]
    if not wrong:
        return
    hint = ""
    for mistake, its_hint in mistakes:
        theirs = [_outcome(run, mistake, case) for case in cases]
        # Unrelated slips raise errors of one type, so a match needs a value or a message too.
        if not any(_fault(a, b, tolerance) for a, b in zip(got, theirs, strict=True)) and any(
            not isinstance(got[i], Exception) or _gist(got[i]) == _gist(theirs[i]) for i in wrong
        ):
            hint = its_hint
            break
    first = wrong[0]  # Under a hint, an error's own advice is left out: it knows less.
    facts = _fault(got[first], wanted[first], tolerance, briefly=bool(hint))
    raise Failed(_report(hint, names, cases[first], facts))


def expect_untouched(answer: Answer, x: Tensor | Array, hint: str) -> None:
    """In a check: stop if `answer(x)` edits x. What it returns or raises is not looked at."""
    given = _copied(x)
    _outcome(lambda function: function(given), answer, ())
    expect(given, x, hint, tolerance=1e-9)


def with_gradient(answer: Answer, x: Tensor) -> dict[str, Any]:
    """A `by` for a function of one tensor. Each cell counts differently, so no slip cancels."""
    result = written(answer(x.requires_grad_()))
    require(result is not None, _NO_RETURN)
    gradient: Any = Words("no gradient at all")
    if isinstance(result, Tensor) and result.requires_grad:
        weights = np.arange(1.0, result.numel() + 1).reshape(result.shape)
        (gradient,) = gradients_for((result * weights).sum(), [x])
    return {"the result": result, "x's gradient, if the result's is 1, 2, 3, …": gradient}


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


def explained(error: BaseException, briefly: bool = False) -> str:
    """What went wrong, and on which of the learner's lines."""
    frames = traceback.walk_tb(error.__traceback__)
    theirs = traceback.StackSummary.extract(f for f in frames if not is_ours(f[0].f_code))
    place = ""
    if theirs:  # the jump back to the top of a loop, where time often runs out, may have no line
        last = theirs[-1]
        place = f" at line {last.lineno}, `{last.line}`" if last.line else f" in `{last.name}`"
    if isinstance(error, OutOfTime):
        return f"The check ran out of time, and stopped your code{place}."
    raised = f"Your code raised {type(error).__name__}{place}"
    for signs, hint in _SLIPS.items():
        if any(sign in str(error) for sign in signs):
            return f"{raised}.\n{hint}"
    return f"{raised}." if briefly else f"{raised}:\n{textwrap.indent(str(error), '  ')}"


def _by_name(result: Any, names: Sequence[str]) -> dict[str, Any]:
    message = f"Expected {len(names)} results ({', '.join(names)}), but got {shown(result)}."
    require(isinstance(result, tuple | list) and len(result) == len(names), message)
    return dict(zip(names, result, strict=True))


def _outcome(run: Answer, answer: Any, case: Sequence[Any]) -> Any:
    """What an answer gives for its own copy of the arguments, or the error that it raises."""
    try:
        with warnings.catch_warnings(action="ignore"):  # wrong answers are run on purpose
            return run(answer, *map_leaves(_copied, case))
    except Exception as error:
        if is_blank(error):
            raise
        return error


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    return value.copy() if isinstance(value, np.ndarray) else value


def _fault(got: Any, wanted: Any, tolerance: float, briefly: bool = False) -> str:
    """How one outcome differs from another, or "" if it does not."""
    if isinstance(got, Failed):  # what a `by` saw, which counts as a result
        return "" if isinstance(wanted, Failed) and str(got) == str(wanted) else str(got)
    if isinstance(got, Exception):
        is_wanted = isinstance(wanted, Exception) and isinstance(got, type(wanted))
        return "" if is_wanted else explained(got, briefly)
    if isinstance(wanted, Exception):
        return f"Expected it to raise {type(wanted).__name__}, but got {shown(got)}."
    return _NO_RETURN if got is None and wanted is not None else difference(got, wanted, tolerance)


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _size(case: Sequence[Any]) -> int:
    return sum(
        int(np.prod(x.shape)) if isinstance(x, Tensor | np.ndarray) else 1 for x in leaves_of(case)
    )


def _report(hint: str, names: Sequence[str], case: Sequence[Any], facts: str) -> str:
    width = max(map(len, names[: len(case)]), default=0)
    given = "".join(
        f"  {name:{width}} = " + shown(value).replace("\n", "\n" + " " * (width + 5)) + "\n"
        for name, value in zip(names, case, strict=False)
    )
    return "\n".join(filter(None, [hint, given and f"For this input:\n{given}", facts]))
