"""What the features keep on a tensor, a node and an op. Each stays at its default until used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from minidl.core.features.sizes import Size
from minidl.core.spec import LoD

if TYPE_CHECKING:
    from minidl.core.features.tracing import Update
    from minidl.core.features.views import Origin, Version
    from minidl.core.node import Node
    from minidl.core.tensor import Tensor

Hooks: TypeAlias = "dict[int, Callable[[Tensor], Tensor | None]]"
Picture: TypeAlias = Literal["copies", "pieces", "part", "product", "rows", "window", "attention"]


class TensorFields:
    _lod: LoD = ()  # lod.py
    _hooks: Hooks | None = None  # hooks.py
    _from_parameters = False  # tracing.py: a Parameter, or computed from Parameters alone
    _used = 0  # gradient_cuts.py: when an op last recorded this leaf
    # views.py and edits.py
    _version: Version | None = None
    _origin: Origin | None = None
    _replaced = 0  # when `.data` was last assigned
    # warnings.py
    _grad_read = 0  # when `.grad` was last looked at
    _filled = 0  # on a gradient: when backward last added to it
    _is_kept_column = False  # it is (n, 1) because a reduction was asked to keep its axis


class NodeFields:
    lod: LoD = ()  # lod.py
    kept = False  # memory.py: a graph reads this leaf's tensor, so never let go of it
    # hooks.py
    hooks: Hooks | None = None
    retained: Callable[[], Tensor | None] | None = None  # the tensor whose .grad is to be filled
    # tracing.py
    label: str | None = None  # a name for the pictures, such as that of the graph node it repeats
    is_copy = False  # owned by a Graph
    differentiable = True  # false under no_grad
    has_runtime_attrs = False  # an attribute is only known when a graph runs
    assumes: tuple[tuple[Size, Size], ...] = ()  # sizes that must prove equal when data arrives
    updates: tuple[Update, ...] = ()
    gradient_of: Node | None = None  # on a backward program's nodes: whose rule made this one

    @property
    def next_functions(self: Any) -> tuple[tuple[Node | None, int], ...]:
        """PyTorch's way to walk a graph: (node, 0) for each input, or None for a node that wants
        no gradient. The 0 is which of that node's results was read, and here each has one."""
        given = [(place, x) for place, x in enumerate(self.inputs) if x is not None]
        return tuple((x if place in self.wanted else None, 0) for place, x in given)


@dataclass(eq=False, repr=False)
class OpFields:
    """The options of `@md.op` that the plain engine has no use for."""

    # Facts for the pictures and the diagnoses, which ask the op and keep no list of names.
    symbol: str | None = None  # the Python operator that stands for it, such as "*"
    # How formulas write it, as in "{x} * {mask}". A function of the node may choose, or decline.
    notation: str | Callable[[Node], str | None] | None = None
    adds_up: Literal["total", "mean"] | None = None  # it is a sum along its `axis`
    result: str | None = None  # what its result is called, where the learner has not named it
    commutes: bool = False  # the order of its operands does not matter
    picture: Picture | None = None  # the extra help that the stepper draws
    activation: bool = False  # it is the bend between two layers
    dead_at_zero: bool = False  # where its result is 0, no gradient passes
    saturates: tuple[float, float] | None = None  # its results' range, at whose ends it is flat
    staircase: bool = False  # its slope is 0 wherever it has one
    keeps_values: bool = False  # its result holds only values of its first input
    chooses: bool = False  # it passes on one of its other inputs, according to a mask
    hides_edit: bool = False  # its gradient ignores, on purpose, how the values changed
    channels_first: bool = False  # axis 1 of its result counts channels
    # Names for the axes of its inputs and of "out", or how it moves them. See graph/axis_links.py.
    axes: Mapping[str, str] | Literal["reshapes", "picks", "sorts"] | None = None
    loops: bool = False  # its definition repeats a step, and diagnoses look at each repeat
    # It is a loss, whose first input is a prediction of this kind and whose second is the target.
    loss_of: Literal["scores", "log-probabilities", "probabilities", "numbers"] | None = None
    advice: str | None = None  # how to keep its result and its slope finite
    safe_input: float = 1.0  # an operand for which they are
    dtype_advice: str = ""  # what was likely meant, if it is given a dtype that it does not take

    # Hooks into the features.
    accumulation: Any = None  # for a reduction: how to compute it block by block
    always_recorded: bool = False  # tracing.py: even with no input that wants a gradient
    # arguments.py: keywords that the kernel lacks, such as add's alpha, and what takes each.
    variants: Mapping[str, Callable[..., Tensor]] = field(default_factory=dict)
    # memory.py, for an op that takes a part: add its gradient into
    # (whole, part, *indices, **attributes).
    add_back: Callable[..., None] | None = None
    # memory.py, for an op that overwrites a part: zero it in (whole, *indices, **attributes), and
    # return what was there.
    take_out: Callable[..., Any] | None = None
    # edits.py, for a view: what (base, new, **attributes) makes of the base if the view is edited.
    write_back: Callable[..., Tensor | None] | None = None
    # warnings.py: asked once with (*specs, **attributes), for a function to check the inputs with.
    check_for: Callable[..., Callable[..., None] | None] | None = None
