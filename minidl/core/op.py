"""An op: a NumPy kernel, a shape rule, and one gradient rule for each input.

That one definition is all that eager code, graphs, the compiler, the pictures and the tests know
about it. The kernel's signature says what is an input (before the `/`) and what is an attribute.
"""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast, get_origin, overload

import numpy as np

from minidl.core.apply import apply
from minidl.core.errors import ArgumentError, did_you_mean
from minidl.core.features import dtypes as dt
from minidl.core.features.attributes import REQUIRED, Attribute
from minidl.core.features.describe import describe
from minidl.core.features.display import Displayable
from minidl.core.features.source import is_ours
from minidl.core.registry import functions, registry, respelled, with_operands
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


class Family(enum.Enum):
    """How an op walks over memory, which is all that fusion needs to know."""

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
    """One input of an op. Only the last can be a list."""

    name: str
    kind: Literal["single", "list", "optional"]


class Need(NamedTuple):
    """One argument that a rule asks for, by naming it in its signature."""

    kind: Literal["grad", "out", "value", "shape", "dtype", "lod", "attribute", "wanted"]
    where: Any  # a position among the inputs, a slice for a list input, or an attribute's name


class Rule(NamedTuple):
    body: Callable[..., Any]
    needs: tuple[Need, ...]


