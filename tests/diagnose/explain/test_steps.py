"""Each broken step is named by its true cause, and no healthy one gets a finding."""

import pytest

import minidl as md
from tests.diagnose.explain.healthy import HEALTHY
from tests.diagnose.explain.mistakes import MISTAKES

pytestmark = pytest.mark.filterwarnings("ignore::minidl.MistakeWarning")


def in_both(names):
    """PyTorch runs the first form of each."""
    pairs = [("minidl", name) for name in names]
    pairs += [("torch", name) for name in names if name.partition("-")[2] in ("", "0")]
    return pytest.mark.parametrize(("T", "name"), pairs, indirect=["T"])


@pytest.fixture
def T(request):
    library = md if request.param == "minidl" else request.getfixturevalue("torch")
    library.manual_seed(0)
    return library


@in_both(MISTAKES)
def test_a_mistake_is_named_by_its_cause_alone(T, name):
    step, options, kinds, words, line = MISTAKES[name]
    report = md.explain(step(T, True, **options))
    assert len(report.findings) == 1, report
    (finding,) = report.findings
    assert finding.kind in ([kinds] if isinstance(kinds, str) else kinds), report
    assert words in finding.what + finding.advice, report
    assert finding.location.file.endswith(("mistakes.py", "steps.py")), report
    assert line in finding.location.text, report
    assert finding.node in finding.run.names
    assert "<img" in report._repr_html_() or finding.kind == "warning"


@in_both(MISTAKES)
def test_its_twin_gets_no_finding(T, name):
    step, options, *_ = MISTAKES[name]
    report = md.explain(step(T, False, **options))
    assert not report, report


@in_both(HEALTHY)
def test_what_is_meant_gets_no_finding(T, name):
    report = md.explain(HEALTHY[name](T))
    assert not report, report
