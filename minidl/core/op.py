"""An op: a NumPy kernel, a shape rule, and one gradient rule for each input.

That one definition is all that eager code, graphs, the compiler, the pictures and the tests know
about it. ops/arithmetic.py has short examples. The kernel's signature says what is an *input* (a
tensor, before the `/`) and what is an *attribute* (a setting, such as an axis).
"""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, get_origin, overload

from minidl.core.apply import apply
from minidl.core.errors import ArgumentError, UnknownOpError, did_you_mean
from minidl.core.features import dtypes as dt
from minidl.core.features.arguments import call_any_way, flat_inputs
from minidl.core.features.attributes import Attribute
from minidl.core.features.describe import describe, signature_of
from minidl.core.features.display import Displayable
from minidl.core.features.fields import OpFields
from minidl.core.features.source import is_ours
from minidl.core.plan import Plan
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


class Family(enum.Enum):
    """How an op walks over memory, which tells the compiler what it can run in one pass."""

    SCALAR = "scalar"  # each element with one number: x * 2
    TRANSFORM = "transform"  # each element alone: tanh(x)
    PAIRWISE = "pairwise"  # matching elements of several tensors: x + y
    BROADCAST = "broadcast"  # the same, with a smaller tensor repeated: x + bias
    REDUCTION = "reduction"  # many elements into one: sum
    INDEX_REDUCTION = "index reduction"  # many elements into a position: argmax
    SPECIAL = "special"  # a kernel of its own: mmul

    @property
    def is_elementwise(self) -> bool:
        return self in (Family.SCALAR, Family.TRANSFORM, Family.PAIRWISE, Family.BROADCAST)


class Slot(NamedTuple):
    """One input in the kernel's signature. Only the last can be a list, as concat's is."""

    name: str
    kind: Literal["single", "list", "optional"]


class Need(NamedTuple):
    """One argument that a rule asks for, by naming it in its signature."""

    kind: Literal["grad", "out", "value", "shape", "dtype", "lod", "attribute", "wanted"]
    where: Any  # a position among the inputs, a slice for a list input, or an attribute's name


class Rule(NamedTuple):
    body: Callable[..., Any]
    needs: tuple[Need, ...]


