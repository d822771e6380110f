"""Programs as data: build a Graph from Inputs or by tracing, and record a run to look at."""

from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.trace import trace

__all__ = ["Graph", "Input", "trace"]
