"""Listening to PyTorch: a TorchFunctionMode hears each call, and global hooks each layer and step.

PyTorch always goes first, and the learner gets its result whatever happens here. A fault of ours
becomes a note on the Run.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.modules._functions import BackwardHookFunction
from torch.utils.checkpoint import CheckpointFunction

from minidl import engine
from minidl.core.errors import MistakeWarning
from minidl.core.features import source
from minidl.core.features.gradient_cuts import note_cut
from minidl.engine import Scope, Tensor, state, using, wrap
from minidl.graph.identity import same_numbers
from minidl.graph.recording.guests import Guest
from minidl.graph.recording.recorder import Recorder
from minidl.nn.module import Module
from minidl.ops.inplace import overwrite
from minidl.ops.labelling import labelling_of, remember
from minidl.pytorch import calls, hooks
from minidl.pytorch.counterparts import name_of
from minidl.pytorch.fused import may_be_fused, unwatched
from minidl.pytorch.numbers import RandomState, numbers_of, tensors_in
from minidl.pytorch.passes import Asked, Passes, graph_below
from minidl.pytorch.progress import Progress
from minidl.pytorch.repeating import Call, Repeater
from minidl.pytorch.stand_ins import StandIns, has_counterpart, size_of
from minidl.pytorch.twins import Stopped, Twins
from minidl.pytorch.undoing import Undoing

Function = Callable[..., Any]


class Watcher(Guest, torch.overrides.TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        torch.overrides.TorchFunctionMode.__init__(self)
        self._recorder, self._process = recorder, os.getpid()
        self._twins = Twins(recorder)
        self._stand_ins = StandIns(self._twins)
        self._repeater = Repeater(recorder, self._twins)
        self._passes = Passes(recorder, self._twins)
        self._undoing: Undoing | None = None
        self._listeners, self._progress = ExitStack(), Progress()
        self._layers: list[tuple[torch.nn.Module, Scope | None]] = []  # with the call around each
        self._steps: list[tuple[torch.optim.Optimizer, ExitStack]] = []
        self._is_checkpointing = False

    # What md.record asks for.

    def start(self, changes_nothing: bool) -> None:
        listen = self._listeners.enter_context
        if changes_nothing and state.undo is not None:
            self._undoing = Undoing(state.undo)
            listen(torch.enable_grad())
        listen(hooks.around_layers(self._layer_begins, self._layer_ends))
        listen(hooks.around_steps(self._step_begins, self._step_ends))
        listen(hooks.around_functions(self._function))
        if "torch._dynamo" in sys.modules:
            listen(hooks.uncompiled())
        listen(self)

    def stop(self) -> None:
        self._listeners.close()
        while self._steps:  # it raised
            with self._following():
                self._steps.pop()[1].close()
        with self._following():
            for weight in self._passes.weights():
                self._twins.read_grad(weight)
            self._recorder.settle()
            for real, _ in self._stand_ins.table.items():
                if isinstance(real, torch.nn.Module):  # a lazy layer has its weights by now
                    self._stand_ins.fill(real)
        self._progress.close()
        run = self._recorder.run
        for real, ours in (*self._twins.items(), *self._stand_ins.table.items()):
            run.stand_ins[real] = ours
            if isinstance(ours, Tensor) and (labelling := labelling_of(real)):
                remember(ours, labelling)
        if run.opaque:
            self._recorder.note(
                f"minidl has no op for {', '.join(run.opaque)} as called here. Each call is one "
                "box, whose value and gradient are computed by PyTorch."
            )

    def argument(self, x: Any, fn: Any) -> Any:
        if isinstance(fn, torch.nn.Module) and isinstance(x, np.ndarray):
            return torch.tensor(x, dtype=torch.float32 if x.dtype.kind == "f" else None)
        if isinstance(fn, torch.nn.Module) and isinstance(x, Tensor):
            return torch.tensor(x.numpy(), requires_grad=x.requires_grad)
        if isinstance(fn, Module) and isinstance(x, torch.Tensor):
            return wrap(numbers_of(x)).requires_grad_(x.requires_grad)
        return x

    def own(self, x: Any) -> Any:
        if isinstance(x, torch.Tensor) and not self._recorder.stopped:
            with self._following():
                return self._twins.read(x)
        return x

    def add_backward(self, loss: Any) -> bool:
        if not isinstance(loss, torch.Tensor):
            return False
        results: Sequence[torch.Tensor | None] = ()
        with ExitStack() as undo, self._following(), using(recorder=None):
            # It ends at what was there before, which has a twin but no history here.
            ends = [x for x, twin in self._twins.items() if twin.requires_grad and twin.is_leaf]
            asked = Asked([loss], [None], ends, False)
            self._passes.listen(asked, undo)
            with suppress(RuntimeError):  # as for a checkpoint. The pass then goes unchecked.
                results = torch.autograd.grad(loss, ends, retain_graph=True, allow_unused=True)
            with using(recorder=self._recorder):
                self._passes.walk(asked, results)
        return True

    # When to listen, and how.

    def _is_listening(self) -> bool:
        """Not in another thread or process, inside our own work, or under vmap."""
        return (
            state.recorder is self._recorder
            and os.getpid() == self._process
            and not torch._C._are_functorch_transforms_active()
        )

    @contextmanager
    def _following(self) -> Iterator[None]:
        """Around all work on the twins."""
        wants_grad = torch.is_grad_enabled() or self._is_checkpointing
        switches = using(
            recorder=self._recorder, grad_enabled=wants_grad, undo=None, tape=None,
            observers=(self._progress.tick,),
        )  # fmt: skip
        self._progress.resume()
        token = source.stand_in.set(self._known)
        try:
            with torch._C.DisableTorchFunction(), switches:
                yield
        except Stopped:
            pass
        except MistakeWarning:  # the learner has asked for warnings to be errors
            raise
        except Exception as error:
            self._recorder.note(
                f"minidl could not follow {source.locate(source.here())}\n"
                f"({type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}) "
                "What it computed is taken as given."
            )
        finally:
            source.stand_in.reset(token)

    def _known(self, x: Any) -> Any:
        twin = self._twins.known(x)
        ours = self._stand_ins.table.get(x) if twin is None else twin
        return x if ours is None else ours

    # Calls.

    def __torch_function__(
        self, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        keywords = kwargs or {}
        real = partial(func, *args, **keywords)
        if not self._is_listening() or (args and torch.nn.parameter.is_lazy(args[0])):
            return real()
        name = name_of(func)
        edited = calls.edited_by(name, args, keywords)
        if self._undoing:
            self._save(self._undoing, name, args, edited)
        if self._recorder.stopped or name in calls.NOT_ARITHMETIC:
            return real()
        if func in (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad):
            return self._backward(func, args, keywords)
        caller = calls.caller_of(sys._getframe())
        is_in_step = self._steps and has_counterpart(self._steps[-1][0])
        if is_in_step and not torch.is_grad_enabled():  # _step_ends reads what it comes to
            return real()
        is_housekeeping = caller.co_filename in calls.HOUSEKEEPING
        if is_housekeeping and (edited or calls.is_attribute(name)):
            self._twins.distrust(edited)
            return real()
        if calls.is_attribute(name):
            if name == "data=":  # afterwards, the old values are gone
                self.own(args[0])
            result = real()
            is_zero_grad = caller.co_name == "zero_grad" and source.is_ours(caller)
            with self._following():
                self._attribute(name, args, is_zero_grad)
            return result
        plain = {key: x for key, x in keywords.items() if key not in ("inplace", "out")}
        is_edit = bool(edited) and name.rstrip("_") != name and keywords.get("out") is None
        call = Call(func, args, plain, RandomState(tensors_in(args[:1])), is_edit)
        return self._arithmetic(real, call, edited, is_housekeeping)

    def _arithmetic(
        self, real: Function, call: Call, edited: list[torch.Tensor], is_housekeeping: bool
    ) -> Any:
        inputs: list[Tensor] | None = None
        if edited:  # afterwards, the old values are gone
            with self._following():
                inputs = list(map(self._twins.read, call.inputs))
        result = real()
        results = edited or calls.results_in(result)
        if is_housekeeping and not any(x.grad_fn for x in results):
            return result
        if results and (inputs is not None or not edited):
            with self._following():
                self._repeat(call, inputs, results)
        return result

    def _repeat(self, call: Call, before: list[Tensor] | None, results: list[torch.Tensor]) -> None:
        """Give the results their twins. For an edit, `before` has those of the old inputs."""
        name = name_of(call.func)
        given_back = set(map(id, call.inputs)) if before is None else set()  # as by `contiguous`
        is_leaf = not call.inputs and (results[0].requires_grad or name in ("tensor", "as_tensor"))
        if is_leaf or given_back.issuperset(map(id, results)):
            return
        inputs = list(map(self._twins.read, call.inputs)) if before is None else before
        twins = self._repeater.in_minidl(call, inputs, results)
        if twins is None:
            is_new = not inputs or name.endswith("_like") or name.startswith("new")
            if not any(x.grad_fn for x in results) and (is_new or call.random.has_moved()):
                return  # it is data, and gets its twin when it is read
            twins = [twin for twin, _ in self._repeater.in_boxes(call, inputs, results)]
        for real, twin in zip(results, twins, strict=True):
            if id(real) in given_back:
                continue
            if before is None or name in calls.RESHAPES_IN_PLACE or self._twins.known(real) is None:
                self._twins.bind(real, twin, call.inputs if before is None else ())
            else:
                self._twins.store(real, twin)
            if before is None or real._base is None:  # an edited view's gradient is its base's
                self._passes.note_result(real, twin)

    def _attribute(self, name: str, args: Sequence[Any], is_zero_grad: bool) -> None:
        x = args[0]
        if name in calls.TO_PLAIN_NUMBERS:
            note_cut("a conversion to plain numbers", [self._twins.known(x)])
        elif name == "register_hook":
            self._passes.note_hook(x)
        elif name == "data=":
            new = self._twins.read(args[1])
            old = self._twins.known(x)
            if old is not None and not same_numbers(old, new):  # else it ends `x.data -= step`
                with using(grad_enabled=False):
                    self._twins.store(x, engine.alias(new))
        elif x.is_leaf and x.requires_grad:
            twin = self._twins.read(x)
            if name == "grad=" or is_zero_grad:  # which looks first, and skips what has none
                twin.grad = None if is_zero_grad or args[1] is None else self._twins.read(args[1])
            elif self._twins.read_grad(x) is not None:
                twin.grad  # noqa: B018  (an update that has not looked at it is no update)

    def _save(
        self, undoing: Undoing, name: str, args: Sequence[Any], edited: list[torch.Tensor]
    ) -> None:
        with torch._C.DisableTorchFunction():
            undoing.before_edit(tensors_in(args[1:3]) if name in calls.WITH_STATISTICS else edited)
            if name in ("grad=", "data="):
                (undoing.before_edit if name == "data=" else undoing.before_grads_change)(args[:1])
            elif name == "backward":
                below = (getattr(n, "variable", None) for n in graph_below(tensors_in(args[:1])))
                reached = [x for x in below if x is not None]
                undoing.before_grads_change([*reached, *self._passes.weights()])

    def _backward(self, func: Function, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        outputs = tensors_in(args[0])
        given = keywords.get("gradient", keywords.get("grad_tensors", keywords.get("grad_outputs")))
        gradients = list(given) if isinstance(given, list | tuple) else [given] * len(outputs)
        inputs = args[1] if func is torch.autograd.grad else keywords.get("inputs")
        inputs = tensors_in(inputs) or None
        asked = Asked(outputs, gradients, inputs, bool(keywords.get("create_graph")))
        with ExitStack() as undo:
            with self._following():
                self._passes.listen(asked, undo)
            with using(recorder=None):
                result = func(*args, **keywords)
            with self._following():
                if func is torch.autograd.grad:
                    self._passes.grad(asked, result)
                else:
                    self._passes.backward(asked)
        return result

    def _function(self, kind: type, apply: Function, *args: Any, **keywords: Any) -> Any:
        """An autograd.Function has a gradient of its own, so what it does inside is not shown."""
        if not self._is_listening() or self._recorder.stopped:
            return apply(*args, **keywords)
        if kind is CheckpointFunction:  # only a way to save memory, so its ops are the model's
            was, self._is_checkpointing = self._is_checkpointing, torch.is_grad_enabled()
            try:
                return apply(*args, **keywords)
            finally:
                self._is_checkpointing = was
        call, inputs = None, []
        with self._following():
            call = Call(apply, args, keywords, RandomState(tensors_in(args)))
            inputs = list(map(self._twins.read, call.inputs))
        with using(recorder=None):
            result = apply(*args, **keywords)
        with self._following():
            results = tensors_in(result)
            nodes = [x.grad_fn for x in results if x.grad_fn is not None]
            if kind is BackwardHookFunction:
                twins = [x.clone() for x in inputs]
                self._passes.layer_hooks.update(nodes)
            elif call and len(inputs) == len(call.inputs):
                boxed = self._repeater.in_boxes(call, inputs, results, kind.__name__)
                twins = [twin for twin, _ in boxed]
                is_flat = len(inputs) == sum(isinstance(x, torch.Tensor) for x in args)
                if len(nodes) == 1 and is_flat:
                    self._passes.boxes[nodes[0]] = next(b for x, b in boxed if x.requires_grad)
            else:
                return result
            for real, twin in zip(results, twins, strict=True):
                self._twins.bind(real, twin)
                self._passes.note_result(real, twin)
        return result

    # Layers and optimizers.

    def _layer_begins(self, layer: torch.nn.Module, args: Any) -> None:
        if self._is_listening() and not self._recorder.stopped:
            outer = state.layer
            with self._following():
                is_new = self._stand_ins.table.get(layer) is None
                if not (is_new and self._recorder.is_full(size_of(layer), layer)):
                    state.layer = Scope(self._stand_ins.layer(layer), outer)
                    self._layers.append((layer, outer))

    def _layer_ends(self, layer: torch.nn.Module, args: Any, *rest: Any) -> None:
        """`rest` is the keywords and the result, or only the result if the layer has raised."""
        if self._is_listening() and self._layers and self._layers[-1][0] is layer:
            outer = self._layers.pop()[1]
            if may_be_fused(layer) and not any(may_be_fused(x) for x, _ in self._layers):
                with self._following():
                    self._as_fused(layer, args, rest[0], tensors_in(rest[1:]))
            state.layer = outer

    def _as_fused(
        self, layer: torch.nn.Module, args: Any, keywords: Any, results: list[torch.Tensor]
    ) -> None:
        if results and not any(x.requires_grad for x in results):
            for x, fused in zip(results, unwatched(layer, args, keywords), strict=True):
                if x.shape == fused.shape and not torch.equal(x, fused):
                    old = self._twins.read(x)
                    x.data = fused
                    self._twins.bind(x, overwrite(old, wrap(self._twins.copy(x))))

    def _step_begins(self, optimizer: torch.optim.Optimizer, *given: Any) -> None:
        if not self._is_listening() or self._recorder.stopped:
            return
        self._steps.append((optimizer, step := ExitStack()))
        with self._following():
            for weight in _weights_of(optimizer):
                self._twins.read_grad(weight)
            step.enter_context(self._recorder.stepping(self._stand_ins.optimizer(optimizer)))

    def _step_ends(self, optimizer: torch.optim.Optimizer, *given: Any) -> None:
        if self._is_listening() and self._steps:
            with self._following(), self._steps.pop()[1]:
                for weight in _weights_of(optimizer) if has_counterpart(optimizer) else ():
                    self._twins.update(weight)
                self._twins.distrust(tensors_in(list(optimizer.state.values())))
                self._stand_ins.optimizer(optimizer)


def _weights_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [x for group in optimizer.param_groups for x in group["params"] if x.requires_grad]
