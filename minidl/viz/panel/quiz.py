"""Quiz me: the learner predicts a shape or a gradient before it is shown."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl.diagnose.why.cells import Why
from minidl.graph.text import number
from minidl.viz.panel import markup, sizes
from minidl.viz.panel.figures import Scene

_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_MOST_TERMS = 8  # that anyone would add up in their head


@dataclass
class Question:
    """`accepted` is plain data, so that a saved page can mark an answer as `check` does.

    The numbers in the reply must be its `numbers`, within `tolerance`. If that is None, the reply
    must be its `answer`, apart from spaces and brackets.
    """

    html: str
    accepted: dict[str, Any]
    hint: str

    def check(self, text: str) -> tuple[bool, str]:
        expected, answer = self.accepted["numbers"], self.accepted["answer"]
        if expected is None:
            is_right = _bare(text) == _bare(answer) and bool(text.strip())
        else:
            given = [float(found) for found in _NUMBER.findall(text.replace("−", "-"))]
            is_right = len(given) == len(expected) and np.allclose(
                given, expected, 0, self.accepted["tolerance"]
            )
        return (True, f"Right: {answer}.") if is_right else (False, f"Not yet. {self.hint}")


def _bare(text: str) -> str:
    return re.sub(r"[\s()\[\]]", "", text).rstrip(",")


def question(scene: Scene) -> Question:
    """Backward, ask for one cell if the screen is enough to work it out. Else ask the shape."""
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
    shape, advice = scene.result.tensor.shape, "Write it like (2, 5), or () for one number."
    prompt = markup.prompt(f"What is the shape of {scene.result.caption}?", advice)
    html = markup.page(scene, sizes.boxes(scene, hidden=True) + prompt, hides_shape=True)
    numbers = list(shape) if shape and all(isinstance(size, int) for size in shape) else None
    return Question(html, {"numbers": numbers, "tolerance": 0, "answer": str(shape)}, hint)


def _ask_cell(scene: Scene, pick: markup.Pick, why: Why, hint: str) -> Question:
    figures = markup.figures(scene, scene.marks(*pick, why), pick, hidden=True)
    prompt = markup.prompt(f"What is {why.cell}?", "Work it out from the outlined cells.")
    # The cells show two or three digits, so an answer worked out from them is a little off.
    terms = np.zeros((0, 2)) if why.terms is None else why.terms
    is_exact = (terms % 0.5 == 0).all()  # whole numbers and halves show in full
    tolerance = 0.005 if is_exact else 0.05 * float(np.abs(terms.prod(axis=1)).sum())
    accepted = {"numbers": [why.value], "tolerance": tolerance, "answer": number(why.value, 4)}
    return Question(markup.page(scene, figures + prompt), accepted, hint)
