"""PyTorch's `autograd`: ways to ask for gradients, and `Function` for a gradient of your own."""

from minidl.autograd import functional
from minidl.autograd.function import Function
from minidl.autograd.gradients import backward, grad, gradcheck
from minidl.compat.autograd import Variable

__all__ = ["Function", "Variable", "backward", "functional", "grad", "gradcheck"]
