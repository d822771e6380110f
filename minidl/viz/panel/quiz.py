"""Quiz me: the learner predicts a shape or a gradient before it is shown."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from minidl.core.spec import Shape
from minidl.diagnose.arithmetic import number
from minidl.diagnose.cells import Why
from minidl.viz.panel.scene import Scene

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


def shape_answer(shape: Shape) -> dict[str, Any]:
    is_numbers = shape and all(isinstance(size, int) for size in shape)
    return {"numbers": list(shape) if is_numbers else None, "tolerance": 0, "answer": str(shape)}


def shows_its_slopes(scene: Scene) -> bool:
    """Is all that the rule multiplies by on the screen? Inside softmax_grad, say, it is not."""
    if scene.formula is None or len(scene.operands) == 1:
        return True
    raw = scene.formula.raw
    is_plain = bool(raw.inputs) and raw.op.plain is None
    return is_plain and all(figure.part in raw.inputs for figure in scene.operands)


def can_be_predicted(why: Why) -> bool:
    is_real = isinstance(why.value, float) and np.isfinite(why.value)
    return bool(is_real and why.terms is not None and len(why.terms) <= _MOST_TERMS)


def number_answer(why: Why) -> dict[str, Any]:
    """The cells show two or three digits, so an answer worked out from them is a little off."""
    terms = np.zeros((0, 2)) if why.terms is None else why.terms
    is_exact = (terms * 4 % 1 == 0).all()
    tolerance = 0.005 if is_exact else 0.05 * float(np.abs(terms.prod(axis=1)).sum())
    return {"numbers": [why.value], "tolerance": tolerance, "answer": number(why.value, 4)}
