"""For each of PyTorch's tensors, the minidl tensor that has its numbers and its history.

A twin's array is never written to, so the Run shares it and minidl's gradient rules can always
read it. An edit in place gives the tensor a new twin. An edit of a view is written back into its
base, as a new twin too, from which the other views are made again when they are next read.

Only a weight, a gradient, a buffer or an optimizer's state is *kept*: it stays the same tensor and
swaps its array, since that is how the recorder knows an update.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from minidl import engine
from minidl.core.features.recorder import swap_array
from minidl.engine import Array, Origin, Tensor, array_of, state, using, wrap
from minidl.graph.identity import ByIdentity, same_numbers
from minidl.graph.recording.recorder import Recorder
from minidl.nn.parameter import Parameter
from minidl.ops.casts import detach_op
from minidl.ops.inplace import overwrite
from minidl.ops.labelling import labelling_of, remember
from minidl.pytorch.numbers import bytes_for, is_half, numbers_of

_ALWAYS_READ = 1 << 14  # elements. Edits through NumPy, and batch norm's own, leave no other trace.


class Stopped(Exception):
    """The recording has reached its limit."""


@dataclass(eq=False)
class _Entry:
    twin: Tensor
    mark: tuple[Any, ...]  # what the real tensor was like when the two were last the same
    is_kept: bool = False
    changes: int = 0
    # For a view: its base, the base's `changes` when it was made, and the way up to there.
    base: _Entry | None = None
    base_changes: int = 0
    path: Sequence[Origin] = ()


class Twins:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._entries = ByIdentity[_Entry]()

    def known(self, x: Any) -> Tensor | None:
        entry = self._entries.get(x)
        return entry.twin if entry else None

    def items(self) -> Iterator[tuple[torch.Tensor, Tensor]]:
        return ((x, entry.twin) for x, entry in self._entries.items())

    def read(self, x: torch.Tensor, keep: bool = False) -> Tensor:
        """The twin that has the numbers which x has now."""
        entry = self._entries.get(x)
        if entry is None:
            return self._meet(x, self.copy(x), keep)
        if _catch_up(entry) or entry.mark != _mark_of(x):
            self._reconcile(x, entry)
        return self._entries[x].twin

    def distrust(self, tensors: Sequence[torch.Tensor]) -> None:
        """Have these compared when they are next read. PyTorch's fused kernels count no edit."""
        for entry in filter(None, map(self._entries.get, tensors)):
            entry.mark = ()

    def copy(self, x: torch.Tensor) -> Array:
        if self._recorder.is_full(bytes_for(x)):
            raise Stopped
        return self._recorder.mirror.share(numbers_of(x))

    def bind(
        self, x: torch.Tensor, twin: Tensor, inputs: Sequence[torch.Tensor] = (), keep: bool = False
    ) -> None:
        """`twin` stands for x, which a call has made from these inputs."""
        self._note_kind(x)
        entry = _Entry(twin, _mark_of(x), keep)
        for base in (self._entries.get(y) for y in inputs if share_memory(x, y)):
            if base and (path := _path_up(twin, base.twin)) is not None:
                entry.base, entry.base_changes, entry.path = base, base.changes, path
        self._entries[x] = entry
        if labelling := labelling_of(x):
            remember(twin, labelling)

    def store(self, x: torch.Tensor, new: Tensor) -> None:
        """x has been edited in place, and `new` is what it has become."""
        entry, is_hidden = self._entries[x], not state.grad_enabled  # from autodiff
        entry.mark = _mark_of(x)
        while True:
            _take(entry, new, is_hidden)
            base, path = entry.base, entry.path
            if base is None or not all(origin.op.write_back for origin in path):
                return
            for origin in path:
                if origin.op is detach_op:
                    entry.base = None if new.requires_grad else base  # it has a history of its own
                    is_hidden = True
                with using(grad_enabled=not is_hidden):
                    written = origin.op.write_back(origin.base, new, **origin.attrs)  # type: ignore[misc]
                if written is None:
                    return
                new = written
            entry = base

    def update(self, weight: torch.Tensor) -> None:
        """An optimizer has moved this weight if it has a gradient, if only by 0."""
        entry = self._entries[weight]
        if entry.twin.grad is not None:
            entry.mark = _mark_of(weight)
            _take(entry, wrap(self.copy(weight)), is_hidden=True)

    def read_grad(self, weight: torch.Tensor) -> Tensor | None:
        """Bring the twin's `.grad` up to date. That is no event of the learner's."""
        twin = self.read(weight)
        with using(recorder=None):
            twin.grad = None if weight.grad is None else self.read(weight.grad, keep=True)
        self._recorder.notice(twin)
        return engine.grad_of(twin)

    def _meet(self, x: torch.Tensor, array: Array, keep: bool) -> Tensor:
        is_parameter = isinstance(x, torch.nn.Parameter)
        twin = wrap(array, kind=Parameter if is_parameter else Tensor)
        twin.requires_grad = x.requires_grad
        self.bind(x, twin, keep=keep or is_parameter or (x.requires_grad and x.is_leaf))
        return twin

    def _reconcile(self, x: torch.Tensor, entry: _Entry) -> None:
        """Something that was not repeated may have changed x. PyTorch's tensor is the truth."""
        twin, now = entry.twin, wrap(numbers_of(x))
        entry.mark, is_same = _mark_of(x), same_numbers(twin, now)
        if is_same and twin.requires_grad == x.requires_grad:
            return
        array = array_of(twin) if is_same else self._recorder.mirror.share(array_of(now))
        if entry.is_kept and twin.spec == now.spec:
            if not is_same:
                _take(entry, now, is_hidden=True)
            twin.requires_grad = x.requires_grad
        elif twin.requires_grad and not x.is_leaf and twin.spec == now.spec:
            _take(entry, now, is_hidden=True)
        elif is_same and not x.requires_grad:
            entry.twin = twin.detach()
        else:
            self._meet(x, array, entry.is_kept)

    def _note_kind(self, x: torch.Tensor) -> None:
        self._recorder.run.has_halves |= is_half(x)
        odd = [str(x.dtype).removeprefix("torch.")] if is_half(x) else []
        odd += [] if x.is_cpu else [f"on {x.device.type}"]
        if odd:
            self._recorder.note(
                f"Some of PyTorch's tensors are {' '.join(odd)}. They were copied to "
                f"{'float32 on ' if is_half(x) else ''}the CPU, where the gradients and the "
                "loss after an update are computed."
            )


