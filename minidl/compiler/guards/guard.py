"""A guard notes some values that one object holds, and can tell which of them have changed."""

import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from minidl.compiler.guards.mentions import WHOLE, Name
from minidl.compiler.guards.values import MISSING, TABLES, brief
from minidl.core.features.source import Site


class Path(NamedTuple):
    """How the function gets at a value."""

    text: str  # as a learner would write it: config['k']
    names: tuple[Name, ...] = (WHOLE,)  # its steps, which tell the line and how the value is used

    def then(self, kind: str, word: Any) -> "Path":
        step = f".{word}" if kind == "attribute" else f"[{brief(word)}]" if kind == "key" else None
        return Path(self.text + step if step else word, (*self.names, Name(kind, word)))

    def whole(self) -> "Path":
        return Path(self.text, (*self.names, WHOLE))

    def site(self, sites: Mapping[Name, Site]) -> Site | None:
        """The learner's line that is nearest to the value."""
        return next((sites[name] for name in reversed(self.names) if name in sites), None)


class Guard:
    """Each key is a function, such as `len`. A subclass has another way to `get`, and can `put`."""

    step: str | None = None  # the kind of name that a key is, if it is one

    def __init__(self, holder: Any, path: Path) -> None:
        self.holder, self.path = holder, path
        self.noted: dict[Any, Any] = {}

    def get(self, key: Any) -> Any:
        return key(self.holder)

    def put(self, key: Any, value: Any) -> None:
        """Undo what a trace has written, where that is possible."""

    def copy(self) -> "Guard":
        other = type(self)(self.holder, self.path)
        other.noted = dict(self.noted)
        return other

    def changed(self, is_same: Callable[[Any, Any], bool]) -> list[Any]:
        return [key for key, old in self.noted.items() if not is_same(self.get(key), old)]

    def path_to(self, key: Any, start: Path | None = None) -> Path:
        path = start or self.path
        is_named = self.step and key != "cell_contents"  # a cell's path already ends in its name
        return path.then(str(self.step), key) if is_named else path

    def describe(self, key: Any) -> str:
        old, new = brief(self.noted[key]), brief(self.get(key))
        how = "was replaced" if old == new else f"changed from {old} to {new}"
        return f"{self.path_to(key).text} {how}"


class Items(Guard):
    """Some places in a dict. That a place is empty is noted too, as MISSING."""

    step = "key"

    @property
    def table(self) -> Any:
        return self.holder

    def get(self, key: Any) -> Any:
        return self.table.get(key, MISSING)

    def put(self, key: Any, value: Any) -> None:
        if isinstance(self.holder, type):  # the table of a class is read-only
            delattr(self.holder, key) if value is MISSING else setattr(self.holder, key, value)
        elif value is MISSING:
            del self.table[key]
        else:
            self.table[key] = value


class Globals(Items):
    step = "global"


class Namespace(Items):
    """Some entries in the `__dict__` of an object, a class, a module or a function."""

    step = "attribute"

    @property
    def table(self) -> Any:
        return vars(self.holder)


class Attributes(Guard):
    """Attributes that no `__dict__` has: a slot, a function's code, a closure's variable."""

    step = "attribute"

    def get(self, key: str) -> Any:
        try:
            return getattr(self.holder, key)
        except (AttributeError, ValueError):  # an empty cell of a closure raises the second
            return MISSING

    def put(self, key: str, value: Any) -> None:
        if value is MISSING:
            object.__delattr__(self.holder, key)
        else:
            object.__setattr__(self.holder, key, value)


class Contents(Guard):
    """All that an array or a container holds. For a dict, that is its keys and then its values."""

    def get(self, key: None) -> Any:
        held = self.holder
        if isinstance(held, TABLES):
            return (*held, *held.values())
        return (held.shape, held.dtype, held.tobytes()) if type(held) is np.ndarray else (*held,)

    def put(self, key: None, value: Any) -> None:
        held = self.holder
        if isinstance(held, np.ndarray) and held.flags.writeable:
            held[...] = np.frombuffer(value[2], value[1]).reshape(value[0])
        elif isinstance(held, dict):
            held.clear()
            for name, item in pairs_in(held, value):  # a Counter's `update` would count them
                held[name] = item
        elif hasattr(held, "clear"):
            held.clear()
            (held.update if isinstance(held, set) else held.extend)(value)

    def describe(self, key: None) -> str:
        return f"the contents of {self.path.text} changed"


def pairs_in(container: Any, contents: tuple[Any, ...]) -> Iterable[tuple[Any, Any]]:
    """Each item in a note of a container's contents, after its key or index."""
    if not isinstance(container, TABLES):
        return enumerate(contents)
    count = len(contents) // 2
    return zip(contents[:count], contents[count:], strict=True)


class Stream(Guard):
    """The state of one of NumPy's random streams. Only a draw during the trace matters."""

    def get(self, key: None) -> Any:
        if isinstance(self.holder, np.random.Generator):
            return pickle.dumps(self.holder.bit_generator.state)
        return pickle.dumps(self.holder.get_state(legacy=False))

    def put(self, key: None, value: Any) -> None:
        if isinstance(self.holder, np.random.Generator):
            self.holder.bit_generator.state = pickle.loads(value)
        else:
            self.holder.set_state(pickle.loads(value))


class Notes:
    """All the guards of one trace. The first note of a value stands."""

    def __init__(self) -> None:
        self.guards: dict[tuple[type, int], Guard] = {}  # by kind and holder
        self._in_order: list[tuple[Guard, Any, Any]] = []

    def take(
        self, kind: type[Guard], holder: Any, keys: Iterable[Any], path: Path
    ) -> list[tuple[Any, Path]]:
        """Note what `holder` has for each key. Return those values, each with the way to it."""
        if (guard := self.guards.get((kind, id(holder)))) is None:
            guard = self.guards[kind, id(holder)] = kind(holder, path)
        noted, found = guard.noted, []
        for key in sorted(keys) if type(keys) is set else keys:  # so that messages never vary
            if key not in noted:
                noted[key] = guard.get(key)
                self._in_order.append((guard, key, noted[key]))
            if noted[key] is not MISSING:
                found.append((noted[key], guard.path_to(key, path)))
        return found

    def undo(self, is_same: Callable[[Any, Any], bool]) -> None:
        """Put back all that has been written since it was noted."""
        for guard, key, value in reversed(self._in_order):
            if not is_same(guard.get(key), value):
                guard.put(key, value)
