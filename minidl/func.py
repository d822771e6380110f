"""Derivatives as functions: `grad(f)` is the function that computes the gradient of f.

All of them are built on `vjp`, one backward pass. None touches a `.grad`, and they nest, because
each call differentiates with respect to stand-ins of its own. Arguments and results may be tensors,
or tuples, lists, dicts and dataclasses of them.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, DTypeError, GradientError, ShapeError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.nested import leaves_of, parts_of, with_leaves
from minidl.engine import Leaf, Node, Tensor, ancestors, state, using, wrap
from minidl.ops.creation import full, ones_like, zeros_like
from minidl.ops.join import stack

__all__ = ["grad", "hessian", "jacrev", "jvp", "vjp"]

Argnums = int | tuple[int, ...]


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from a gradient of that to the gradients of the primals.

    With `has_aux`, func returns (output, anything), and that comes back third.
    """
    call = _Call(func, primals, has_aux)

    def pull_back(cotangents: Any) -> Any:
        seeds = _matching(cotangents, call.output, "cotangents")
        return with_leaves(primals, call.pull_back(seeds))

    return call.shown(call.output), pull_back, *call.aux()


def grad(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives the gradient of func, which must return one real number.

    >>> md.func.grad(lambda x: x * x * x)(md.tensor(2.0))
    tensor(12.)
    """

    @functools.wraps(func)
    def gradient(*args: Any, **keywords: Any) -> Any:
        of_chosen, chosen = _choose(func, argnums, args, keywords)
        call = _Call(of_chosen, (chosen,), has_aux)
        y = call.output
        if not isinstance(y, Tensor) or y.ndim or y.dtype.kind == "c":
            got = y.spec if isinstance(y, Tensor) else f"a {type(y).__name__}"
            raise GradientError(
                f"grad needs a function that returns one real number, not {got}. Reduce it with "
                ".sum(), use jacrev, or pass has_aux=True if it returns (loss, more)."
            )
        result = with_leaves(chosen, call.pull_back([ones_like(y)]))
        return (result, *call.aux()) if has_aux else result

    return gradient


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`func(*primals)`, and how fast it changes as the primals move along the tangents.

    No forward-mode rules are needed. A backward pass is linear in the gradient that it starts
    from, so differentiating it by that gradient carries the tangents forward.
    """
    if not isinstance(primals, tuple) or not isinstance(tangents, tuple):
        raise ArgumentError("jvp takes a tuple of primals and a tuple of tangents, as in (x,).")
    call = _Call(func, primals, has_aux)
    directions = _matching(tangents, primals, "tangents")
    with using(grad_enabled=True):
        starts = [ones_like(y) for y in call.outputs]
        starts = [_stand_in(start) if start.dtype.kind in "fc" else start for start in starts]
        pulled = _gradients(call.outputs, call.inputs, starts, keep_history=True)
    pushed = _gradients(pulled, starts, directions, call.keeps_history(directions))
    return call.shown(call.output), with_leaves(call.output, pushed), *call.aux()


def jacrev(
    func: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives func's Jacobian, shaped (*output's shape, *argument's shape).

    It takes one backward pass for each element of the output.
    """

    @functools.wraps(func)
    def jacobian(*args: Any, **keywords: Any) -> Any:
        of_chosen, chosen = _choose(func, argnums, args, keywords)
        call = _Call(of_chosen, (chosen,), has_aux)
        if any(x.dtype.kind == "c" for x in (*call.inputs, *call.outputs)):
            raise DTypeError("jacrev takes real numbers only. Use the real and imaginary parts.")
        blocks = [with_leaves(chosen, _jacobians(call, y)) for y in call.outputs]
        result = with_leaves(call.output, blocks)
        return (result, *call.aux()) if has_aux else result

    return jacobian


def hessian(
    func: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives func's second derivatives: the Jacobian of its Jacobian."""
    return jacrev(jacrev(func, argnums, has_aux=has_aux), argnums, has_aux=has_aux)


class _Call:
    """One run of a function on stand-ins for its arguments."""

    def __init__(self, func: Callable[..., Any], args: tuple[Any, ...], has_aux: bool) -> None:
        self._started, self._is_recorded = engine.tick(), state.grad_enabled
        self.inputs = [_stand_in(x) for x in _tensors(args, "What is differentiated by")]
        with using(grad_enabled=True):
            result = func(*with_leaves(args, self.inputs))
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise ArgumentError("With has_aux=True, the function must return (output, aux).")
        self.output = result[0] if has_aux else result
        self._aux = [result[1]] if has_aux else []
        self.outputs = _tensors(self.output, "The function's output")
        self._is_nested = self._reaches_outside(self.outputs)

    def _reaches_outside(self, results: list[Tensor]) -> bool:
        """Do they depend on anything older than this call that wants a gradient? If so, somebody
        may differentiate what we return, and otherwise it needs no history."""

        def is_older(node: Node) -> bool:
            tensor = node.tensor if isinstance(node, Leaf) else None
            return (node.order if tensor is None else engine.made_at(tensor)) < self._started

        for x in results:
            engine.refresh(x)
        roots = [x.node for x in results if x.requires_grad]
        read = [n.inputs[i] for n in ancestors(roots, since=self._started) for i in n.wanted]
        return self._is_recorded and any(map(is_older, roots + read))

    def keeps_history(self, seeds: list[Tensor]) -> bool:
        return state.grad_enabled and (self._is_nested or any(s.requires_grad for s in seeds))

    def pull_back(self, seeds: list[Tensor]) -> list[Tensor]:
        return _gradients(self.outputs, self.inputs, seeds, self.keeps_history(seeds))

    def shown(self, tree: Any) -> Any:
        """`tree` for the caller: without a history that only leads to our stand-ins."""
        leaves = leaves_of(tree)
        if self._reaches_outside([x for x in leaves if isinstance(x, Tensor)]):
            return tree
        return with_leaves(tree, [x.detach() if isinstance(x, Tensor) else x for x in leaves])

    def aux(self) -> list[Any]:
        return [self.shown(aux) for aux in self._aux]


def _stand_in(x: Tensor) -> Tensor:
    """x with a node of its own, so that other uses of x do not count towards its gradient."""
    if x.dtype.kind not in "fc":
        raise DTypeError(f"Only floats and complex numbers have gradients, not {x.dtype}.")
    return engine.want_gradient(x.clone())


def _gradients(
    outputs: list[Tensor], inputs: list[Tensor], seeds: list[Tensor], keep_history: bool
) -> list[Tensor]:
    """`autograd.grad`, except that what is constant counts as 0."""
    live = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    wanted = [x for x in inputs if x.requires_grad]
    found: dict[Tensor, Tensor | None] = {}
    if live and wanted:
        ys, starts = zip(*live, strict=True)
        pieces = engine.gradients_for(ys, wanted, starts, True, keep_history, allow_unused=True)
        found = dict(zip(wanted, pieces, strict=True))
    return [zeros_like(x) if (g := found.get(x)) is None else g for x in inputs]


def _jacobians(call: _Call, y: Tensor) -> list[Tensor]:
    """The Jacobian of one output by each input, a row at a time."""
    rows = []
    for position in range(y.spec.numel):
        one_hot = wrap((np.arange(y.spec.numel) == position).astype(y.dtype).reshape(y.shape))
        rows.append(_gradients([y], call.inputs, [one_hot], call.keeps_history([])))
    if not rows:
        return [full(y.shape + x.shape, 0, dtype=x.dtype) for x in call.inputs]
    columns = zip(call.inputs, zip(*rows, strict=True), strict=True)
    return [stack(pieces).reshape(y.shape + x.shape) for x, pieces in columns]


def _choose(
    func: Callable[..., Any], argnums: Argnums, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Callable[[Any], Any], Any]:
    """func as a function of the chosen argument, or tuple of arguments, and that argument."""
    several = isinstance(argnums, tuple)
    places = argnums if isinstance(argnums, tuple) else (argnums,)
    fits = all(type(place) is int and -len(args) <= place < len(args) for place in places)
    if not places or not fits or len({place % len(args) for place in places}) < len(places):
        raise ArgumentError(
            f"argnums={argnums!r} must name different ones of the {len(args)} positional arguments."
        )

    def of_chosen(chosen: Any) -> Any:
        given = list(args)
        for place, value in zip(places, chosen if several else (chosen,), strict=True):
            given[place] = value
        return func(*given, **keywords)

    return of_chosen, tuple(args[place] for place in places) if several else args[places[0]]


def _tensors(tree: Any, what: str) -> list[Tensor]:
    leaves = leaves_of(tree)
    for leaf in leaves:
        refuse_pytorch(leaf)
        if not isinstance(leaf, Tensor):
            raise ArgumentError(f"{what} must be made of tensors, not of {type(leaf).__name__}.")
    return leaves


def _matching(given: Any, model: Any, what: str) -> list[Tensor]:
    """The tensors of `given`, in the order of their partners in `model`."""
    parts, partners = parts_of(given), parts_of(model)
    if parts is not None and partners is not None and parts.keys() == partners.keys():
        return [x for key in partners for x in _matching(parts[key], partners[key], what)]
    if isinstance(model, Tensor) and isinstance(given, Tensor):
        if given.shape != model.shape and given.spec.is_known and model.spec.is_known:
            raise ShapeError(f"One of the {what} is {given.shape}, where {model.shape} is needed.")
        return [given]
    raise ArgumentError(f"The {what} must be tensors, arranged like the ones that they are for.")
