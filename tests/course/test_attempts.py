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
import sys
from pathlib import Path

import numpy as np
import pytest

import minidl as md
from minidl.course import check, hints
from minidl.course.handout import notebooks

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


def by_exercise():
    found = {}
    for attempt in attempts():
        found.setdefault(attempt.id.rpartition("-")[0], []).append(attempt.values)
    return found


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_exercise_of_a_lesson_has_five_attempts_right_and_wrong(path):
    (notebook,) = (found for found in notebooks() if found.stem == path.stem)
    names = re.findall(r'check\(\\"([\w-]+)\\"', notebook.read_text("utf-8"))
    assert names
    for tries in map(by_exercise().__getitem__, names):
        assert len(tries) >= 5 and 0 < sum(wanted == "passed" for *_, wanted in tries) < len(tries)


@pytest.mark.parametrize("name", [name for name in by_exercise() if name != "sigmoid-rescue"])
def test_the_inputs_tell_each_typical_mistake_from_the_others(name, monkeypatch):
    code, call, _ = next(found for found in by_exercise()[name] if found[2] == "passed")
    assert verdict_on(code, call)  # which also loads the checks
    stages = []

    def note(answer, right, inputs, mistakes=(), **options):
        stages.append((right, list(inputs), list(mistakes), options))

    for module in list(sys.modules.values()):
        if module.__name__.startswith("minidl.course.checks.") and hasattr(module, "expect_like"):
            monkeypatch.setattr(module, "expect_like", note)
    verdict_on(code, call)
    for right, inputs, mistakes, options in stages:
        for mistake, hint in mistakes:
            with pytest.raises(hints.Failed, match=f"^{re.escape(hint)}\n"):
                hints.expect_like(mistake, right, inputs, mistakes, **options)
