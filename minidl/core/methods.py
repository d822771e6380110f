"""Tensor's operators and methods. Each stands for the function of that name in `minidl.ops`, so
`x.relu()` is `md.relu(x)`, and is looked up in the registry when it is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minidl.core.features import dtypes as dt
from minidl.core.registry import functions

if TYPE_CHECKING:
    from minidl.core.tensor import Tensor


def query(name: str) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        return functions[name](*args, **keywords)

    call.__name__, call.__doc__ = name, f"The function `{name}`, with this tensor first."
    return call


def method(name: str) -> Callable[..., Tensor]:
    """A query whose answer is a tensor."""
    return query(name)


def binary(name: str) -> Callable[[Any, Any], Tensor]:
    return lambda self, other: functions[name](self, other)


def arithmetic(name: str) -> Callable[[Any, Any], Tensor]:
    """As `binary`, for the commonest operators, which are ops and can go to them directly."""
    ops: dict[str, Any] = functions
    return lambda self, other: ops[name].pair(self, other)


def reflected(name: str) -> Callable[[Any, Any], Tensor]:
    """For `2 - x`, where the tensor is the right-hand operand."""
    return lambda self, other: functions[name](other, self)


def equality(name: str) -> Callable[[Any, Any], Any]:
    """As `binary`, but Python itself answers `x == None` and `x == "mean"`."""
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else functions[name](self, other)
    )


def in_place(name: str) -> Callable[..., Any]:
    return lambda self, *args, **keywords: functions["edit"](self, name, *args, **keywords)


def reshaped(name: str) -> Callable[..., Tensor]:
    return lambda self, *args, **named: functions["reshape_in_place"](self, name, *args, **named)


def converted(dtype: dt.DType) -> Callable[[Any], Tensor]:
    return lambda self: functions["to"](self, dtype)


class TensorMethods:
    __add__, __radd__, __iadd__ = arithmetic("add"), reflected("add"), in_place("add")
    __sub__, __rsub__, __isub__ = arithmetic("sub"), reflected("sub"), in_place("sub")
    __mul__, __rmul__, __imul__ = arithmetic("mul"), reflected("mul"), in_place("mul")
    __truediv__, __rtruediv__, __itruediv__ = arithmetic("div"), reflected("div"), in_place("div")
    __pow__, __rpow__, __ipow__ = binary("pow"), reflected("pow"), in_place("pow")
    __floordiv__, __rfloordiv__ = binary("floor_divide"), reflected("floor_divide")
    __ifloordiv__ = in_place("floor_divide")
    __mod__, __rmod__, __imod__ = binary("remainder"), reflected("remainder"), in_place("remainder")
    __and__, __rand__ = binary("bitwise_and"), reflected("bitwise_and")
    __iand__ = in_place("bitwise_and")
    __or__, __ror__, __ior__ = binary("bitwise_or"), reflected("bitwise_or"), in_place("bitwise_or")
    __xor__, __rxor__ = binary("bitwise_xor"), reflected("bitwise_xor")
    __ixor__ = in_place("bitwise_xor")
    __matmul__, __rmatmul__ = binary("mmul"), reflected("mmul")
    __neg__, __pos__ = method("neg"), method("positive")
    __abs__, __invert__ = method("abs"), method("bitwise_not")
    __lt__, __le__, __gt__, __ge__ = binary("lt"), binary("le"), binary("gt"), binary("ge")
    __eq__, __ne__ = equality("eq"), equality("ne")
    __hash__ = object.__hash__  # by identity, as in PyTorch, although == compares elements
    __getitem__, __setitem__ = binary("getitem"), query("setitem")
    __contains__ = query("contains")
    __copy__ = method("shallow_copy")
    __array_function__ = query("call_numpy")

    # Gradients.
    backward = query("backward")
    register_hook = query("register_hook")
    retain_grad = query("retain_grad")
    detach = method("detach")
    detach_ = method("detach_")
    clone = method("clone")

    # Arithmetic.
    add = method("add_scaled")
    sub = method("sub_scaled")
    div = method("div_rounded")
    mul = method("mul")
    neg = method("neg")
    pow = method("pow")
    square = method("square")
    reciprocal = method("reciprocal")
    floor_divide = method("floor_divide")
    remainder = method("remainder")
    addcmul = method("addcmul")
    addcdiv = method("addcdiv")
    lerp = method("lerp")
    conj = method("conj")

    # Functions of one element.
    exp = method("exp")
    expm1 = method("expm1")
    log = method("log")
    log1p = method("log1p")
    log2 = method("log2")
    log10 = method("log10")
    sqrt = method("sqrt")
    rsqrt = method("rsqrt")
    sin = method("sin")
    cos = method("cos")
    tan = method("tan")
    asin = method("asin")
    acos = method("acos")
    atan = method("atan")
    atan2 = method("atan2")
    sinh = method("sinh")
    cosh = method("cosh")
    tanh = method("tanh")
    sigmoid = method("sigmoid")
    erf = method("erf")
    relu = method("relu")
    abs = method("abs")
    sign = method("sign")
    floor = method("floor")
    ceil = method("ceil")
    round = method("round")
    trunc = method("trunc")
    clamp = method("clamp")
    clip = method("clamp")
    clamp_min = method("clamp_min")
    clamp_max = method("clamp_max")
    maximum = method("maximum")
    minimum = method("minimum")
    nan_to_num = method("nan_to_num")
    softmax = method("softmax")
    log_softmax = method("log_softmax")

    # Comparisons and logic.
    eq = method("eq")
    ne = method("ne")
    lt = method("lt")
    le = method("le")
    gt = method("gt")
    ge = method("ge")
    logical_and = method("logical_and")
    logical_or = method("logical_or")
    logical_xor = method("logical_xor")
    logical_not = method("logical_not")
    bitwise_and = method("bitwise_and")
    bitwise_or = method("bitwise_or")
    bitwise_xor = method("bitwise_xor")
    bitwise_not = method("bitwise_not")
    isnan = method("isnan")
    isinf = method("isinf")
    isfinite = method("isfinite")
    isclose = method("isclose")
    masked_fill = method("masked_fill")
    where = method("where_else")
    allclose = query("allclose")
    equal = query("equal")

    # Reductions and sorting.
    sum = method("sum")
    mean = method("mean")
    var = method("var")
    std = method("std")
    prod = method("prod")
    amax = method("amax")
    amin = method("amin")
    argmax = method("argmax")
    argmin = method("argmin")
    all = method("all")
    any = method("any")
    norm = method("norm")
    logsumexp = method("logsumexp")
    cumsum = method("cumsum")
    cumprod = method("cumprod")
    argsort = method("argsort")
    bincount = method("bincount")
    count_nonzero = method("count_nonzero")
    max = query("max")
    min = query("min")
    topk = query("topk")
    sort = query("sort")
    histogram = query("histogram")
    unique = query("unique")

    # Linear algebra.
    matmul = method("mmul")
    mm = method("mm")
    bmm = method("bmm")
    mv = method("mv")
    dot = method("dot")
    outer = method("outer")

    # Shape.
    reshape = method("reshape")
    view = method("view")
    view_as = method("view_as")
    reshape_as = method("reshape_as")
    flatten = method("flatten")
    unflatten = method("unflatten")
    ravel = method("ravel")
    squeeze = method("squeeze")
    unsqueeze = method("unsqueeze")
    permute = method("permute")
    transpose = method("transpose")
    swapaxes = method("transpose")
    t = method("t")
    movedim = method("movedim")
    expand = method("expand")
    expand_as = method("expand_as")
    broadcast_to = method("expand")
    contiguous = method("contiguous")
    repeat = method("repeat")
    tile = method("tile")
    repeat_interleave = method("repeat_interleave")
    roll = method("roll")
    flip = method("flip")
    tril = method("tril")
    triu = method("triu")
    diag = method("diag")
    diagonal = method("diagonal")
    split = query("split")
    chunk = query("chunk")
    unbind = query("unbind")

    # Indexing.
    narrow = method("narrow")
    select = method("select")
    index_select = method("index_select")
    masked_select = method("masked_select")
    gather = method("gather")
    scatter = method("scatter")
    scatter_add = method("scatter_add")
    index_add = method("index_add")
    nonzero = query("nonzero")

    # In place.
    add_ = in_place("add_scaled")
    sub_ = in_place("sub_scaled")
    div_ = in_place("div_rounded")
    mul_ = in_place("mul")
    neg_ = in_place("neg")
    pow_ = in_place("pow")
    square_ = in_place("square")
    reciprocal_ = in_place("reciprocal")
    floor_divide_ = in_place("floor_divide")
    remainder_ = in_place("remainder")
    addcmul_ = in_place("addcmul")
    addcdiv_ = in_place("addcdiv")
    lerp_ = in_place("lerp")
    exp_ = in_place("exp")
    log_ = in_place("log")
    sqrt_ = in_place("sqrt")
    rsqrt_ = in_place("rsqrt")
    sin_ = in_place("sin")
    cos_ = in_place("cos")
    tanh_ = in_place("tanh")
    sigmoid_ = in_place("sigmoid")
    relu_ = in_place("relu")
    abs_ = in_place("abs")
    sign_ = in_place("sign")
    floor_ = in_place("floor")
    ceil_ = in_place("ceil")
    round_ = in_place("round")
    clamp_ = in_place("clamp")
    clip_ = in_place("clamp")
    clamp_min_ = in_place("clamp_min")
    clamp_max_ = in_place("clamp_max")
    masked_fill_ = in_place("masked_fill")
    tril_ = in_place("tril")
    triu_ = in_place("triu")
    scatter_ = in_place("scatter")
    scatter_add_ = in_place("scatter_add")
    index_add_ = in_place("index_add")
    squeeze_ = reshaped("squeeze")
    unsqueeze_ = reshaped("unsqueeze")
    copy_ = method("copy_")
    fill_ = method("fill_")
    zero_ = method("zero_")
    fill_diagonal_ = method("fill_diagonal_")
    normal_ = method("normal_")
    uniform_ = method("uniform_")
    bernoulli_ = method("bernoulli_")
    random_ = method("random_")

    # New tensors.
    new = method("new")
    new_tensor = method("new_tensor")
    new_zeros = method("new_zeros")
    new_ones = method("new_ones")
    new_empty = method("new_zeros")
    new_full = method("new_full")
    bernoulli = method("bernoulli")
    multinomial = method("multinomial")

    # Size, layout and device.
    size = query("size")
    dim = query("dim")
    numel = query("numel")
    ndimension = query("dim")
    nelement = query("numel")
    element_size = query("element_size")
    stride = query("stride")
    data_ptr = query("data_ptr")
    is_contiguous = query("is_contiguous")
    is_floating_point = query("is_floating_point")
    is_complex = query("is_complex")
    cpu = method("cpu")
    cuda = method("cuda")
    device = property(query("device_of"))
    is_cuda = False

    # Casts.
    to = method("to")
    type = query("type_or_cast")
    type_as = method("to")
    bool = converted(dt.bool_)
    byte = converted(dt.uint8)
    int = converted(dt.int32)
    long = converted(dt.int64)
    float = converted(dt.float32)
    double = converted(dt.float64)
    cfloat = converted(dt.complex64)
    cdouble = converted(dt.complex128)

    @property
    def T(self) -> Tensor:
        return method("reverse_axes")(self)

    @property
    def mT(self) -> Tensor:
        return method("matrix_transpose")(self)

    @property
    def real(self) -> Tensor:
        return method("real")(self)

    @property
    def imag(self) -> Tensor:
        return method("imag")(self)
