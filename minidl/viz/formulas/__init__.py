"""The steps of a run in the learner's own names, as plain text and as LaTeX.

notation   one op, given how its inputs are written
names      what a node is called
formula    an op's definition or a gradient rule, spelled out
updates    the same for an optimizer's arithmetic
wording    a step's title and its whole equation
"""
