"""A compiler that you can read: trace a function, improve its graph, and write it out as NumPy.

Read in this order: compiled.py (one call), cache.py (when to trace), program.py (the steps of one
compilation), passes/, codegen/emit.py (the source), call.py (how a compiled call joins autodiff),
and then attempt.py and guards/ (how it knows that a trace still holds).
"""

from minidl.compiler.compiled import UncompiledWarning, compile
from minidl.compiler.fusion.fuse import fuse
from minidl.compiler.graphs import readers, runs
from minidl.compiler.pipeline import PASSES
from minidl.compiler.report import Report
from minidl.compiler.rewriting import rewrite

__all__ = ["PASSES", "Report", "UncompiledWarning", "compile", "fuse", "readers", "rewrite", "runs"]