class Op(OpFields, Displayable):
    """A registered operation. Calling it runs it on tensors. Make one with `@md.op`."""

    def __init__(
        self,
        kernel: Callable[..., Any],
        *,
        name: str | None = None,
        infer: Callable[..., Spec] | None = None,
        family: Family = Family.SPECIAL,
        dtypes: Sequence[dt.DType] = dt.ALL,
        promote: Literal["common", "float"] | None = None,
        selectors: Sequence[str] = (),
        lod: Callable[..., Any] | None = None,
        view: bool = False,
        fresh: bool = False,
        random: bool = False,
        constant: Sequence[str] = (),
        flops: Callable[..., Any] | None = None,
        **facts: Any,
    ) -> None:
        functools.update_wrapper(self, kernel)
        OpFields.__init__(self, **facts)
        self.name, self.builtin = name or kernel.__name__, is_ours(kernel.__code__)
        self.kernel, self.infer, self.family, self.flops = kernel, infer, family, flops
        self.dtypes, self.promote, self.selectors = tuple(dtypes), promote, tuple(selectors)
        self.view, self.fresh, self.random = view, fresh, random
        self.constant = (*constant, *selectors)
        self.rules: dict[int, Rule] = {}  # by the place of the input in the kernel's signature
        self.plain: Callable[..., Tensor] | None = None  # see `definition`
        self.as_written: Callable[..., Tensor] | None = None  # see `textbook`
        self.rules_as_written: dict[int, Rule] = {}
        self.plans: dict[tuple[Any, ...], Plan] = {}  # the cache of plan.py
        self._read_signature(kernel)
        self.lod_rule = self._rule(lod) if lod else None

    def _read_signature(self, kernel: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(kernel, eval_str=True).parameters.values())
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            raise ArgumentError(f"{self.name}: name each parameter. For many, use `xs: list`.")
        inputs = [p for p in parameters if p.kind is p.POSITIONAL_ONLY]
        inputs = inputs or [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self.inputs = tuple(Slot(p.name, _slot_kind(p)) for p in inputs)
        if any(slot.kind == "list" for slot in self.inputs[:-1]):
            raise ArgumentError(f"{self.name}: only the last input can be a list.")
        self.takes_list = bool(inputs) and self.inputs[-1].kind == "list"
        # A kernel for ragged data may also ask how an input's rows are grouped, as `x_lod`.
        lods = {f"{slot.name}_lod": self._where(i) for i, slot in enumerate(self.inputs)}
        rest = parameters[len(inputs) :]
        self.reads_lod = {p.name: lods[p.name] for p in rest if p.name in lods}
        self.attributes = {p.name: Attribute.of(p) for p in rest if p.name not in lods}

    def __call__(self, *args: Any, **keywords: Any) -> Tensor:
        if len(args) != len(self.inputs) or (
            keywords and not keywords.keys() <= self.attributes.keys()
        ):
            return call_any_way(self, args, keywords)  # by keyword, left out, or spelled otherwise
        return apply(self, flat_inputs(self, args) if self.takes_list else args, keywords)

    apply = apply  # so `op.apply(inputs, attrs)`, for a caller whose arguments need no sorting

    def gradient(self, input_name: str) -> Callable[[F], F]:
        """Decorate the rule that hands a gradient to one input.

        The rule names what it needs: `grad`, `out`, any input or attribute, or an input's
        `x_shape` or `x_dtype`. Only that is saved. Its docstring is what the stepper says.
        A list input's rule returns a list, and may ask which entries are `wanted`.
        """
        return self._adding_to(self.rules, input_name)

    def _adding_to(self, rules: dict[int, Rule], input_name: str) -> Callable[[F], F]:
        names = [slot.name for slot in self.inputs]
        if input_name not in names:
            raise ArgumentError(f"{self.name} has no input {input_name!r}. Its inputs are {names}.")

        def add(body: F) -> F:
            rules[names.index(input_name)] = self._rule(body)
            self.plans.clear()
            return body

        return add

    def _rule(self, body: Callable[..., Any]) -> Rule:
        offered = {name: Need("attribute", name) for name in self.attributes}
        for index, slot in enumerate(self.inputs):
            where = self._where(index)
            offered[slot.name] = Need("value", where)
            offered |= {f"{slot.name}_{k}": Need(k, where) for k in ("shape", "dtype", "lod")}
        offered |= {"grad": Need("grad", None), "out": Need("out", -1)}
        offered |= {"wanted": Need("wanted", len(self.inputs) - 1)}
        asked = inspect.signature(body).parameters
        if unknown := asked.keys() - offered.keys():
            name = min(unknown)
            raise ArgumentError(
                f"A rule of {self.name} asks for {name!r}.{did_you_mean(name, offered)} It can ask "
                "for grad, out, an input, an input's name with _shape, or an attribute."
            )
        return Rule(body, tuple(offered[name] for name in asked))

    def definition(self, plain: F) -> F:
        """Decorate the same op written in simpler ops, for reading and for higher derivatives."""
        self.plain = plain
        self.plans.clear()
        return plain

    def textbook(self, written: F) -> F:
        """Decorate the op as a textbook writes it, where the code must guard against overflow or
        be quick. It computes nothing: formulas and their arithmetic are read off it."""
        self.as_written = written
        return written

    def textbook_gradient(self, input_name: str) -> Callable[[F], F]:
        """The same for a gradient rule."""
        return self._adding_to(self.rules_as_written, input_name)

    # A node keeps its inputs in one flat tuple, by *position*. A list input takes several.

    def grouped(self, flat: Sequence[Any]) -> Sequence[Any]:
        """The inputs as kernels and rules see them, with a list input whole."""
        last = len(self.inputs) - 1
        return (*flat[:last], list(flat[last:])) if self.takes_list else flat

    def slot_of(self, position: int) -> int:
        return min(position, len(self.inputs) - 1)

    def name_of(self, position: int) -> str:
        return self.inputs[self.slot_of(position)].name

    def _where(self, slot: int) -> int | slice:
        return slice(slot, None) if self.inputs[slot].kind == "list" else slot

    @property
    def signature(self) -> str:
        return signature_of(self)

    def __repr__(self) -> str:
        return str(describe(self))

    def __reduce__(self) -> str:
        return self.kernel.__qualname__  # as a function is: pickled by name, and shared by deepcopy

    def __copy__(self) -> Op:
        twin = object.__new__(Op)  # without this, `copy` too would hand back the op itself
        vars(twin).update(vars(self))
        return twin


def _slot_kind(parameter: inspect.Parameter) -> Literal["single", "list", "optional"]:
    if (get_origin(parameter.annotation) or parameter.annotation) in (list, Sequence):
        return "list"
    return "optional" if parameter.default is None else "single"


class Registry(Mapping[str, Op]):
    """A mapping of every op by name."""

    def __init__(self) -> None:
        self._ops: dict[str, Op] = {}

    def add(self, op: Op) -> None:
        """A learner's op replaces an earlier one of theirs, so a cell can be run again."""
        if op.name in self._ops and self._ops[op.name].builtin:
            raise ArgumentError(
                f"{op.name!r} is a built-in op. Give yours another name, such as my_{op.name}."
            )
        self._ops[op.name] = op

    def reloaded_as(self, kernel: Callable[..., Any], name: str) -> Op | None:
        """The op that this same definition, at the top of a learner's module, made last time."""
        earlier = self._ops.get(name)
        if earlier is None or earlier.builtin or not kernel.__globals__.get("__spec__"):
            return None
        is_same = (
            earlier.kernel.__qualname__ == kernel.__qualname__ == kernel.__name__ != "<lambda>"
        )
        return earlier if is_same and earlier.kernel.__globals__ is kernel.__globals__ else None

    def __getitem__(self, name: str) -> Op:
        if name not in self._ops:
            raise UnknownOpError(f"There is no op {name!r}.{did_you_mean(str(name), self)}")
        return self._ops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._ops))

    def __len__(self) -> int:
        return len(self._ops)

    def __repr__(self) -> str:
        return f"{len(self)} ops: {', '.join(self)}"


