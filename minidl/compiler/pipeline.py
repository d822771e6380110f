"""The passes, in the order that they run. Each file in passes/ holds one."""

from collections.abc import Callable
from typing import TypeAlias

from minidl.compiler.passes.common_subexpressions import common_subexpressions
from minidl.compiler.passes.constant_folding import constant_folding
from minidl.compiler.passes.dead_code import dead_code
from minidl.compiler.passes.fusion import fusion
from minidl.compiler.passes.join_slices import join_slices
from minidl.compiler.passes.late_broadcast import late_broadcast
from minidl.compiler.passes.matmul_bias import matmul_bias
from minidl.compiler.passes.needless_views import needless_views
from minidl.compiler.passes.pool_before_relu import pool_before_relu
from minidl.graph.graph import Graph

Pass: TypeAlias = Callable[[Graph], Graph]

PASSES: tuple[Pass, ...] = (
    dead_code,
    constant_folding,
    needless_views,
    late_broadcast,
    common_subexpressions,
    matmul_bias,  # before fusion, which would take the bias for a group of its own
    pool_before_relu,
    join_slices,
    fusion,
)
