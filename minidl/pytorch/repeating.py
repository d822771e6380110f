"""Repeating one of PyTorch's calls in minidl, and keeping it only if the results agree.

The recorder must not see an attempt that fails. So the ops are held back, and are handed on only
once their results have been checked and given PyTorch's own numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from minidl import engine
from minidl.core.errors import MistakeWarning
from minidl.core.features.nested import leaves_of, map_leaves
from minidl.core.features.random import default_generator
from minidl.engine import Array, Op, Tensor, array_of, using, wrap
from minidl.graph.identity import agree, largest
from minidl.graph.recording.recorder import Recorder
from minidl.ops.random import dropout_mask
from minidl.pytorch import numbers
from minidl.pytorch.counterparts import counterpart, name_of, our_arguments, without_edit
from minidl.pytorch.numbers import RandomState, numbers_of, tensors_in
from minidl.pytorch.opaque import Box, again
from minidl.pytorch.twins import Twins, share_memory

_CASTS = frozenset(
    ("to", "type", "type_as", "half", "bfloat16", "char", "short", "cpu", "cuda", "pin_memory")
)


@dataclass
class Call:
    """One call that PyTorch has made, or is about to."""

    func: Callable[..., Any]
    args: Sequence[Any]
    keywords: dict[str, Any]  # less `inplace` and `out`
    random: RandomState  # as it was before the call
    is_edit: bool = False  # its results are stored in its first argument

    @cached_property
    def inputs(self) -> list[torch.Tensor]:
        return tensors_in([self.args, self.keywords])


class _Attempt:
    """Takes the recorder's place while a call is repeated."""

    def __init__(self, call: Call) -> None:
        self._call, self._started = call, engine.tick()
        self._ops: list[tuple[Op, Sequence[int], Sequence[Any], Any, Tensor]] = []
        self._warnings: list[str] = []

    def op_ran(
        self, op: Op, saves: Sequence[int], inputs: Sequence[Any], attrs: Any, out: Tensor
    ) -> None:
        if op is dropout_mask:  # PyTorch's dropout of ones, from the same stream, is its mask
            x = self._call.inputs[0]
            is_like_x = x.shape == out.shape and name_of(self._call.func).startswith("dropout")
            ones = torch.ones_like(x) if is_like_x else x.new_ones(out.shape)
            mask = torch.dropout(ones, attrs["p"], attrs["training"])
            np.copyto(array_of(out), numbers_of(mask))
        self._ops.append((op, saves, inputs, attrs, out))

    def warned(self, message: str) -> None:
        self._warnings.append(message)

    def will_edit(self, x: Tensor) -> None:
        if engine.made_at(engine.views_up_from(x)[-1]) < self._started:
            raise ValueError("A twin must not be edited.")

    def matches(self, ours: Tensor, theirs: Array, rounding: float, first: Tensor | None) -> bool:
        if drawn := [op for op, *_ in self._ops if op.random and op is not dropout_mask]:
            # Without inputs, a node is its own value. Any other would be drawn again by a replay.
            return len(self._ops) == 1 and not drawn[0].inputs and ours.spec == wrap(theirs).spec
        if agree(array_of(ours), theirs, rounding):
            return True
        # A sum that comes to nearly 0 is only as exact as its terms.
        floor = 0 if first is None else rounding * largest(array_of(first)) / 10
        return agree(array_of(ours), theirs, rounding, floor)

    def with_numbers(self, ours: Tensor, theirs: Array) -> Tensor:
        """No later op may start from numbers that differ from PyTorch's, even by rounding."""
        array = array_of(ours)
        if np.array_equal(array, theirs) or np.array_equal(array, theirs, equal_nan=True):
            return ours
        is_new = engine.made_at(engine.views_up_from(ours)[-1]) > self._started
        if not is_new or (0 in array.strides and not array.flags.writeable):
            ours = ours.clone()
            array = array_of(ours)
        array.flags.writeable = True
        np.copyto(array, theirs)
        return ours

    def hand_to(self, recorder: Recorder) -> None:
        for message in self._warnings:
            recorder.warned(message)
        for op, saves, inputs, attrs, out in self._ops:
            recorder.mirror.share(array_of(out), is_view=op.view)
            recorder.op_ran(op, saves, inputs, attrs, out)