class Op(Displayable):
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
    ) -> None:
        functools.update_wrapper(self, kernel)
        self.name = name or kernel.__name__
        self.kernel, self.infer, self.family, self.flops = kernel, infer, family, flops
        self.dtypes, self.promote, self.selectors = tuple(dtypes), promote, tuple(selectors)
        self.view, self.random, self.constant = view, random, (*constant, *selectors)
        self.fresh = fresh
        self.builtin = is_ours(kernel.__code__)
        self.run = np.errstate(all="ignore")(kernel)  # inf and NaN are answers, as in PyTorch
        self.rules: dict[int, Rule] = {}  # by the position of the input's slot
        self.plain: Callable[..., Tensor] | None = None
        self.accumulation: Any = None  # for a reduction: how to compute it block by block
        # For an op that takes a part: add its gradient into (whole, part, **attributes), in place.
        self.add_back: Callable[..., None] | None = None
        self.always_recorded = False  # even in eager code, and with no input that wants a gradient
        # Keywords that the kernel lacks, such as add's alpha, and the function that takes each.
        self.extras: dict[str, Callable[..., Tensor]] = {}
        self.suspicions: list[Callable[..., Any]] = []
        self.plans: dict[Any, Any] = {}  # what `apply` has worked out, by input specs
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
        lods = {f"{slot.name}_lod": self._where(i) for i, slot in enumerate(self.inputs)}
        rest = parameters[len(inputs) :]
        self.reads_lod = {p.name: lods[p.name] for p in rest if p.name in lods}
        self.attributes = {p.name: Attribute.of(p) for p in rest if p.name not in lods}

    def __call__(self, *args: Any, **keywords: Any) -> Tensor:
        count = len(self.inputs)
        if len(args) != count or (keywords and not keywords.keys() <= self.attributes.keys()):
            if "out" in keywords:
                return cast(Tensor, functions["compute_into"](self, *args, **keywords))
            if extra := keywords.keys() & self.extras.keys():
                return self.extras[min(extra)](*args, **keywords)
            args, keywords = self._bind(args, keywords)
        if self.takes_list:
            if not isinstance(args[-1], list | tuple):
                raise ArgumentError(
                    f"{self.name} takes a list of tensors, as in {self.name}([a, b]), "
                    f"not a {type(args[-1]).__name__}."
                )
            args = (*args[:-1], *args[-1])
        return apply(self, args, keywords)

    def pair(self, a: Any, b: Any) -> Tensor:
        """What an arithmetic operator calls. It has no arguments to sort out."""
        return apply(self, (a, b), {})

    def _bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Sort the arguments of a call into inputs and attributes."""
        count = len(self.inputs)
        if not keywords.keys() <= self.attributes.keys():
            args = with_operands(args, keywords, self.attributes | dict(self.inputs))
            keywords = respelled(keywords, self.attributes)
        for slot in self.inputs[len(args) :]:
            if slot.name not in keywords and slot.kind != "optional":
                raise ArgumentError(f"{self.name} is missing its input {slot.name!r}.")
            args = (*args, keywords.pop(slot.name, None))
        if len(args) > count:
            named = dict(zip(self.attributes, args[count:], strict=False))
            if len(args) > count + len(named) or named.keys() & keywords:
                raise ArgumentError(f"Too many arguments for {self.signature}.")
            keywords = named | keywords
        return args[:count], keywords

    def checked_attributes(self, given: dict[str, Any]) -> dict[str, Any]:
        """Every attribute, in the kernel's order, with defaults filled in."""
        if unknown := given.keys() - self.attributes.keys():
            name = min(unknown)
            hint = did_you_mean(name, self.attributes)
            raise ArgumentError(f"{self.signature} has no argument {name!r}.{hint}")
        for name, attribute in self.attributes.items():
            if name not in given and attribute.default is REQUIRED:
                raise ArgumentError(f"{self.signature} needs the argument {name!r}.")
        return {
            n: a.checked(given[n]) if n in given else a.default for n, a in self.attributes.items()
        }

    def grouped(self, flat: Sequence[Any]) -> Sequence[Any]:
        """A node keeps its inputs in one flat tuple. Kernels and rules see a list input whole."""
        last = len(self.inputs) - 1
        return (*flat[:last], list(flat[last:])) if self.takes_list else flat

    def slot_of(self, position: int) -> int:
        return min(position, len(self.inputs) - 1)

    def gradient(self, input_name: str) -> Callable[[F], F]:
        """Decorate the rule that hands a gradient to one input.

        The rule names what it needs: `grad`, `out`, any input or attribute, or an input's
        `x_shape` or `x_dtype`. Only that is saved. Its docstring is what the stepper says.
        A list input's rule returns a list, and may ask which entries are `wanted`.
        """
        names = [slot.name for slot in self.inputs]
        if input_name not in names:
            raise ArgumentError(f"{self.name} has no input {input_name!r}. Its inputs are {names}.")

        def add(body: F) -> F:
            self.rules[names.index(input_name)] = self._rule(body)
            self.plans.clear()
            return body

        return add

    def definition(self, plain: F) -> F:
        """Decorate the same op written in simpler ops, for reading and for higher derivatives."""
        self.plain = plain
        self.plans.clear()
        return plain

    def suspicion(self, examine: F) -> F:
        """Decorate a look-out for a likely mistake. It is asked once for each set of specs and
        attributes, and returns None, or a function to call with the inputs of every such call."""
        self.suspicions.append(examine)
        self.plans.clear()
        return examine

    def _where(self, slot: int) -> int | slice:
        return slice(slot, None) if self.inputs[slot].kind == "list" else slot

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

    @property
    def signature(self) -> str:
        inputs = [f"{s.name}=None" if s.kind == "optional" else s.name for s in self.inputs]
        attributes = [
            name if a.default is REQUIRED else f"{name}={a.default!r}"
            for name, a in self.attributes.items()
        ]
        return f"{self.name}({', '.join(inputs + attributes)})"

    def __repr__(self) -> str:
        return str(describe(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Op:
        return self


def _slot_kind(parameter: inspect.Parameter) -> Literal["single", "list", "optional"]:
    if (get_origin(parameter.annotation) or parameter.annotation) in (list, Sequence):
        return "list"
    return "optional" if parameter.default is None else "single"


@overload
def op(kernel: Callable[..., Any], /, **options: Any) -> Op: ...
@overload
def op(**options: Any) -> Callable[[Callable[..., Any]], Op]: ...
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
    """
    if kernel is None:
        return lambda kernel: op(kernel, **options)
    result = Op(kernel, **options)
    registry.add(result)
    if result.builtin:
        functions.setdefault(result.name, result)
    return result