registry = Registry()


class Decorator(Protocol):
    """What `op(**options)` is."""

    @overload
    def __call__(self, kernel: Callable[..., Any], /) -> Op: ...
    @overload
    def __call__(self, **options: Any) -> Decorator: ...


@overload
def op(kernel: Callable[..., Any], /, **options: Any) -> Op: ...
@overload
def op(**options: Any) -> Decorator: ...
def op(kernel: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Turn a NumPy function into an op, and register it. Every option may be left out.

    infer      the shape rule: (*specs, **attributes) -> Spec. See `md.rules`.
    family     how it walks over memory. Elementwise families can be fused.
    dtypes     the dtypes that it takes.
    promote    "common" casts the inputs to one dtype first; "float" also turns integers to float.
    selectors  inputs that pick elements (masks, indices): not promoted, checked or differentiated.
    constant   other inputs that get no gradient, on purpose.
    lod        computes the result's LoD, from arguments named as a gradient rule's, or `x_lod`.
    view       the result shares memory with the first input.
    fresh      it never shares memory with an input, so the engine need not check.
    random     the kernel has a `seed` attribute, drawn anew for each run.
    flops      (result's spec, *specs, **attributes) -> the count of arithmetic operations.
    name       if not the function's own.

    Any other option is a fact for the pictures and diagnoses, such as `symbol="*"` or
    `activation=True`. docs/contributing.md lists them.
    """
    if kernel is None:  # with options only: a decorator, which can be given more of them
        return functools.partial(op, **options)
    if earlier := registry.reloaded_as(kernel, options.get("name") or kernel.__name__):
        # %autoreload would give whoever imported the earlier op the new rule, with the old kernel.
        Op.__init__(earlier, kernel, **options)
        return earlier
    result = Op(kernel, **options)
    registry.add(result)
    return result
