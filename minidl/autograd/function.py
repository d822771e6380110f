"""`Function`, for a gradient of your own, written as a `forward` and a `backward`.

It is an adapter for eager code. Each class gets one op, which is not in the registry: its
kernel is `forward` and its rule is `backward`. To trace, save or compile, write an `@md.op`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from minidl import engine
from minidl.core.errors import ArgumentError, GradientError, NoValueError
from minidl.core.features.random import default_generator
from minidl.core.features.source import locate
from minidl.engine import Array, LoD, Op, Spec, Tensor, array_of, dt, state, using, wrap
from minidl.ops.casts import with_lod
from minidl.ops.reduce.sums import as_tensor_of

__all__ = ["Function"]


class FunctionCtx:
    """What `forward` leaves for `backward`. Any attribute can be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: tuple[Tensor | None, ...] = ()
        self._saved_at = 0
        self._constants: tuple[Tensor, ...] = ()
        self._outputs: list[Tensor | None] = []  # those that were also saved
        self._packed: Any = None  # the node's value, if a saved output needs it
        self._with_history: dict[Tensor, Tensor] = {}

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which then notices if one has been edited."""
        if not all(x is None or isinstance(x, Tensor) for x in tensors):
            raise ArgumentError("save_for_backward takes tensors. Keep others as ctx.name = value.")
        self._saved = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        for x in self._saved:
            if (
                x is not None
                and self._saved_at
                and (site := engine.edited_after(x, self._saved_at))
            ):
                raise GradientError(
                    f"A tensor was edited in place at {locate(site)}, but a Function saved "
                    "it for backward, which needs its old value."
                )
        return tuple(x if x is None else self._with_history.get(x, x) for x in self._saved)

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """These outputs will not want a gradient."""
        self._constants = outputs

    def mark_dirty(self, *inputs: Tensor) -> None:
        raise ArgumentError("mark_dirty is not supported. Return a new tensor, without an edit.")

    def set_materialize_grads(self, value: bool) -> None:
        if not value:
            raise ArgumentError(
                "set_materialize_grads(False) is not supported: an unused output's gradient is 0."
            )


class Function:
    """Subclass this with a static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`.

    `backward` takes a gradient for each output, and returns one, or None, for each argument. With
    a static `setup_context(ctx, inputs, output)`, `forward` takes no ctx.
    """

    forward: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., Any]]
    setup_context: ClassVar[Callable[..., Any] | None] = None
    _op: ClassVar[Op]

    def __init_subclass__(cls) -> None:
        def kernel(xs: list[Array], /, call: Any, *, xs_lod: list[LoD]) -> Any:
            """The `forward` of an autograd.Function."""
            return call.value(xs, xs_lod)

        cls._op = Op(kernel, name=cls.__name__, infer=_spec, lod=lambda call: call.lod)
        cls._op.builtin, cls._op.notation = False, cls.__name__ + "({xs})"
        cls._op.gradient("xs")(_rule)

    def __call__(self, *args: Any) -> Any:
        raise ArgumentError(f"Call it as {type(self).__name__}.apply(...), with no instance.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run `forward`, and record it as one node."""
        xs = [x for x in args if isinstance(x, Tensor)]
        if any(x.is_symbolic for x in xs) or engine.is_tracing():
            raise NoValueError(
                f"{cls.__name__} is an autograd.Function, which only runs on real data. To trace "
                "or compile it, write it as an @md.op with a shape rule."
            )
        call = _Call(cls, args)
        started = perf_counter()
        ctx, result = call.run(xs)
        observers = tuple(_adding(perf_counter() - started, x) for x in state.observers)
        outputs = list(result) if isinstance(result, tuple) else [result]
        if call.note(ctx, outputs):
            with using(observers=observers):
                out = cls._op(xs, call=call)
            if out.requires_grad:  # backward frees `saved`, and so the context with it
                engine.replace_saved(out.node, [*[None] * len(xs), ctx])
            fresh = dict(zip(call.live, call.unpack(out), strict=True))
        else:
            fresh = {}
        outputs = [y.detach() if isinstance(y, Tensor) else y for y in outputs]
        outputs = [fresh.get(place, y) for place, y in enumerate(outputs)]
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _adding(seconds: float, observer: Callable[..., None]) -> Callable[..., None]:
    """`forward` has run before its op does, so a profile is told that time as well."""
    return lambda op, xs, attrs, out, own: observer(op, xs, attrs, out, own + seconds)


class _Call:
    """One use of a Function: all that it takes to run `forward` again, as a replay does.

    A node has one output, so several are packed end to end into one, and sliced apart again.
    """

    __hash__ = None  # type: ignore[assignment]  # so that no cache of plans keeps it alive

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self.function = function
        self.places = [i for i, x in enumerate(args) if isinstance(x, Tensor)]
        self.args = [None if isinstance(x, Tensor) else x for x in args]
        self.needs = tuple(isinstance(x, Tensor) and x.requires_grad for x in args)
        self.dtypes = [args[place].dtype for place in self.places]
        self.random_state = default_generator.get_state()

    def __repr__(self) -> str:
        return f"({', '.join('x' if x is None else f'{x!r:.20}' for x in self.args)})"

    def run(self, xs: list[Tensor]) -> tuple[FunctionCtx, Any]:
        args, ctx, function = list(self.args), FunctionCtx(self.needs), self.function
        for place, x in zip(self.places, xs, strict=True):
            args[place] = x
        started = engine.tick()
        with using(grad_enabled=False, tape=None, observers=(), recorder=None):
            if function.setup_context is None:
                result = function.forward(ctx, *args)
            else:
                result = function.forward(*args)
                function.setup_context(ctx, tuple(args), result)
        if any(x.requires_grad and engine.edited_after(x, started) for x in xs):
            raise GradientError(f"{function.__name__}.forward edits an input. Edit a .clone().")
        ctx._saved_at = engine.tick()
        return ctx, result

    def note(self, ctx: FunctionCtx, outputs: list[Any]) -> bool:
        """Learn from the first run what the outputs are like. Does any have a gradient?"""
        self.outputs = [
            (y.spec, engine.lod_of(y)) if isinstance(y, Tensor) else None for y in outputs
        ]
        self.live = {
            place: (y.spec, engine.lod_of(y))
            for place, y in enumerate(outputs)
            if isinstance(y, Tensor) and y.dtype in dt.INEXACT
            if not any(y is constant for constant in ctx._constants)
        }
        if self.live:
            self.ready: Array | None = self._pack(ctx, outputs)
            self.lod = next(iter(self.live.values()))[1] if len(self.live) == 1 else ()
            self.spec = Spec(self.ready.shape, self.ready.dtype, len(self.lod))
        return bool(self.live)

    def _pack(self, ctx: FunctionCtx, outputs: Sequence[Any]) -> Array:
        ys = [outputs[place] for place in self.live]
        arrays = [array_of(y) for y in ys]
        packed = arrays[0].copy() if len(ys) == 1 else np.concatenate(arrays, axis=None)
        # An output that is an input handed back keeps the history that it already has.
        ctx._outputs = [y if y in set(ctx._saved) and not y.requires_grad else None for y in ys]
        ctx._packed = packed.copy() if any(y is not None for y in ctx._outputs) else None
        return packed

    def unpack(self, packed: Tensor) -> list[Tensor]:
        if len(self.live) == 1:
            return [packed]
        pieces = []
        edges = pairwise(accumulate((spec.numel for spec, _ in self.live.values()), initial=0))
        for (spec, lod), (start, stop) in zip(self.live.values(), edges, strict=True):
            piece = as_tensor_of(packed[start:stop].reshape(spec.shape), spec.dtype)
            pieces.append(with_lod(piece, lod) if lod else piece)
        return pieces

    def again(self, xs: list[Tensor]) -> tuple[FunctionCtx, Array]:
        """Run `forward` once more, with the random numbers that it drew the first time."""
        current = default_generator.get_state()
        default_generator.set_state(self.random_state)
        try:
            ctx, result = self.run(xs)
        finally:
            default_generator.set_state(current)
        return ctx, self._pack(ctx, result if isinstance(result, tuple) else [result])

    def value(self, xs: list[Array], lods: list[LoD]) -> Array:
        packed, self.ready = self.ready, None
        if packed is None:
            tensors = [wrap(np.array(x), lod=lod) for x, lod in zip(xs, lods, strict=True)]
            packed = self.again(tensors)[1]
        return packed.astype(_spec(xs, self).dtype, copy=False)


def _spec(xs: Sequence[Any], call: _Call) -> Spec:
    if [x.dtype for x in xs] == call.dtypes:
        return call.spec
    return call.spec._replace(dtype=dt.promote(call.spec.dtype, dt.float64))  # a replay in float64


def _rule(grad: Tensor, xs: list[Tensor], call: _Call) -> list[Tensor | None]:
    """This is an autograd.Function, so its own `backward` says what each input gets."""
    node, name = state.differentiating, call.function.__name__
    assert node and node.saved
    if not hasattr(call.function, "backward"):
        raise GradientError(f"{name} has no backward(ctx, grad), so no gradient can pass it.")
    ctx = node.saved[-1] or call.again(xs)[0]  # a replayed node has kept its inputs instead

    if state.grad_enabled and ctx._packed is not None:  # saved outputs depend on the inputs too
        packed = engine.attach(wrap(ctx._packed, lod=call.lod), node)
        pairs = zip(ctx._outputs, call.unpack(packed), strict=True)
        ctx._with_history = {saved: y for saved, y in pairs if saved is not None}
    given = dict(zip(call.live, call.unpack(grad.clone()), strict=True))  # it may edit its copy
    for place, output in enumerate(call.outputs):
        if output and place not in given:
            given[place] = wrap(np.zeros(output[0].shape, output[0].dtype), lod=output[1])
    try:
        result = call.function.backward(ctx, *map(given.get, range(len(call.outputs))))
    finally:
        ctx._with_history = {}  # it points back at the node, which holds the context

    pieces = list(result) if isinstance(result, tuple | list) else [result]
    misplaced = (piece is not None and i not in call.places for i, piece in enumerate(pieces))
    if len(pieces) < len(call.args) or any(misplaced):
        raise GradientError(
            f"{name}.backward must return one gradient for each of the {len(call.args)} "
            "arguments of forward, with None for those that are not tensors."
        )
    return [_guarded(pieces[place], grad, name) for place in call.places]


def _guarded(piece: Any, grad: Tensor, name: str) -> Any:
    """A gradient computed in NumPy has no history, and its own gradient would silently be 0."""

    def in_numpy(incoming: Array, /) -> Array:
        return np.array(array_of(piece))

    def refuse() -> None:
        raise GradientError(
            f"{name}.backward leaves minidl's ops, so it cannot be differentiated. Write it "
            "without NumPy, .data or .detach() to use it for second derivatives or jvp."
        )

    needs_history = state.grad_enabled and grad.requires_grad and isinstance(piece, Tensor)
    if needs_history and not piece.requires_grad and piece.numpy().any():
        stand_in = Op(in_numpy)  # it has the piece's value, and a gradient rule that raises
        stand_in.gradient("incoming")(refuse)
        return stand_in(grad)
    return piece
