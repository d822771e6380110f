"""Normalisation: shift and scale values to mean 0 and variance 1."""

import numpy as np

from minidl.core import dtypes as dt
from minidl.core.dtypes import Array
from minidl.core.late import Mode
from minidl.core.op import op
from minidl.core.spec import Spec
from minidl.core.tensor import Tensor
from minidl.ops.compare import where
from minidl.ops.inplace import update_state

__all__: list[str] = []


@op(infer=lambda training: Spec((), dt.bool_))
def is_training(*, training: bool) -> Array:
    """The train-or-eval switch as a tensor, so that one graph can hold both branches."""
    return np.array(training)


def batch_norm(x: Tensor, mean: Tensor, var: Tensor, training: bool | Mode) -> Tensor:
    """Normalise each column: by the batch's statistics in training, and else by the stored ones."""
    in_training, count = is_training(training=training), x.shape[0]
    batch_mean = x.mean(0)
    batch_var = ((x - batch_mean) * (x - batch_mean)).mean(0)
    out = (x - where(in_training, batch_mean, mean)) / (
        where(in_training, batch_var, var) + 1e-5
    ).sqrt()
    for buffer, new in ((mean, batch_mean), (var, batch_var * count / (count - 1))):
        update_state(buffer, where(in_training, 0.9 * buffer + 0.1 * new.detach(), buffer), out)
    return out
