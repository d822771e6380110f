"""Small uses of every op. Each file here lists its CASES, and the registry-driven tests run them
all: gradients to second order, shapes without data, graphs, the compiler and the views.

An op that no case reaches, forward or backward, fails tests/ops/test_registry_cases.py.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import minidl as md


@dataclass
class Case:
    name: str
    fn: Callable  # tensors -> one tensor
    inputs: list  # arrays, or (array, lod) pairs; the float and complex ones want a gradient
    smooth: bool = True  # false if its gradient is not the slope of its values, as with detach
    fixed_axes: tuple = ()  # (input, axis) pairs whose size must be known in order to trace it

    def tensors(self):
        pairs = [x if isinstance(x, tuple) else (x, None) for x in self.inputs]
        return [md.tensor(a, lod=lod, requires_grad=a.dtype.kind in "fc") for a, lod in pairs]

    def placeholders(self):
        """Inputs like the tensors, with every size unknown except 1s and the fixed axes."""
        return [
            md.Input(
                [n if n == 1 or (i, k) in self.fixed_axes else None for k, n in enumerate(x.shape)],
                x.dtype,
                lod_level=x.spec.lod_level,
                requires_grad=x.requires_grad,
            )
            for i, x in enumerate(self.tensors())
        ]

    def __call__(self, *tensors):
        md.manual_seed(0)  # so that a random op draws the same each time
        return self.fn(*tensors)


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).normal(size=shape))


def positive(*shape, seed=0):
    return np.asarray(np.abs(normal(*shape, seed=seed)) + 0.5)


def complex_normal(*shape, seed=0):
    return np.asarray(normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 100))


def all_cases():
    files = (
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    )
    return [case for file in files for case in file.CASES]
