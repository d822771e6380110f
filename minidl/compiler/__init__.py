"""A compiler that you can read: trace a function, improve its graph, and write it out as NumPy.

Read in this order: compiled.py (the cache), program.py (the steps of one compilation), passes/,
codegen/emit.py (the source) and call.py (how a compiled call joins autodiff).
"""

from minidl.compiler.compiled import compile
from minidl.compiler.fusion.fuse import fuse
from minidl.compiler.graphs import readers, runs
from minidl.compiler.pipeline import PASSES
from minidl.compiler.report import Report
from minidl.compiler.rewriting import rewrite

__all__ = ["PASSES", "Report", "compile", "fuse", "readers", "rewrite", "runs"]
