"""Optimizers: rules for moving parameters against their gradients."""

from minidl.optim import lr_scheduler
from minidl.optim.adaptive import Adadelta, Adagrad, Adam, AdamW, RMSprop
from minidl.optim.lbfgs import LBFGS
from minidl.optim.optimizer import Optimizer
from minidl.optim.sgd import SGD

__all__ = [
    "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler",
]  # fmt: skip