class Repeater:
    def __init__(self, recorder: Recorder, twins: Twins) -> None:
        self._recorder, self._twins = recorder, twins

    def in_minidl(
        self, call: Call, inputs: list[Tensor], results: list[torch.Tensor]
    ) -> list[Tensor] | None:
        """The twins of the results, or None if minidl cannot compute the same."""
        ours = counterpart(call.func)
        if name_of(call.func) in _CASTS:
            ours = partial(_cast, numbers.dtype_for(results[0].dtype))
        if ours is None:
            return None
        attempt, stream = _Attempt(call), default_generator.get_state()
        try:
            with using(recorder=attempt), call.random.rewound():
                twins = self._checked(attempt, ours, call, inputs, results)
        except MistakeWarning:  # the learner has asked for warnings to be errors
            raise
        except Exception:  # it takes other arguments, or other dtypes
            return None
        finally:
            default_generator.set_state(stream)
        if twins is not None:
            attempt.hand_to(self._recorder)
        return twins

    def _checked(
        self,
        attempt: _Attempt,
        function: Callable[..., Any],
        call: Call,
        inputs: list[Tensor],
        results: list[torch.Tensor],
    ) -> list[Tensor] | None:
        left = iter(inputs)
        args, keywords = map_leaves(
            lambda x: next(left) if isinstance(x, torch.Tensor) else x,
            list(our_arguments(call.func, call.args, call.keywords)),
        )
        made = [x for x in leaves_of(function(*args, **keywords)) if isinstance(x, Tensor)]
        is_rough = any(map(numbers.is_half, [*call.inputs, *results]))
        rounding = numbers.ROUNDING_OF_HALVES if is_rough else numbers.ROUNDING
        twins = []
        for ours, real in zip(made, results, strict=True):
            if ours.dtype != (dtype := numbers.dtype_for(real.dtype)):
                ours = ours.to(dtype)
            if engine.state.grad_enabled and real.grad_fn and not ours.requires_grad:
                if any(x.requires_grad for x in inputs):
                    return None
            elif torch.is_grad_enabled() and ours.requires_grad and not real.requires_grad:
                ours = ours.detach()
            is_view = not call.is_edit and any(share_memory(real, x) for x in call.inputs)
            if any(ours is x for x in inputs) and not (is_view or call.is_edit):
                ours = ours.clone()
            theirs = numbers_of(real)
            if not attempt.matches(ours, theirs, rounding, next(iter(inputs), None)):
                return None
            twins.append(ours if is_view else attempt.with_numbers(ours, theirs))
        return twins

    def in_boxes(
        self, call: Call, inputs: list[Tensor], results: list[torch.Tensor], shown: str = ""
    ) -> list[tuple[Tensor, Box]]:
        """One box for each result. `shown` is the name of an autograd.Function."""
        name = shown or without_edit(name_of(call.func))
        self._recorder.run.opaque += [] if name in self._recorder.run.opaque else [name]
        title, dtypes = f"{name}.apply" if shown else f"torch.{name}", [x.dtype for x in inputs]
        attempt, made = _Attempt(call), []
        for place, real in enumerate(results):
            compute = again(call.func, [call.args, call.keywords], call.random, place, call.is_edit)
            array = numbers_of(real)
            box = Box(title, compute, wrap(array).spec, dtypes, ready=array)
            is_constant = torch.is_grad_enabled() and not real.requires_grad
            with using(
                recorder=attempt, grad_enabled=engine.state.grad_enabled and not is_constant
            ):
                made.append((box.apply(inputs), box))
        attempt.hand_to(self._recorder)
        return made


def _cast(dtype: engine.DType, x: Tensor, /, *ignored: Any, **also_ignored: Any) -> Tensor:
    return x.to(dtype)
