"""Quiz me: the learner predicts a shape or a gradient before it is shown."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl.diagnose.why.cells import Why
from minidl.engine import array_of
from minidl.graph.text import number
from minidl.viz.panel import markup, sizes
from minidl.viz.panel.scene import Scene

_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_MOST_TERMS = 8  # that anyone would add up in their head
_FLOAT_ERROR = 1e-5  # as a share of the answer


@dataclass
class Question:
    """`accepted` is plain data, so that a saved page can mark an answer as `check` does.

    A shape must have its `numbers`, or where that is None, be its `answer` apart from spaces and
    brackets. A cell must be in its `range`, or be such a number rounded, by `tolerance` at most.
    """

    html: str
    accepted: dict[str, Any]
    hint: str

    def check(self, text: str) -> tuple[bool, str]:
        expected, answer = self.accepted["numbers"], self.accepted["answer"]
        written = _NUMBER.findall(re.sub(r"[-−]\s*", "-", text))
        if expected is None:
            is_right = _bare(text) == _bare(answer) and bool(text.strip())
        elif "range" in self.accepted:
            value, rounding = _read(written, is_fraction=bool(re.search("[/÷]", text)))
            (low, high), slack = self.accepted["range"], min(rounding, self.accepted["tolerance"])
            is_right = low - slack <= value <= high + slack
        else:
            is_right = list(map(float, written)) == expected
        return (True, f"Right: {answer}.") if is_right else (False, f"Not yet. {self.hint}")


def _read(written: list[str], is_fraction: bool) -> tuple[float, float]:
    """The number in a reply, and half a unit of its last digit. A fraction is exact."""
    if len(written) == 2 and is_fraction and float(written[1]):
        return float(written[0]) / float(written[1]), 0
    if len(written) != 1:
        return math.nan, 0
    digits, _, power = written[0].lower().partition("e")
    decimals = min(len(digits.partition(".")[2]), 99)
    return float(written[0]), float(f"0.5e{power or 0}") / 10.0**decimals


def _bare(text: str) -> str:
    return re.sub(r"[\s()\[\]]", "", text).rstrip(",")


def question(scene: Scene) -> Question:
    """Backward, ask for one cell if the screen is enough to work it out. Else ask the shape."""
    if scene.step.phase == "update":
        return _ask_shape(scene, "An update has the shape of the parameter that it moves.")
    if scene.step.phase == "forward":
        return _ask_shape(scene, "Which of the operands' axes are kept, and which are used up?")
    if _shows_its_slopes(scene) and (pick := markup.telling_cell(scene)):
        why = scene.result.explain(pick.cell, False)
        if scene.step.handoff is None:
            return _ask_cell(scene, pick, why, "How fast does a number rise when it is raised?")
        is_real = isinstance(why.value, float) and np.isfinite(why.value)
        if is_real and why.terms is not None and len(why.terms) <= _MOST_TERMS:
            hint = "Multiply each outlined incoming gradient by its slope, and add them up."
            return _ask_cell(scene, pick, why, hint)
    return _ask_shape(scene, "A gradient has the shape of the tensor that it is for.")


def _shows_its_slopes(scene: Scene) -> bool:
    """Is all that the rule multiplies by on the screen? Inside softmax_grad, say, it is not."""
    if scene.result.tensor.is_symbolic:
        return False
    if not all(markup.grid_of(scene, figure).shows_digits for figure in scene.figures):
        return False
    if scene.formula is None or len(scene.operands) == 1:
        return True
    raw = scene.formula.raw
    is_plain = bool(raw.inputs) and raw.op.plain is None
    return is_plain and all(figure.part in raw.inputs for figure in scene.operands)


def _ask_shape(scene: Scene, hint: str) -> Question:
    shape, name = scene.result.tensor.shape, scene.result.caption
    is_known = all(isinstance(size, int) for size in shape)
    words, advice = f"What is the shape of {name}?", "Write it like (2, 5), or () for one number."
    numbers, answer = list(shape) if shape and is_known else None, str(shape)
    if _prints_shape(scene):  # as x.reshape(2, 3) does. So ask what is not on the screen.
        is_counted = is_known and len(shape) > 1
        count = scene.result.tensor.spec.numel if is_counted else len(shape)
        words = f"How many {'numbers' if is_counted else 'axes'} does the result have?"
        numbers, answer, advice = [count], str(count), "Write it in digits alone."
        hint = "Multiply its sizes together." if is_counted else "It has one axis for each size."
    html = markup.page(
        scene, sizes.boxes(scene, hidden=True) + markup.prompt(words, advice), hides_shape=True
    )
    return Question(html, {"numbers": numbers, "answer": answer}, hint)


def _prints_shape(scene: Scene) -> bool:
    """Do the heading, the sentence or the learner's line list the result's sizes?"""
    shape, location = scene.result.tensor.shape, scene.step.node.location
    listed = r"\s*[,×]\s*".join(re.escape(str(size)) for size in shape)
    shown = f"{scene.heading} {scene.sentence} {location.text if location else ''}"
    return bool(shape and re.search(rf"[(\[]\s*{listed}\s*,?\s*[)\]]", shown))


def _ask_cell(scene: Scene, pick: markup.Pick, why: Why, hint: str) -> Question:
    marks = scene.marks(*pick, why)
    figures = markup.figures(scene, marks, pick, hidden=True)
    value, advice = float(why.value), "Work it out from the outlined cells."
    terms = np.array([[value, 1]]) if why.terms is None else why.terms.real

    outlined = {
        f: array_of(f.tensor)[marks[f]].astype(float).tolist() for f in scene.operands if f in marks
    }
    on_screen = {x: markup.grid_of(scene, f).digits.read(x) for f in outlined for x in outlined[f]}

    def worked(read: Callable[[float], float]) -> float:
        return float(sum(read(a) * read(b) for a, b in terms.tolist()))

    def rounded(digits: int) -> float:
        return worked(lambda x: float(f"{x:.{digits}g}"))

    # Grids show two digits or so, which is too few where terms cancel. So the question lists the
    # outlined cells with enough, and what either would give is right, if it is near the truth.
    digits = next((d for d in range(4, 8) if abs(rounded(d) - value) <= 0.005 * abs(value)), 8)
    tries = [value, rounded(digits), worked(lambda x: on_screen.get(x, x))]
    fair = [x for x in tries if abs(x - value) <= 0.05 * abs(value)]
    if not np.allclose(list(on_screen), list(on_screen.values()), 1e-6, 0):
        for figure, cells in outlined.items():
            if 0 < len(cells) <= _MOST_TERMS:
                advice += f" In {figure.caption}: {', '.join(number(x, digits) for x in cells)}."
    error = _FLOAT_ERROR * max(abs(value), 0.1 * float(np.abs(terms.prod(axis=1)).sum()))
    accepted = {
        "numbers": [value],
        "range": [min(fair) - error, max(fair) + error],
        # Half a unit of the second digit: 0.023 will do for 0.02345, and 0.02 will not.
        "tolerance": 0.05 * 10.0 ** math.floor(math.log10(abs(value))) if value else 0,
        "answer": number(value, 4),
    }
    prompt = markup.prompt(f"What is {why.cell}?", advice)
    return Question(markup.page(scene, figures + prompt), accepted, hint)
