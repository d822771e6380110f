"""The engine, as the rest of minidl uses it. To read the engine itself, start in core/__init__.py.

Code outside core/ takes these names from here, and never reads a Tensor's private fields or assigns
a Node's. Only errors.py, and features that are plain helpers such as sizes.py, it imports directly.
`lint-imports` and scripts/check_boundary.py hold all of that.

To define an op         op, Family, rules, dt, Spec; `function` for one that is made of other ops
To reach the numbers    wrap (array to tensor), array_of, writable, alias, snapshot
To edit in place        edit, store, replace_data; edited_after says whether anybody has
To read a history       Node, Leaf, ancestors, history_of, made_at
To differentiate        backward, gradients_for, or walk itself from a seed
To change a switch      using; taping records every op, and leaving_no_trace undoes every edit
To build a graph        Node.copy, new_node and attach; annotate and require_equal add notes
"""

# ruff: noqa: F401  (every name here is imported to be handed on)

from minidl.core import rules
from minidl.core.apply import apply, needed_by_rules
from minidl.core.backward import (
    Handoff,
    Seed,
    backward,
    backward_from,
    match_type,
    reduce_to_input,
    run_rules,
    seed,
    sum_to,
    walk,
)
from minidl.core.backward import grad as gradients_for
from minidl.core.features import dtypes as dt
from minidl.core.features.arguments import function
from minidl.core.features.dtypes import Array, DType
from minidl.core.features.edits import (
    detach_,
    edit,
    has_history,
    receive,
    refusal,
    replace_data,
    store,
    substitute,
    update_state,
)
from minidl.core.features.kernels import observing
from minidl.core.features.lod import lod_of
from minidl.core.features.memory import replace_saved
from minidl.core.features.operands import as_operands
from minidl.core.features.python_values import start_on_memory_of
from minidl.core.features.tracing import (
    Tape,
    Update,
    annotate,
    grad_of,
    hand_to_graph,
    history_of,
    in_place_of,
    is_tracing,
    leaving_no_trace,
    made_at,
    new_node,
    require_equal,
    taping,
    tensor_for,
    want_gradient,
)
from minidl.core.features.views import (
    Origin,
    array_of,
    arrays_of,
    edited_after,
    mark_as_copy,
    origin_of,
    refresh,
    share_memory,
    unlink,
    version_of,
    views_up_from,
    writable,
)
from minidl.core.node import Leaf, Node, Scope, ancestors
from minidl.core.op import Family, Op, op, registry
from minidl.core.spec import LoD, Shape, Spec
from minidl.core.state import state, tick, using
from minidl.core.tensor import Tensor, alias, attach, snapshot, wrap
