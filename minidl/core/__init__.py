"""The engine. Read it in this order; docs/architecture.md has a glossary.

spec      a tensor's shape and dtype, without its numbers
tensor    an array that remembers how it was computed
op        one operation: a NumPy kernel, a shape rule, and a gradient rule for each input
rules     shape rules: the spec of a result, from those of the inputs
apply     what happens when an op is called
node      the record that the call leaves
backward  the chain rule, walked along those records
plan      what is decided once for each kind of call, including the features that it needs
state     the switches, such as no_grad
errors    what is raised

methods.py lists Tensor's methods, and features/ has all else. Look those up when you need them.
The rest of minidl uses the engine through minidl/engine.py.
"""
