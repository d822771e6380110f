"""The one door that every op goes through. `a * b` is `apply(mul, (a, b), {})`.

All that can be decided without looking at numbers is decided once, in a *plan* (see plan.py), and
looked up from then on. What is left is to compute the result, and to record how it was made.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minidl.core.errors import MinidlError
from minidl.core.features.messages import in_users_terms
from minidl.core.features.random import with_seed
from minidl.core.features.source import where_called
from minidl.core.node import Node
from minidl.core.plan import plan_for
from minidl.core.tensor import Tensor, alias

if TYPE_CHECKING:
    from minidl.core.op import Op


def apply(op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Tensor:
    """Run one op: check the call, compute the result, and remember how it was made."""
    try:
        plan = plan_for(op, inputs, attrs)  # checks, dtypes and shapes; cached
        if plan.instead:  # convert the inputs first, or run the op's plain definition
            return plan.instead(op, plan, inputs, attrs)
        attrs = with_seed(plan.attrs) if plan.random else plan.attrs
        out = plan.compute(op, plan, inputs, attrs)  # the kernel; without data, only a spec
    except (MinidlError, OverflowError) as error:
        raise in_users_terms(error, op, inputs, attrs) from error.__cause__

    if plan.records:
        sources = []
        for x in inputs:
            sources.append((x._node or x.node) if isinstance(x, Tensor) else x)  # .node is slower
        node = out._node = Node(op, tuple(sources), attrs, out.spec)
        node.site, node.layer = where_called()
        if plan.wanted:  # the inputs that will get a gradient
            out._requires_grad, node.wanted = True, plan.wanted
            if plan.saves:
                node.saved = needed_by_rules(plan.saves, inputs, out)
    for extra in plan.extras:  # tracing, warnings and the like. For a * b there are none.
        extra(op, plan, inputs, attrs, out)
    return out


def needed_by_rules(saves: Sequence[int], inputs: Sequence[Any], out: Tensor) -> list[Any]:
    """The inputs and then the output, with None for each that no gradient rule will ask for."""
    saved: list[Any] = [None] * (len(inputs) + 1)
    for position in saves:
        # The output holds its node, so the node holds an alias. A cycle would never be freed.
        saved[position] = alias(out) if position < 0 else inputs[position]
    return saved
