"""Questions to ask of a computation. The answers are plain data, which `viz` can draw."""

from minidl.diagnose.anomaly import detect_anomaly
from minidl.diagnose.explaining import explain
from minidl.diagnose.gradient_check import gradcheck
from minidl.diagnose.op_check import check_op
from minidl.diagnose.profiling import profile
from minidl.diagnose.why import why

__all__ = ["check_op", "detect_anomaly", "explain", "gradcheck", "profile", "why"]
