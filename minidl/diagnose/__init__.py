"""Questions to ask of a computation. The answers are plain data, which `viz` can draw."""

from minidl.diagnose.anomaly import detect_anomaly
from minidl.diagnose.comparing import compare
from minidl.diagnose.explain.report import explain
from minidl.diagnose.gradcheck.op_check import check_op
from minidl.diagnose.gradcheck.report import gradcheck
from minidl.diagnose.profiling import profile
from minidl.diagnose.why.question import why

__all__ = ["check_op", "compare", "detect_anomaly", "explain", "gradcheck", "profile", "why"]
