import doctest
import linecache
from typing import Annotated, Literal

import numpy as np
import pytest

import minidl as md
import minidl.nn.functional as F
from minidl import nn
from minidl.core.features.attributes import Check, between
from minidl.core.features.describe import describe
from scripts.op_reference import REFERENCE, built_in_ops, reference

every_op = pytest.mark.parametrize("op", built_in_ops(), ids=lambda op: op.name)

CELL = '''
@md.op(family=md.Family.TRANSFORM, dtypes=[md.float32], infer=lambda x: x, flops=lambda y, x: 0)
def from_a_cell(x):
    """Multiply.

    >>> from_a_cell(md.ones(1))
    """
    return x * {0}

@from_a_cell.gradient("x")
def _(grad):
    """The slope
    is constant."""
    return grad * {0}
'''


def run_cell(source, name, monkeypatch):
    """As IPython does it: the source is in linecache, and in no file."""
    monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
    exec(compile(source, name, "exec"), {"md": md, "__name__": "__main__"})


@every_op
def test_its_docstring_has_an_example_that_runs(op):
    facts, report = describe(op), []
    names = {"md": md, "nn": nn, "F": F, "np": np}
    test = doctest.DocTestParser().get_doctest(facts.example, names, op.name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert facts.doc and any(example.want for example in test.examples)
    assert not runner.run(test, out=report.append).failed, "".join(report)


@every_op
def test_it_shows_its_source_and_each_gradient_has_a_sentence(op):
    facts = describe(op)
    assert facts.shape_rule and "is not available" not in str(facts)
    assert all(rule.sentence.endswith(".") for rule in facts.gradients)


def test_the_reference_is_current():
    is_current = REFERENCE.read_text(encoding="utf-8") == reference()
    assert is_current, "Run scripts/op_reference.py."


def test_describes_inputs_and_attributes():
    facts = describe(md.registry["concat"])
    assert facts.inputs == (("xs", "list", True),)
    assert facts.attributes == (("axis", "int", "0", ()),)
    assert describe(md.registry["linear"]).inputs[2] == ("bias", "optional", True)
    assert describe(md.registry["add"]).gradients[0].inputs == ("a", "b")
    assert "xs: a list of tensors" in repr(md.registry["concat"])


def test_a_cell_can_be_run_again_and_its_source_is_shown(monkeypatch):
    for factor in (2, 3):
        run_cell(CELL.format(factor), f"<cell {factor}>", monkeypatch)
        assert md.registry["from_a_cell"](md.ones(1)).item() == factor
        facts = describe(md.registry["from_a_cell"])
        assert facts.kernel.endswith(f"return x * {factor}")
        assert facts.gradients[0].source.endswith(f"return grad * {factor}")
    assert (facts.doc, facts.family, facts.dtypes) == ("Multiply.", "transform", ("float32",))
    assert facts.shape_rule == "lambda x: x" and not facts.builtin
    assert facts.gradients[0].sentence == "The slope is constant."


def test_an_op_without_source_or_rules_is_still_described():
    exec("@md.op\ndef from_a_prompt(x): return x", {"md": md})
    text = str(describe(md.registry["from_a_prompt"]))
    assert "is not available" in text and "runs only on real data" in text and "no gradient" in text


def test_a_built_in_op_cannot_be_replaced():
    before = md.registry["relu"]
    with pytest.raises(md.ArgumentError, match="built-in op.*my_relu"):

        @md.op
        def relu(x):
            return x

    assert md.registry["relu"] is before


def test_did_you_mean():
    with pytest.raises(KeyError, match="Did you mean 'concat'"):
        md.registry["concta"]
    with pytest.raises(md.ArgumentError, match="Did you mean 'axis'"):
        md.registry["concat"]([md.ones(1)], axes_=0)
    assert "concta" not in md.registry


@pytest.fixture
def checked_op():
    @md.op(dtypes=[md.float32])
    def with_checks(
        x,
        /,
        width: Annotated[int, Check(lambda n: n % 2, "odd")],
        p: Annotated[float, between(0, 1)] = 0.5,
        side: Literal["left", "right"] = "left",
    ):
        return x

    return with_checks


def test_checks_are_described(checked_op):
    assert list(map(str, describe(checked_op).attributes)) == [
        "width: int; odd; required",
        "p: float; between 0 and 1; default 0.5",
        "side: one of 'left', 'right'; default 'left'",
    ]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "needs the argument 'width'"),
        ({"width": 2}, "width must be odd, not 2"),
        ({"width": 1.0}, "width must be int"),
        ({"width": True}, "width must be int"),
        ({"width": 1, "p": 1.5}, "between 0 and 1"),
        ({"width": 1, "side": "up"}, "one of 'left', 'right'"),
    ],
)
def test_attributes_are_checked(checked_op, attributes, message):
    assert checked_op(md.ones(1), width=1).item() == 1
    with pytest.raises(md.ArgumentError, match=message):
        checked_op(md.ones(1), **attributes)


def test_dtypes_are_checked(checked_op):
    with pytest.raises(md.DTypeError, match="takes float32, not int64"):
        checked_op(md.tensor([1]), width=1)
