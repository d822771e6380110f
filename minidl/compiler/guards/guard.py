"""A guard is a way to read some value, and what it read before the function was traced."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minidl.compiler.guards.mentions import WHOLE, Name
from minidl.compiler.guards.values import MISSING, TABLES, brief, is_library, same
from minidl.core.features.source import Site, locate
from minidl.engine import Tensor

Sites: TypeAlias = dict[Name, Site]  # for each name, a line of the learner's that uses it


class Unsure(BaseException):
    """Why a call cannot be compiled. It is no Exception, which the traced code might catch."""

    def __init__(
        self, reason: str, where: Site | None = None, needs_originals: bool = False
    ) -> None:
        self.reason, self.where, self.needs_originals = reason, where, needs_originals

    def __str__(self) -> str:
        return f"{self.reason} ({locate(self.where)})" if self.where else self.reason


class Path(NamedTuple):
    """How the function gets at a value."""

    text: str  # as a learner would write it: config['k']
    names: tuple[Name, ...] = (WHOLE,)  # its steps, which tell the line and how the value is used

    def then(self, kind: str, word: Any) -> "Path":
        step = {"attribute": f".{word}", "key": f"[{brief(word)}]"}.get(kind)
        return Path(self.text + step if step else word, (*self.names, Name(kind, word)))

    def whole(self) -> "Path":
        return Path(self.text, (*self.names, WHOLE))

    def site(self, sites: Sites) -> Site | None:
        """The learner's line that is nearest to the value."""
        return next((sites[name] for name in reversed(self.names) if name in sites), None)


class Guard:
    """`key(holder)`, such as its `len`. Each subclass reads in another way, and can write too."""

    def __init__(self, holder: Any, key: Any, path: Path) -> None:
        self.holder, self.key, self.path = holder, key, path
        self.value = self.read()

    def read(self) -> Any:
        return self.key(self.holder)

    def holds(self) -> bool:
        return same(self.read(), self.value)

    def quick_test(self) -> str:
        """Python source that is true only if it holds. Where that is false, `holds` decides."""
        return "{key}({holder}) is {value}"

    def undo(self) -> None:
        """Put the value back, after a trace has changed it."""

    def culprit(self) -> Path:
        return self.path

    def change(self) -> str:
        old, new = brief(self.value), brief(self.read())
        how = "was replaced" if old == new else f"changed from {old} to {new}"
        return f"{self.path.text} {how}"


class Attribute(Guard):
    def quick_test(self) -> str:
        if self.key in ("spec", "requires_grad", "cell_contents", "__dict__"):  # safe as source
            return f"{{holder}}.{self.key} is {{value}}"
        is_class = self.key == "__class__"
        return (
            "type({holder})" if is_class else "getattr({holder}, {key}, MISSING)"
        ) + " is {value}"

    def read(self) -> Any:
        try:
            return getattr(self.holder, self.key)
        except (AttributeError, ValueError):  # an empty cell of a closure raises the second
            return MISSING

    def undo(self) -> None:
        if self.value is MISSING:
            object.__delattr__(self.holder, self.key)
        else:
            object.__setattr__(self.holder, self.key, self.value)


class Item(Guard):
    """One place in a list, a dict or a class. Globals and most attributes are in dicts too."""

    def quick_test(self) -> str:
        return "False" if self.value is MISSING else "{table}[{key}] is {value}"

    def read(self) -> Any:
        try:
            return table_of(self.holder)[self.key]
        except LookupError:
            return MISSING

    def undo(self) -> None:
        _put(self.holder, self.key, self.value)


class Absent(Guard):
    """The names that the code asks for and a dict or a class lacks. `key` is their kind."""

    def quick_test(self) -> str:
        if isinstance(self.holder, type) and is_library(self.holder.__module__) and self.holds():
            return f"len({{table}}) == {len(vars(self.holder))}"  # nobody deletes from these
        return "{value}.isdisjoint({table})"

    def read(self) -> set[str]:
        return set()  # for Reach to fill

    def holds(self) -> bool:
        return not self._appeared()

    def _appeared(self) -> set[str]:
        return {word for word in self.value if word in table_of(self.holder)}

    def undo(self) -> None:
        for word in self._appeared():
            _put(self.holder, word, MISSING)

    def culprit(self) -> Path:
        return self.path.then(self.key, min(self._appeared()))

    def change(self) -> str:
        return f"{self.culprit().text} appeared"


