"""Running a fused group block by block.

Eight ops on a large array read and write main memory eight times. On one small block, the seven
values in between stay in the processor's cache. The blocks, and the order in which their partial
results combine, never depend on the number of threads, so neither does the result.
"""

import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np

from minidl.engine import Array, DType, Family, Node, Op, rules

BLOCK = 1 << 16  # elements, at most
LARGE = 1 << 18  # up to this many elements, whole arrays stay in the cache anyway
BYTES_A_THREAD = 1_200_000  # for the values of one block
MOST_THREADS = 3  # each holds a block's values, and together they must stay under 4 MB
BLOCKS_A_TASK = 16

Key: TypeAlias = tuple[slice, ...]
_WHOLE = slice(None)


def runs_in_blocks(node: Node) -> bool:
    """Whether a meta-op's blocks can be planned while compiling. If not, its kernel does it."""
    specs = [x.spec for x in (node, *node.parents)]
    return all(spec.is_known and not spec.lod_level for spec in specs)


def map_blocks(
    compute: Callable[..., object],
    inputs: Sequence[Array],
    shape: tuple[int, ...],
    dtype: DType,
    block: int,
    out: Array | None = None,
) -> Array:
    """Call `compute(*blocks of the inputs, block of the result)` until the result is full."""
    order = _memory_order(inputs, shape)
    if out is None:  # laid out like the inputs, so that all are read and written in step
        out = np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order))
    result = out

    def fill(keys: list[Key]) -> None:
        for key in keys:
            compute(*[_block_of(x, key) for x in inputs], result[key])

    for _ in _in_order(fill, _tasks(_keys(shape, order, block))):
        pass
    return result


def reduce_blocks(
    compute: Callable[..., Sequence[Array]],
    inputs: Sequence[Array],
    shape: tuple[int, ...],
    dtype: DType,
    block: int,
    op: Op,
    attrs: dict[str, Any],
) -> Array:
    """Reduce `compute(*blocks of the inputs)` with the op's accumulation. Axes stay, as size 1."""
    steps, axes = op.accumulation, rules.axes(attrs.get("axis"), len(shape))
    # A position, or anything a learner accumulates, may depend on the order of the elements.
    in_any_order = op.builtin and op.family is Family.REDUCTION
    order = _memory_order(inputs, shape) if in_any_order else list(range(len(shape)))

    def place_of(key: Key) -> list[int]:
        return [0 if axis in axes else part.start or 0 for axis, part in enumerate(key)]

    def fold(keys: list[Key]) -> Any:
        blocks = (compute(*[_block_of(x, key) for x in inputs]) for key in keys)
        return reduce(steps.combine, (steps.fold(values, axes, attrs) for values in blocks))

    # The blocks that add to the same part of the result stay in order, and are taken together.
    keys = sorted(_keys(shape, order, block), key=place_of)
    parts = [_tasks(list(same)) for _, same in itertools.groupby(keys, place_of)]
    partials = _in_order(fold, [task for tasks in parts for task in tasks])
    out = np.empty([1 if axis in axes else size for axis, size in enumerate(shape)], dtype)
    count = math.prod(shape[axis] for axis in axes)
    for tasks in parts:
        total = reduce(steps.combine, itertools.islice(partials, len(tasks)))
        _block_of(out, tasks[0][0])[...] = steps.result(total, count, attrs)
    return out


def filled_like(x: Array, number: float) -> Array:
    """An array like x with one number everywhere, only to be read. A block's is ready made."""
    if x.size > BLOCK or not x.flags.c_contiguous:
        return np.full_like(x, number)
    return _filled(float(number).hex(), x.dtype, BLOCK)[: x.size].reshape(x.shape)


@lru_cache(maxsize=8)
def _filled(number: str, dtype: DType, size: int) -> Array:
    return np.full(size, float.fromhex(number), dtype)  # as text, since 0.0 == -0.0


def _memory_order(inputs: Sequence[Array], shape: tuple[int, ...]) -> list[int]:
    """The axes from the slowest to the fastest in memory, for the input that takes up most."""
    strides = [np.broadcast_to(x, shape).strides for x in inputs]
    guide = max(strides, key=lambda steps: math.prod(itertools.compress(shape, steps)))
    return sorted(range(len(shape)), key=lambda axis: -abs(guide[axis] or math.inf))


def _keys(shape: tuple[int, ...], order: list[int], block: int) -> list[Key]:
    """Slices that cover `shape`. The fastest axes stay whole, as long as they fit in a block."""
    cuts, room = {}, block
    for axis in reversed(order):
        size, step = shape[axis], max(room, 1)
        cuts[axis] = [slice(start, start + step) for start in range(0, size, step)]
        room //= size
    places = [order.index(axis) for axis in range(len(shape))]
    corners = itertools.product(*(cuts[axis] for axis in order))
    return [tuple([corner[place] for place in places]) for corner in corners]


def _block_of(x: Array, key: Key) -> Array:
    """The part of x that a block needs. An axis that broadcasts is needed whole."""
    if not x.ndim:
        return x
    own = key[-x.ndim :]
    if 1 in x.shape:
        own = tuple([_WHOLE if n == 1 else part for n, part in zip(x.shape, own, strict=True)])
    return x[own]


def _tasks(keys: list[Key]) -> list[list[Key]]:
    return [keys[start : start + BLOCKS_A_TASK] for start in range(0, len(keys), BLOCKS_A_TASK)]


def thread_count() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(asked) if asked.isdecimal() and int(asked) else cores or 1, MOST_THREADS)


def _in_order(work: Callable[[list[Key]], Any], tasks: list[list[Key]]) -> Iterator[Any]:
    """`map(work, tasks)`, on threads if there is enough to share. NumPy's loops release the GIL."""
    threads = min(thread_count(), sum(map(len, tasks)) // BLOCKS_A_TASK)
    if threads < 2:
        yield from map(work, tasks)
        return
    quiet = np.errstate(all="ignore")(work)  # a new thread starts with NumPy's warnings on
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Any]] = deque()
        for task in tasks:
            running.append(pool.submit(quiet, task))
            if len(running) > threads:  # finished results must not pile up
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
