"""Making a gradient fit the tensor that it is for: the same shape, dtype and LoD.

The engine does this after every rule, so that no rule has to think about broadcasting.
"""

from minidl.core.errors import ShapeError
from minidl.core.features.messages import describe
from minidl.core.features.sizes import Unknown
from minidl.core.node import Node
from minidl.core.registry import by_name
from minidl.core.spec import Shape
from minidl.core.tensor import Tensor
from minidl.ops.casts import cast, lod_like, with_lod

__all__: list[str] = []


class MisfitError(ShapeError):
    """A gradient rule `returned` a shape that cannot be its input's."""

    def __init__(self, message: str, returned: Shape = ()) -> None:
        super().__init__(message)
        self.returned = returned


def sum_to(grad: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting. An element that was copied gets the sum of its copies' gradients."""
    if added := grad.ndim - len(shape):
        grad = grad.sum(tuple(range(added)))
    stretched = tuple(i for i, size in enumerate(shape) if size == 1 and grad.shape[i] != 1)
    return grad.sum(stretched, keepdims=True) if stretched else grad


@by_name
def fit_gradient(grad: Tensor, node: Node, position: int) -> Tensor:
    """Fit what a rule of `node` returned to the input at `position`."""
    source = node.inputs[position]
    if grad.shape != source.shape:
        pairs = zip(reversed(source.shape), reversed(grad.shape), strict=False)
        if grad.ndim < len(source.shape) or not all(_may_broadcast(*pair) for pair in pairs):
            name = node.op.inputs[node.op.slot_of(position)].name
            raise MisfitError(
                f"{describe(node)}\nIts gradient rule for {name!r} returned {grad.shape}, but that "
                f"input is {source.shape}. Is a transpose, a sum or a reshape missing?",
                grad.shape,
            )
        grad = sum_to(grad, source.shape)
    return match(grad, source)


def _may_broadcast(size: object, to: object) -> bool:
    return size in (1, to) or isinstance(size, Unknown) or isinstance(to, Unknown)


@by_name
def match(grad: Tensor, source: Node) -> Tensor:
    """Give a gradient the dtype and the LoD of its tensor."""
    if grad.dtype != source.dtype:
        grad = cast(grad, source.dtype)
    if source.spec.lod_level and not source.lod:  # symbolic: the offsets come with the data
        like = Tensor._of(None, source.spec)
        like._node = source
        return lod_like(grad, like)
    if grad.spec.lod_level != source.spec.lod_level or grad._lod != source.lod:
        return with_lod(grad, source.lod)
    return grad