def share_memory(x: torch.Tensor, y: torch.Tensor) -> bool:
    return x.layout == y.layout == torch.strided and x.untyped_storage() is y.untyped_storage()


def _mark_of(x: torch.Tensor) -> tuple[Any, ...]:
    """Cheap to take, and different after nearly any change of x."""
    edits = 0 if x.is_inference() else getattr(x, "_version")  # noqa: B009  (PyTorch's own)
    place = x.data_ptr() if x.layout == torch.strided else 0
    content = hash(numbers_of(x).tobytes()) if x.numel() <= _ALWAYS_READ else 0
    return edits, place, content, x.shape, x.requires_grad


def _path_up(view: Tensor, base: Tensor) -> list[Origin] | None:
    """The view ops that made `view` of `base`, the last first. None if it is no view of it."""
    path = []
    while view is not base:
        origin = engine.origin_of(view)
        if origin is None and array_of(view) is array_of(base):  # `detach` keeps no way back
            origin = Origin(base, detach_op, {}, grad_enabled=False, copied=False)
        if origin is None:
            return None
        path.append(origin)
        view = origin.base
    return path


def _catch_up(entry: _Entry) -> bool:
    """Make a view again, if its base has changed. Says whether it had."""
    chain = []
    while entry.base:
        chain.append((entry, entry.base))
        entry = entry.base
    has_changed = False
    for view, base in reversed(chain):
        if has_changed := view.base_changes != base.changes:
            twin = base.twin
            for origin in reversed(view.path):
                with using(grad_enabled=origin.grad_enabled):
                    is_detached = origin.op is detach_op
                    twin = engine.alias(twin) if is_detached else origin.op(twin, **origin.attrs)
            view.twin, view.path = twin, _path_up(twin, base.twin) or ()
            view.changes, view.base_changes = view.changes + 1, base.changes
    return has_changed


def _take(entry: _Entry, new: Tensor, is_hidden: bool) -> None:
    """Give the entry new numbers. If autodiff did not see the edit, the old history stays."""
    old = entry.twin
    entry.changes += 1
    if entry.is_kept and not new.requires_grad and old.spec == new.spec:
        swap_array(old, array_of(new))
    elif is_hidden and old.requires_grad and old.spec == new.spec:
        with using(grad_enabled=True):
            entry.twin = overwrite(old, new)
    else:
        entry.twin, entry.is_kept = new, False
