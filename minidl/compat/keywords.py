"""Keywords that PyTorch code passes, and that minidl's own functions need not know about."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def _also_taking(body: F, translate: Callable[..., dict[str, Any]], **defaults: Any) -> F:
    """`body` with more keywords, which `translate` turns into some that it has."""

    @functools.wraps(body)
    def with_more(*args: Any, **keywords: Any) -> Any:
        if keywords and (extra := {n: keywords.pop(n) for n in defaults if n in keywords}):
            keywords |= translate(**extra)
        return body(*args, **keywords)

    own, kind = inspect.signature(body), inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, kind, default=value) for name, value in defaults.items()]
    vars(with_more)["__signature__"] = own.replace(parameters=[*own.parameters.values(), *added])
    return cast(F, with_more)


def without_effect(**defaults: Any) -> Callable[[F], F]:
    """Accept keywords that choose among PyTorch's implementations, and change no result."""
    return lambda body: _also_taking(body, lambda **ignored: {}, **defaults)


def _as_reduction(size_average: bool | None = None, reduce: bool | None = None) -> dict[str, str]:
    if size_average is None and reduce is None:
        return {}
    if reduce is not None and not reduce:
        return {"reduction": "none"}
    return {"reduction": "mean" if size_average is None or size_average else "sum"}


def with_old_reduction(loss: F) -> F:
    """Accept `size_average=` and `reduce=`, which is how old courses write `reduction=`."""
    return _also_taking(loss, _as_reduction, size_average=None, reduce=None)
