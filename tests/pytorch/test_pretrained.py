"""The example that docs/pytorch.md opens with, on the real distilgpt2."""

import re

import pytest

import minidl as md
from tests import test_docs

pytest.importorskip("transformers", minversion="5")


def test_the_manuals_example_leads_from_the_prediction_to_a_head(distilgpt2):
    page, made = (test_docs.ROOT / "docs" / "pytorch.md").read_text(encoding="utf-8"), {}
    test_docs.run(re.findall(r"```py\n(.*?)```", page, re.DOTALL)[0], made)
    run, words = made["run"], made["words"]
    assert (run.notes, run.opaque) == ([], [])

    assert run.axes("lm_head")[-1].labels == tuple(words)
    assert words[run.value("lm_head")[0, -1].argmax().item()] == " so"
    heads = "transformer.h.4.attn.weights"
    _, head, query, key = run.axes(heads)
    assert (head.name, query.name, key.name) == ("head", "query", "key")
    assert "".join(query.labels) == "".join(key.labels) == "The cat sat on the mat because it was"
    assert md.allclose(run.value(heads).sum(-1), md.ones(1, 12, 9))
