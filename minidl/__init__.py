"""minidl: a deep-learning framework that you can read, and step through in a notebook."""

import importlib
from typing import TYPE_CHECKING, Any

from minidl import (
    autograd,
    backends,
    compiler,
    course,
    cuda,
    datasets,
    distributions,
    func,
    nn,
    optim,
    testing,
    utils,
    viz,
)
from minidl.backends import set_float32_matmul_precision
from minidl.compat import random as _random
from minidl.compat.autograd import inference_mode
from minidl.compat.constants import *
from minidl.compat.functions import *
from minidl.compat.missing import explain_missing_names, refuse_name, serve_placeholders
from minidl.compat.moved import serve_as, serve_old_paths
from minidl.compat.tensors import *
from minidl.compiler import compile, fuse
from minidl.core.errors import (
    ArgumentError,
    DTypeError,
    GradientError,
    MinidlError,
    MistakeWarning,
    NoValueError,
    ShapeError,
)
from minidl.core.features.dtypes import bool_ as bool
from minidl.core.features.dtypes import complex64, complex128, float32, float64, int32, int64, uint8
from minidl.core.features.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from minidl.core.features.interrupts import close_blocks_after_cells
from minidl.core.features.memory import keep_freed_memory
from minidl.core.features.random import Generator, manual_seed
from minidl.diagnose import check_op, detect_anomaly, explain, gradcheck, profile, why
from minidl.engine import Family, Op, Spec, Tensor, op, registry, rules
from minidl.graph import Graph, Input, trace
from minidl.graph.recording import record
from minidl.graph.run import Run
from minidl.ops import *
from minidl.ops.labelling import label
from minidl.serialization import FileError, load, save

if TYPE_CHECKING:
    from minidl.viz import draw, step

__version__ = "0.1.0"

keep_freed_memory()
close_blocks_after_cells()
serve_old_paths()

# The star import also brought the op files, which would pass for PyTorch's `random` and `linalg`.
for _name, _value in list(globals().items()):
    if getattr(_value, "__name__", "") == f"minidl.ops.{_name}":
        del globals()[_name]
from minidl.diagnose import compare  # noqa: E402  (only now, since ops/ has a compare.py)

_linalg = importlib.import_module("minidl.linalg")

accelerator = cuda  # PyTorch's newer name for any GPU
for _name in ("accelerator", "mps", "xpu"):
    serve_as(f"minidl.{_name}", cuda)
serve_as("minidl.random", _random)  # not in __all__, or `import *` would hide Python's own
serve_placeholders()
explain_missing_names(
    autograd, autograd.functional, backends, backends.cudnn, backends.mps, compiler, cuda,
    distributions, func, _linalg, nn, nn.functional, nn.init, nn.utils, nn.utils.rnn, optim,
    optim.lr_scheduler, _random, testing, utils, utils.checkpoint, utils.data,
)  # fmt: skip

__all__ = [
    # Subpackages.
    "accelerator", "autograd", "backends", "compiler", "course", "cuda", "datasets",
    "distributions", "func", "linalg", "nn", "optim", "rules", "testing", "utils", "vision", "viz",
    # Tensors, ops and graphs.
    "Family", "Generator", "Graph", "Input", "Op", "Spec", "Tensor", "compile", "fuse", "load",
    "manual_seed", "op", "registry", "save", "trace", "enable_grad", "is_grad_enabled", "no_grad",
    "set_grad_enabled", "inference_mode", "set_float32_matmul_precision",
    # Looking and checking.
    "check_op", "detect_anomaly", "draw", "explain", "gradcheck", "label", "profile", "step",
    "why", "Run", "compare", "record",
    # Errors and warnings.
    "ArgumentError", "DTypeError", "FileError", "GradientError", "MinidlError", "MistakeWarning",
    "NoValueError", "ShapeError",
    # dtypes.
    "bool", "complex64", "complex128", "float32", "float64", "int32", "int64", "uint8",
    # Functions of tensors, and PyTorch's other names, from minidl.ops.
    "Accumulation", "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "IntTensor",
    "LongTensor", "Size", "abs", "acos", "add", "addcdiv", "addcmul", "addmm", "all", "allclose",
    "amax", "amin", "any", "arange", "argmax", "argmin", "argsort", "argwhere", "as_tensor", "asin",
    "atan", "atan2", "bernoulli", "bfloat16", "bincount", "bitwise_and", "bitwise_not",
    "bitwise_or", "bitwise_xor", "bmm", "broadcast_tensors", "broadcast_to", "cat", "cdouble",
    "ceil", "cfloat", "chunk", "clamp", "clamp_max", "clamp_min", "clip", "clone", "column_stack",
    "concat", "concatenate", "conj", "cos", "cosh", "count_nonzero", "cumprod", "cumsum", "detach",
    "device", "diag", "diagonal", "div", "divide", "dot", "double", "dtype", "e", "einsum", "empty",
    "empty_like", "eq", "equal", "erf", "exp", "expm1", "eye", "finfo", "flatten", "flip", "float",
    "float16", "floor", "floor_divide", "fmod", "from_numpy", "full", "full_like", "gather", "ge",
    "get_default_device", "get_default_dtype", "gt", "half", "histogram", "hstack", "iinfo", "imag",
    "index_add", "index_fill", "index_select", "inf", "int", "is_complex", "is_floating_point",
    "is_tensor", "isclose", "isfinite", "isinf", "isnan", "le", "lerp", "linspace", "log", "log10",
    "log1p", "log2", "log_softmax", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logspace", "logsumexp", "long", "lt", "masked_fill", "masked_select", "matmul", "max",
    "maximum", "mean", "meshgrid", "min", "minimum", "mm", "mmul", "moveaxis", "movedim", "mul",
    "multinomial", "multiply", "mv", "nan", "nan_to_num", "narrow", "ne", "neg", "newaxis",
    "nonzero", "norm", "normal", "numel", "ones", "ones_like", "outer", "permute", "pi", "polar",
    "pow", "prod", "ragged", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "randperm", "ravel", "real", "reciprocal", "relu", "remainder", "repeat_interleave", "reshape",
    "roll", "round", "rowwise_add", "rsqrt", "scatter", "scatter_add", "select", "sequence_expand",
    "sequence_pad", "sequence_pool", "sequence_softmax", "sequence_unpad", "set_default_device",
    "set_printoptions", "sigmoid", "sign", "sin", "sinh", "softmax", "sort", "split", "sqrt",
    "square", "squeeze", "stack", "std", "sub", "subtract", "sum", "swapaxes", "t", "tan", "tanh",
    "tensor", "tensor_split", "tile", "topk", "transpose", "tril", "triu", "trunc", "unbind",
    "unflatten", "unique", "unsqueeze", "var", "view_as_complex", "view_as_real", "vstack", "where",
    "zeros", "zeros_like",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in ("draw", "step"):  # Graphviz and the widgets load only when a view is asked for
        return getattr(viz, name)
    if name == "vision":  # and Pillow only for images
        return importlib.import_module("minidl.vision")
    refuse_name(__name__, name)


def __dir__() -> list[str]:
    return __all__
