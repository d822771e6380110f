"""md.draw: a picture of a graph.

A run is nested into an `outline` of layers and loops. The groups that are open make a
`diagram` of boxes and edges, Graphviz finds their `placement`, and the `painter` draws them.
"""

from minidl.viz.drawing.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
