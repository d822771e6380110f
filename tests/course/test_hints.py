"""How a check judges an answer: what counts as equal, when a hint is shown, and when time is up."""

import threading
import time

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import minidl as md
from minidl.course import Verdict, check, exercise, expect, expect_like
from minidl.course.hints import Failed
from minidl.course.verdict import MIME_TYPE


@exercise("example-halve", seconds=0.3)
def _(halve):
    expect_like(
        halve,
        lambda x: x / 2,
        inputs=[md.tensor([2.0, 3, 8]), md.tensor([5.0, 6]), md.tensor([4.0])],
        mistakes=[(lambda x: x // 2, "Do not round."), (lambda x: x.halve(), "No such method.")],
    )


@exercise("example-pair")
def _(first, second):
    expect(first(), second())


@pytest.mark.parametrize(
    ("got", "wanted"),
    [
        ((md.ones(2), md.zeros(3)), (md.ones(2), md.zeros(3))),
        ({"a": md.ones(2), "b": [np.ones(1)]}, {"b": (md.ones(1),), "a": md.ones(2)}),
        ([0.1 + 0.2, 1], [0.3, 1.0]),
        (np.array([1.0, 2.0]), (1.0, 2.0)),
        (md.tensor(True), True),
        (["a", None], ["a", None]),
    ],
)
def test_nests_are_compared_part_by_part_with_tolerance(got, wanted):
    assert expect(got, wanted, "") is None


@pytest.mark.parametrize(
    ("got", "wanted", "words"),
    [
        ((md.ones(2), md.ones(2)), (md.ones(2), md.zeros(2)), "In item 1"),
        ({"a": md.ones(2)}, {"a": md.zeros(2)}, "In a:"),
        ({"a": 1}, {"b": 1}, "{'b': 1}"),
        ([1, 2], [1, 2, 3], "[1, 2, 3]"),
        (1_000_001, 1_000_000, "1000001"),
        ([[1], [2, 3]], np.ones((2, 2)), "Expected numbers"),
        (md.ones(2), "text", "'text'"),
        (np.eye(9), np.zeros((9, 9)), "first differ at [0, 0]"),
    ],
)
def test_a_difference_is_told_with_its_place(got, wanted, words):
    with pytest.raises(Failed) as failure:
        expect(got, wanted, "")
    assert words in str(failure.value)


def test_a_hint_needs_a_match_on_every_input_and_the_smallest_failure_is_shown():
    facts = "For this input:\n  x = [5, 6]\n\n  Expected  [2.5, 3]\n  but got   [2, 3]"
    assert check("example-halve", lambda x: x // 2).message == f"Do not round.\n{facts}"
    assert check("example-halve", lambda x: (x / 2).round()).message == facts


def test_an_error_earns_a_hint_only_if_it_is_the_same_error():
    assert check("example-halve", lambda x: x.halve()).message.startswith("No such method.")
    assert check("example-halve", lambda x: x.other()).message.startswith("For this input")


def test_an_answer_that_edits_its_input_spoils_no_other_try():
    assert check("example-halve", lambda x: x.div_(2))


def endless(x):
    while True:
        try:
            with md.no_grad():
                x = x + 1
        except Exception:
            pass


def test_an_endless_loop_is_stopped_in_any_thread_and_leaves_nothing_behind():
    verdicts = [check("example-halve", endless)]
    thread = threading.Thread(target=lambda: verdicts.append(check("example-halve", endless)))
    thread.start()
    thread.join()
    assert len(verdicts) == 2
    assert all("x = [4]" in v.message and "out of time" in v.message for v in verdicts)
    time.sleep(0.3)  # no late blow
    assert md.is_grad_enabled() and check("example-halve", lambda x: x / 2)


def test_code_with_no_line_to_show_is_named_by_its_function():
    names = {}
    exec("def spin(x):\n    while True:\n        pass", names)
    message = check("example-halve", names["spin"]).message
    assert message.startswith("Look for a loop") and message.endswith("your code in `spin`.")


def blank():
    """A docstring does not count as an answer."""
    return ...


def unwritten():
    raise NotImplementedError()


class Misspelt(md.nn.Module):
    def foward(self):
        return 1


def test_only_an_untouched_exercise_counts_as_not_attempted():
    assert check("example-pair", blank, unwritten).status == "not yet"
    assert "`unwritten` is still blank" in check("example-pair", lambda: 1, unwritten).message
    assert check("example-pair", Misspelt(), lambda: 1).status == "try again"


def test_a_notebook_keeps_a_verdicts_name_and_outcome_as_data():
    verdict = check("example-halve", ...)
    shown, _ = DisplayFormatter().format(verdict)
    assert not verdict and verdict.name == "example-halve"
    assert shown[MIME_TYPE] == {"name": "example-halve", "status": "not yet"}


def test_code_and_tables_are_set_in_a_fixed_font():
    page = Verdict("try again", "Use `a < b`.\n  x   1\n  yy  2\nThen stop.")._repr_html_()
    assert "<code>a &lt; b</code>" in page and "`" not in page
    assert ">  x   1\n  yy  2</pre>Then stop." in page


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda x: x.sum() / len(x), r"write total / x\.shape"),
        (lambda x: np.mean(x), r"Use minidl's own ops"),
        (lambda x: np.square(x), r"Use minidl's own ops"),
        (lambda x: x - md.ones(2, 2).max(1, keepdims=True), r"as in `\.values`"),
    ],
)
def test_slips_outside_a_check_get_fitting_advice_from_the_engine(slip, advice):
    with pytest.raises((md.NoValueError, md.DTypeError), match=advice) as error:
        slip(md.Input(("n",)))
    assert "md.where" not in str(error.value) and "md.stack" not in str(error.value)
