"""The one door to pytorch/: while md.record is open, another framework's code can be watched too.

It opens only if the learner has imported torch, so minidl never loads PyTorch itself.
"""

import importlib
import sys
from typing import Any

from minidl.core.errors import ArgumentError
from minidl.graph.recording.recorder import Recorder


class Guest:
    """What md.record asks of whoever watches the other framework. This one watches nothing."""

    def start(self, changes_nothing: bool) -> None:
        """`changes_nothing` asks for all that the code does to be logged in `state.undo`."""

    def stop(self) -> None:
        """Stop watching, and fill in the Run's `stand_ins`."""

    def argument(self, x: Any, fn: Any) -> Any:
        """An argument for `fn`. A layer gets its own framework's kind of tensor."""
        return x

    def own(self, x: Any) -> Any:
        """The minidl tensor that stands for one of the guest's, and anything else as it is."""
        return x

    def add_backward(self, loss: Any) -> bool:
        """Add a backward pass that fills no `.grad`, if this loss is the guest's. Says whether."""
        return False


def guest_for(recorder: Recorder) -> Guest:
    if not hasattr(sys.modules.get("torch"), "_C"):  # `torch` may be another name for minidl
        return Guest()
    watcher: Guest = importlib.import_module("minidl.pytorch").Watcher(recorder)
    return watcher


def refuse_unrecorded(target: Any) -> None:
    if any(kind.__module__ == "torch" and kind.__name__ == "Tensor" for kind in type(target).mro()):
        raise ArgumentError(
            "This tensor is PyTorch's, which keeps too little of its history to show. Record the "
            "code as it runs, and look at the Run:\n\n"
            "    with md.record() as run:\n"
            "        loss = loss_function(model(x), y)\n"
            "        loss.backward()\n"
            "    md.step(run)"
        )
