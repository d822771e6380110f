"""How the cells of one grid are written: briefly, but so that they can be told apart."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from minidl.engine import Array
from minidl.graph.text import number

# From the most room to the least. Short digits drop the leading 0, as in -.25 and 1.5.
Style = Literal["full", "digits", "short", "heat"]


@dataclass(frozen=True)
class Digits:
    style: Style
    exponent: int = 0  # every cell is to be multiplied by 10 to this power
    decimals: int | None = None  # if all cells have the same number of them

    @staticmethod
    def chosen_for(values: Array, style: Style) -> "Digits":
        """The way to write these few cells."""
        if values.dtype.kind != "f" or values.size == 1:
            return Digits(style)
        finite = values[np.isfinite(values)].astype(float)
        if not finite.any():
            return Digits(style)
        sizes = np.abs(finite[finite != 0])
        limit, typical = float(sizes.max()), float(np.median(sizes))
        if not 1e-300 < typical <= limit < min(1000 * typical, 1e300):  # no one scale suits them
            return Digits(style)
        is_awkward = limit < (0.01 if style == "full" else 0.05) or typical >= 1e5
        exponent = math.floor(math.log10(limit)) if is_awkward else 0
        limit, spread = limit / 10.0**exponent, float(np.ptp(finite)) / 10.0**exponent
        precision = float(np.finfo(values.dtype).eps)
        if 8 * precision * limit < spread < limit / (500 if style == "full" else 20):
            return Digits(style, exponent, max(1 - math.floor(math.log10(spread)), 0))
        if style == "full" or limit >= 100:
            return Digits(style, exponent)
        if style == "short":
            return Digits(style, exponent, max(1 - math.floor(math.log10(limit)), 1))
        return Digits(style, exponent, 3 if limit < 0.1 else 2 if limit < 10 else None)

    @property
    def factor(self) -> str:
        return f"×1e{self.exponent}" if self.exponent else ""

    def text(self, value: Any) -> str:
        if isinstance(value, bool):
            return "T" if value else "F"
        if isinstance(value, complex):
            return number(value, 3 if self.style == "full" else 2)
        if not isinstance(value, float) or not math.isfinite(value):
            return number(value)
        value /= 10.0**self.exponent
        if self.decimals is None or value.is_integer():
            text = number(value, 4 if self.style == "full" else 2 if abs(value) < 1 else 3)
            looks_whole = not value.is_integer() and text.lstrip("-").isdigit() and abs(value) < 10
            return f"{text}.0" if looks_whole else text  # 0.9997 is not 1
        # A short cell below 1 has one more decimal, in the room of the 0 that is left out.
        decimals = self.decimals + (self.style == "short" and self.decimals == 1 and abs(value) < 1)
        text = f"{value:.{decimals}f}"
        if not float(text):
            return "≈0"
        if float(text) == value and "." in text:
            text = text.rstrip("0")  # 0.5 is exact, and 0.50 is rounded
        return re.sub(r"^(-?)0\.", r"\1.", text) if self.style == "short" else text

    def read(self, value: float) -> float:
        """The number that a reader takes from this cell."""
        return float(self.text(float(value)).lstrip("≈")) * 10.0**self.exponent
