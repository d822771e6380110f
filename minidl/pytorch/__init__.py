"""Watching real PyTorch code, so that `md.record` can make a Run of it.

PyTorch runs the code, just as it would alone. Each call is then repeated in minidl, on *twins* of
its tensors, and the recorder sees only that. So no op and no view knows anything of PyTorch.

hooks         the ways in which PyTorch can be asked to tell what it does
watcher       is told of each call, layer, backward pass and optimizer step
calls         sorts calls into arithmetic, edits and housekeeping
numbers       copies PyTorch's numbers, and rewinds its random stream
twins         which minidl tensor stands for each of PyTorch's, through edits and views
stand_ins     the same for layers and optimizers
repeating     repeats one call, and keeps it only if it agrees with PyTorch
counterparts  which of minidl's functions does the same as one of PyTorch's
opaque        one box for a function that has no counterpart
passes        repeats a backward pass, and checks its gradients
fused         keeps the results of the layers that run differently while watched
progress      a counter, for a recording that takes long
undoing       puts back what `md.record(fn, x)` changed

This package is imported only if torch already is. See graph/recording/guests.py.
"""

from minidl.pytorch.watcher import Watcher

__all__ = ["Watcher"]