class Contents(Guard):
    """All that a container holds, in order. For a dict, that is the keys and then the values."""

    def quick_test(self) -> str:
        return "False" if len(self.value) else "not {holder}"  # most are empty tables of hooks

    def read(self) -> Any:
        held = self.holder
        return (*held, *held.values()) if isinstance(held, TABLES) else tuple(held)

    def items(self) -> Iterable[tuple[Any, Any]]:
        if not isinstance(self.holder, TABLES):
            return enumerate(self.value)
        count = len(self.value) // 2
        return zip(self.value[:count], self.value[count:], strict=True)

    def undo(self) -> None:
        held = self.holder
        if hasattr(held, "clear"):
            held.clear()
            if isinstance(held, dict):
                for key, item in self.items():
                    held[key] = item
            else:
                (held.update if isinstance(held, set) else held.extend)(self.value)

    def change(self) -> str:
        return f"the contents of {self.path.text} changed"


class Numbers(Contents):
    """The contents of a NumPy array."""

    def quick_test(self) -> str:
        return "False"

    def read(self) -> Any:
        return self.holder.copy()

    def holds(self) -> bool:
        return same(self.holder, self.value)

    def undo(self) -> None:
        if self.holder.flags.writeable:
            np.copyto(self.holder, self.value)


class Stream(Guard):
    """One of NumPy's random streams. It is only checked at the end of the trace."""

    def __init__(self, stream: Any, key: None, path: Path) -> None:
        super().__init__(stream, key, path)
        self._before = self.value
        stream.random()  # or else seeding it and drawing might end just where it began
        self.value = self.read()

    def read(self) -> Any:
        if isinstance(self.holder, np.random.Generator):
            return self.holder.bit_generator.state
        return self.holder.get_state(legacy=False)

    def undo(self) -> None:
        if isinstance(self.holder, np.random.Generator):
            self.holder.bit_generator.state = self._before
        else:
            self.holder.set_state(self._before)


def table_of(holder: Any) -> Any:
    return vars(holder) if isinstance(holder, type) else holder


def _put(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, type):
        delattr(holder, key) if value is MISSING else setattr(holder, key, value)
    elif value is MISSING:
        del holder[key]
    else:
        holder[key] = value


class Guards:
    """All the guards of one trace. `outer` are the tensors that it could reach, by their ids."""

    def __init__(
        self, guards: Iterable[Guard], sites: Sites, outer: dict[int, Tensor], xs: Sequence[Tensor]
    ) -> None:
        self._guards, self._sites, self._outer = list(guards), sites, outer
        self.hold = _checker(self._guards)
        self._repeats = self._repeats_among(xs)

    def broken(self) -> list[Guard]:
        return [guard for guard in self._guards if not guard.holds()]

    def change(self) -> Unsure | None:
        """What is no longer as it was, if anything, with the line that reads it."""
        for guard in self._guards:
            if not guard.holds():
                return Unsure(guard.change(), guard.culprit().site(self._sites))
        return None

    def drop(self, like: Iterable[Guard]) -> None:
        """Stop checking whatever is reached in the same way as one of these, or through it."""
        starts = {guard.culprit().names for guard in like}
        self._guards = [
            guard
            for guard in self._guards
            if not any(guard.path.names[: len(start)] == start for start in starts)
        ]
        self.hold = _checker(self._guards)

    def fit(self, xs: Sequence[Tensor]) -> bool:
        """Whether the same arguments as then are one tensor, or one that it reaches anyway."""
        return self._repeats_among(xs) == self._repeats

    def _repeats_among(self, xs: Sequence[Tensor]) -> list[int]:
        """For each argument, its id if it is an outer tensor, and else where it first appears."""
        repeats: list[int] = []
        first: dict[int, int] = {}
        for key in map(id, xs):
            repeats.append(key if key in self._outer else first.setdefault(key, len(repeats)))
        return repeats


def _checker(guards: Sequence[Guard]) -> Callable[[], bool]:
    """`all(guard.holds() for guard in guards)`, written out. A loop takes four times as long."""
    scope: dict[str, Any] = {"guards": guards, "MISSING": MISSING}
    lines = []
    for i, guard in enumerate(guards):
        parts = {"holder": guard.holder, "key": guard.key, "value": guard.value}
        parts["table"] = table_of(guard.holder)
        scope |= {f"{word}{i}": part for word, part in parts.items()}
        test = guard.quick_test().format_map({word: f"{word}{i}" for word in parts})
        lines.append(f"        if not ({test} or guards[{i}].holds()): return False\n")
    exec(_CHECKER.format("".join(lines)), scope)
    hold: Callable[[], bool] = scope["hold"]
    return hold


_CHECKER = """
def hold():
    try:
{}        return True
    except (LookupError, AttributeError, ValueError):  # something that was read is gone
        return all(guard.holds() for guard in guards)
"""
