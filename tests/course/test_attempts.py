"""Natural attempts at every exercise, written by a model from the lessons' text alone.

Each file in attempts/ opens with what its lesson defines. `=== check(...)` starts an exercise, and
each attempt at it starts with the verdict that it should get:

--- passed
--- hint: words     a hint that has these words, before any input or result is shown
--- shown: words    no hint at all, but a failing input, and these words
--- says: words     a failure that has these words
"""

import linecache
import math
import re
from pathlib import Path

import numpy as np
import pytest

import minidl as md
from minidl.course import check

FILES = sorted((Path(__file__).parent / "attempts").glob("*.txt"))


def attempts():
    for path in FILES:
        lesson, *exercises = re.split(r"^=== ", path.read_text("utf-8"), flags=re.MULTILINE)
        for text in exercises:
            call, *tries = re.split(r"^--- ", text, flags=re.MULTILINE)
            for number, attempt in enumerate(tries):
                wanted, _, code = attempt.partition("\n")
                name = call.split('"')[1]
                yield pytest.param(lesson + code, call, wanted, id=f"{name}-{number}")


def verdict_on(code, call):
    linecache.cache["<cell>"] = (len(code), None, code.splitlines(keepends=True), "<cell>")
    names = {"md": md, "nn": md.nn, "F": md.nn.functional, "np": np, "math": math, "check": check}
    exec(compile(code, "<cell>", "exec"), names)
    return eval(call, names)


@pytest.mark.parametrize(("code", "call", "wanted"), list(attempts()))
def test_an_attempt_gets_the_verdict_that_fits_it(code, call, wanted):
    verdict = verdict_on(code, call)
    kind, _, words = wanted.partition(": ")
    assert verdict.status == ("passed" if kind == "passed" else "try again"), verdict.message
    hint, given, _ = verdict.message.partition("For this input:")
    assert words.lower() in (hint if kind == "hint" else verdict.message).lower(), verdict.message
    assert kind != "shown" or (given and not hint), verdict.message
