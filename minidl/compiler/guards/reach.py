"""From the names that the traced code uses to the values that they lead to, with a guard for each.

The walk starts at the function, its arguments, and the globals of the code that ran. From an object
it follows each attribute that any of that code names. It is repeated just before each new piece of
code starts, and a guard keeps the value that it saw first. So the guards hold the state from before
the trace, and one that is broken at its end shows what the trace wrote.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from minidl import engine
from minidl.compiler.guards import values
from minidl.compiler.guards.guard import (
    Absent,
    Attribute,
    Contents,
    Guard,
    Item,
    Numbers,
    Path,
    Sites,
    Stream,
    Unsure,
    table_of,
)
from minidl.compiler.guards.mentions import LENGTH, WHOLE, Name, mentions
from minidl.core.features.runtime_attributes import Mode
from minidl.core.features.source import is_ours
from minidl.engine import Op, Tensor, registry
from minidl.graph.graph import Graph
from minidl.nn.module import Module

# Each call compares all of this, which must stay cheaper than running the function.
MOST_VALUES = 20_000
MOST_BYTES = 16 << 20  # of one array

_SIZES = {LENGTH, *(Name("attribute", word) for word in ("shape", "ndim", "size", "dtype"))}
# What Python reads to call an object, and where compiled functions and meta-ops keep their code.
_ALWAYS_READ = {"__call__", "_fn", "_original", "functions"}
_PARTS_OF_OP = ("kernel", "infer", "plain", "lod_rule", "check_for")

Found: TypeAlias = Iterator[tuple[Any, Path]]
G = TypeVar("G", bound=Guard)


class Reach:
    def __init__(self) -> None:
        self.guards: dict[tuple[type, int, Any], Guard] = {}  # by kind, holder and key
        self.tensors: dict[int, Tensor] = {}
        self.ran: dict[int, CodeType] = {}
        self.functions: set[int] = set()  # the ids of the code of those that were reached
        self.cached: set[int] = set()  # those of them whose results an lru_cache keeps
        self.sites: Sites = {}
        self._roots: list[tuple[Any, Path]] = []
        self._globals: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self._attributes = set(_ALWAYS_READ)
        self._uses: dict[Name, set[Name]] = defaultdict(set)  # what is done with a name's value
        self._written: set[Name] = set()
        self._is_open: dict[int, bool] = {}  # for each object: may any attribute of it be read?
        self._all_are_open = False
        numpys_own: Any = np.random.random  # a library may draw from its stream, by no name
        self._keep(Stream, numpys_own.__self__, None, Path("np").then("attribute", "random"))

    # What it is told.

    def start_at(self, roots: Iterable[tuple[Any, str]]) -> None:
        self._roots += [(value, Path("").then("local", text).whole()) for value, text in roots]
        self.walk()

    def guard_modes(self, modes: Iterable[Mode]) -> None:
        for mode in modes:
            self._keep(Item, vars(mode), "training", Path("training"))

    def add_code(self, code: CodeType, its_globals: dict[str, Any] | None) -> None:
        """`code` is about to run. A library's globals are its own affair, and are not given."""
        for name, then, offset, writes in mentions(code).all:
            self._uses[name].add(then)
            if name.kind == "attribute":
                self._attributes.add(name.word)
            if its_globals is None:
                continue
            if name not in self.sites or (writes and name not in self._written):
                self.sites[name] = code, offset
                self._written.update([name] * writes)
            if name.kind == "global":
                self._read_from(its_globals, name.word)
            elif name.kind == "import":
                relative = f"{its_globals.get('__package__')}.{name.word}".rstrip(".")
                self._read_from(sys.modules, name.word, name.word.partition(".")[0], relative)
        self.walk()

    def _read_from(self, table: dict[str, Any], *words: str) -> None:
        self._globals.setdefault(id(table), (table, set()))[1].update(words)

    def add_attributes(self, objects: Iterable[Any], words: Iterable[str]) -> None:
        """These attributes may now be read of these objects."""
        new = set(words) - self._attributes
        if new and not self._is_open.keys().isdisjoint(map(id, objects)):
            self._attributes |= new
            self.walk()

    def open_up(self, objects: Iterable[Any]) -> None:
        """Any attribute may now be read of these objects."""
        if closed := [id(x) for x in objects if self._is_open.get(id(x)) is False]:
            self._is_open |= dict.fromkeys(closed, True)
            self.walk()

    def open_all(self) -> None:
        if not self._all_are_open:
            self._all_are_open = True
            self.walk()

    def _may_read_all_of(self, obj: Any) -> bool:
        return self._is_open.setdefault(id(obj), False) or self._all_are_open

    # The walk. Each `_in_` method guards what one kind of value holds, and yields that.

    def walk(self) -> None:
        waiting, seen = deque(self._roots), set()
        for table, words in self._globals.values():
            waiting += self._in_table(table, words, Path(""), "global")
        while waiting:
            value, path = waiting.popleft()
            # How much of one of these is read depends on the name by which it was reached.
            name = path.names[-1] if type(value) in (list, dict, np.ndarray, ModuleType) else None
            if (id(value), name) not in seen and not values.is_inert(value):
                seen.add((id(value), name))
                waiting += self._inside(value, path, self._uses.get(path.names[-1]) or {WHOLE})
            if len(self.guards) > MOST_VALUES:
                raise self._unsure(path, "leads to too many values to check on each call")

    def _inside(self, value: Any, path: Path, uses: set[Name]) -> Iterable[tuple[Any, Path]]:
        match value:
            case Tensor():
                return self._in_tensor(value, path)
            case Op():
                return self._in_op(value, path)
            case FunctionType():
                return self._in_function(value, path)
            case type():
                return self._in_class(value, path)
            case ModuleType():
                return self._in_module(value, path, uses)
            case partial(func=BuiltinFunctionType() as called) if values.is_outward(called):
                raise self._unsure(path, f"calls {called.__name__}")  # which no profiler is told
            case np.random.Generator() | np.random.RandomState():
                self._keep(Stream, value, None, path).path = path
                return ()
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return self._in_array(value, path, uses)
        if isinstance(value, values.CONTAINERS):
            return self._in_container(value, path, uses)
        if type(value) in values.WRAPPERS:
            return [(getattr(value, word), path.whole()) for word in values.WRAPPERS[type(value)]]
        if isinstance(value, values.CACHE):
            self.cached.add(id(getattr(value.__wrapped__, "__code__", None)))
            return [(self._keep(Guard, value, values.kept_by, path).value, path.whole())]
        if values.is_python_object(value):
            return self._in_object(value, path)
        raise self._unsure(path, f"({type(value).__name__}) has a state that cannot be checked")

    def _in_tensor(self, x: Tensor, path: Path) -> Found:
        """Its numbers are read afresh on each call, and need no guard."""
        if not x.is_symbolic:
            self.tensors[id(x)] = x
            self._keep(Attribute, x, "spec", path)
            for word in ("requires_grad", *self._attributes.intersection(vars(x))):
                yield self._attribute(x, word, path)
            written = {name.word for name in self._written if name.kind == "attribute"}
            if new := {word for word in written if not hasattr(x, word)}:
                self._keep(Absent, vars(x), "attribute", path).value |= new
            if "grad" in self._attributes:
                at = path.then("attribute", "grad")
                yield self._keep(Guard, x, engine.grad_of, at).value, at

    def _in_op(self, op: Op, path: Path) -> Found:
        path = Path(f"the op {op.name}", path.names)
        at = Path(f"a gradient rule of {op.name}", path.names)
        self._keep(Guard, op.rules, len, at)
        for slot in op.rules:
            if not is_ours((body := self._keep(Item, op.rules, slot, at).value.body).__code__):
                yield body, path
        if not op.builtin:
            self._keep(Guard, op.name, registry.get, path)  # a meta-op finds its parts by name
            self._keep(Attribute, op.kernel, "__code__", path)  # it may have been written out
            yield from (self._attribute(op, word, path) for word in _PARTS_OF_OP)

    def _in_function(self, fn: FunctionType, path: Path) -> Found:
        code = fn.__code__
        self.functions.add(id(code))
        has_run, path = id(code) in self.ran, Path(fn.__name__, path.names)
        cells = zip(code.co_freevars, fn.__closure__ or (), strict=True) if has_run else ()
        if is_ours(code):  # such as a decorator's wrapper, whose variables nobody can change
            yield from ((cell.cell_contents, path.whole()) for _, cell in cells)
            return
        for word, cell in cells:
            if Name("cell", word) in self._uses:
                at = path.then("cell", word)
                yield self._keep(Attribute, cell, "cell_contents", at).value, at
        if has_run:  # %autoreload replaces these, and keeps the function
            for word in ("__code__", "__defaults__", "__kwdefaults__"):
                yield self._keep(Attribute, fn, word, path).value, path.whole()
        if has_run or vars(fn):
            yield from self._in_table(vars(fn), self._attributes, path)

    def _in_class(self, cls: type, path: Path) -> Found:
        for base in filter(lambda base: not values.is_built_in(base), cls.__mro__):
            words = self._attributes
            if not values.is_library(base.__module__):
                is_open = self._may_read_all_of(cls)
                words = words | {w for w, x in vars(base).items() if _may_be_read(w, x, is_open)}
            yield from self._in_table(base, words, Path(base.__name__, path.names))
        yield type(cls), path

    def _in_module(self, module: ModuleType, path: Path, uses: set[Name]) -> Found:
        words = self._attributes if WHOLE in uses else {use.word for use in uses}
        yield from self._in_table(vars(module), {*words, "__getattr__"}, path)
        if self._may_read_all_of(module) and WHOLE in uses:
            everything = self._keep(Contents, vars(module), None, path).items()
            if not values.is_library(module.__name__):
                yield from ((x, path.whole()) for w, x in everything if _may_be_read(w, x, True))

    def _in_object(self, obj: Any, path: Path) -> Found:
        cls, is_open = type(obj), self._may_read_all_of(obj)
        if isinstance(obj, Module):
            path = Path(cls.__name__, path.names)  # Dropout.p, and not model._modules['1'].p
        if isinstance(obj, Graph):  # the engine runs it, and the engine's names are not followed
            self._keep(Attribute, obj, "nodes", path)
            yield from ((leaf.tensor, path) for leaf in obj.leaves)
            yield from ((home.table, path.whole()) for home in obj._homes)
        if isinstance(obj, Graph) or cls.__module__.startswith(
            ("minidl.core.", "minidl.compiler.")
        ):
            is_open = False  # these keep caches and counts of their own
        self._is_open[id(cls)] = is_open or self._is_open.get(id(cls), False)
        yield self._attribute(obj, "__class__", path)
        if hasattr(obj, "__dict__"):
            self._keep(Attribute, obj, "__dict__", path)  # it can be replaced as a whole
            yield from self._in_table(vars(obj), self._attributes, path)
            if is_open:
                everything = self._keep(Contents, vars(obj), None, path).items()
                yield from ((x, path.then("attribute", w).whole()) for w, x in everything)
        for base in filter(lambda base: "__slots__" in vars(base), cls.__mro__):
            for word, slot in vars(base).items():
                if isinstance(slot, MemberDescriptorType) and (is_open or word in self._attributes):
                    yield self._attribute(obj, word, path)

    def _in_array(self, array: engine.Array, path: Path, uses: set[Name]) -> Found:
        if uses <= _SIZES:
            yield self._attribute(array, "shape", path)
        elif array.nbytes > MOST_BYTES:
            raise self._unsure(path, "is too large an array to check on each call")
        else:
            self._keep(Numbers, array, None, path)

    def _in_container(self, held: Any, path: Path, uses: set[Name]) -> Found:
        keys = [use.word for use in uses if use.kind == "key"]
        # Only a copy of a whole list could undo `del items[0]`.
        is_read_list = type(held) is list and path.names[-1] not in self._written
        can_pick = type(held) is dict or (is_read_list and {*map(type, keys)} <= {int})
        if can_pick and len(keys) == len(uses - {LENGTH}):
            if LENGTH in uses:
                self._keep(Guard, held, len, Path(f"len({path.text})", path.names))
            for key in keys:
                yield self._keep(Item, held, key, at := path.then("key", key)).value, at
            return
        if len(held) > MOST_VALUES:
            raise self._unsure(path, "has too many items to check on each call")
        is_fixed = isinstance(held, tuple | frozenset)
        items = enumerate(held) if is_fixed else self._keep(Contents, held, None, path).items()
        for key, item in items:
            if not (values.is_inert(key) and values.is_inert(item)):
                yield from ((key, path.whole()), (item, path.then("key", key).whole()))
        if not values.is_built_in(type(held)):
            yield from self._in_object(held, path)

    def _in_table(self, holder: Any, words: set[str], path: Path, kind: str = "attribute") -> Found:
        """Guard these names in a dict or a class: their values, or that it still lacks them."""
        absent = self._keep(Absent, holder, kind, path).value
        for word in sorted(words - absent):
            if word in table_of(holder) or (Item, id(holder), word) in self.guards:
                at = path.then(kind, word)
                yield self._keep(Item, holder, word, at).value, at
            else:
                absent.add(word)

    def _attribute(self, obj: Any, word: str, path: Path) -> tuple[Any, Path]:
        at = path.then("attribute", word)
        return self._keep(Attribute, obj, word, at).value, at

    def _keep(self, kind: type[G], holder: Any, key: Any, path: Path) -> G:
        """The guard of one place, which is made only the first time."""
        if (place := (kind, id(holder), key)) not in self.guards:
            self.guards[place] = kind(holder, key, path)
        return self.guards[place]  # type: ignore[return-value]

    def _unsure(self, path: Path, why: str) -> Unsure:
        return Unsure(f"{path.text} {why}", path.site(self.sites))


def _may_be_read(word: str, value: Any, by_computed_name: bool) -> bool:
    """Without any code naming it. `a + b` calls `__add__`, and `__doc__` only describes."""
    if word.startswith("__"):
        return isinstance(value, FunctionType | staticmethod | classmethod)
    return by_computed_name and word != "_abc_impl"
