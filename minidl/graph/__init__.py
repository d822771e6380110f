"""Programs as data: build a Graph from Inputs or by tracing, and record a run to look at.

A Graph, in reading order:

input, trace    where its nodes come from: ops on tensors that have no data
graph           the list of nodes, as a Module; building, members and arguments do its chores
interpreter     runs nodes again, on other tensors
gradient        the backward program
freezing        holds back learning
printing, summary, text    a Graph as a program and as a table

A Run, which recording/ makes:

run                         every value, gradient and step of some code
updates                     the arithmetic of one weight's update
naming, variables, calls    what the learner's code calls each node
axes, axis_links            what each axis is
identity                    "the same tensor", by its numbers or as one object
"""

from minidl.graph.graph import Graph
from minidl.graph.input import Input
from minidl.graph.trace import trace

__all__ = ["Graph", "Input", "trace"]
