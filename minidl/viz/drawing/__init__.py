"""md.draw: a picture of a graph.

A recording is nested into an `outline` of layers and loops. The groups that are open make a
`diagram` of boxes and edges, Graphviz gives it a `layout`, and the `scene` becomes SVG or PNG.
"""

from minidl.viz.drawing.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
