"""From the names that the traced code uses to the values that they lead to, with a note of each.

The walk starts at the function, its arguments, and the globals of the code that ran. From an object
it follows each attribute that any of that code names. It is repeated just before each new piece of
code starts, and the first note of a value stands. So the notes are of the state before the trace.
"""

import sys
from collections import ChainMap, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeAlias

import numpy as np

from minidl import engine
from minidl.compiler.guards import values
from minidl.compiler.guards.guard import (
    Attributes,
    Contents,
    Globals,
    Guard,
    Items,
    Namespace,
    Path,
    Stream,
    pairs_in,
)
from minidl.compiler.guards.mentions import ANY_ATTRIBUTE, IDENTITY, LENGTH, WHOLE, Name, mentions
from minidl.compiler.unsure import Unsure
from minidl.core.features.source import Site, is_ours
from minidl.engine import Op, Tensor, registry
from minidl.graph.graph import Graph
from minidl.nn.module import Module

# Each call compares all of this, which must stay cheaper than running the function.
MOST_VALUES = 20_000
MOST_BYTES = 16 << 20  # of one array

_SIZES = {LENGTH, *(Name("attribute", word) for word in ("shape", "ndim", "size", "dtype"))}
# What Python reads to call an object, and where compiled functions and meta-ops keep their code.
_ALWAYS_READ = {"__call__", "_fn", "_original", "functions"}
# How much of one of these is read depends on the name by which it was reached.
_READ_IN_PART = (list, dict, np.ndarray, ModuleType, SimpleNamespace)

Found: TypeAlias = Iterable[tuple[Any, Path]]


class Reach:
    def __init__(self) -> None:
        # What the code that ran says.
        self.ran: dict[int, CodeType] = {}
        self._uses: dict[Name, set[Name]] = defaultdict(set)  # what is done with a name's value
        self._attributes = set(_ALWAYS_READ)
        self._writes: dict[Name, Site] = {}
        self.sites = ChainMap(self._writes, {})  # the learner's names; a line that writes wins
        self._open: set[int] = set()  # the objects of which it may read any attribute
        # What the walk has found.
        self._roots: list[tuple[Any, Path]] = []
        self.guards: dict[tuple[type, int], Guard] = {}  # by kind and holder
        self._notes: list[tuple[Guard, Any, Any]] = []  # (guard, key, value), the oldest first
        self._met: set[int] = set()
        self.tensors: dict[int, Tensor] = {}
        self.functions: set[int] = set()  # the ids of their code
        self.cached: set[int] = set()  # those of them whose results an lru_cache keeps
        numpys_own: Any = np.random.random  # a library may draw from its stream, by no name
        self._in_stream(numpys_own.__self__, Path("np").then("attribute", "random"))

    def start_at(self, roots: Iterable[tuple[Any, str]]) -> None:
        self._roots += [(value, Path("").then("local", text).whole()) for value, text in roots]
        self.walk()

    def add_code(self, code: CodeType, its_globals: dict[str, Any] | None) -> None:
        """`code` is about to run. A library's globals are its own affair, and are not given."""
        for name, then, offset, writes in mentions(code):
            self._uses[name].add(then)
            if name.kind == "attribute":
                self._attributes.add(name.word)
            if its_globals is None:
                continue
            self.sites.maps[0 if writes else 1].setdefault(name, (code, offset))
            if then == LENGTH:  # which holds only while `len` is Python's own
                self.note(Globals, its_globals, ["len"], Path(""))
            if name.kind == "global":
                self._roots += self.note(Globals, its_globals, [name.word], Path(""))
            elif name.kind == "import":
                relative = f"{its_globals.get('__package__')}.{name.word}".rstrip(".")
                words = name.word, name.word.partition(".")[0], relative
                self._roots += self.note(Globals, sys.modules, words, Path(""))
        self.walk()

    def open_up(self, objects: Iterable[Any]) -> None:
        """Any attribute may now be read of these objects."""
        if closed := self._met.intersection(map(id, objects)) - self._open:
            self._open |= closed
            self.walk()

    def note(self, kind: type[Guard], holder: Any, keys: Iterable[Any], path: Path) -> Found:
        """Note what `holder` has for each key, if that is not yet noted. Return those values."""
        if (guard := self.guards.get((kind, id(holder)))) is None:
            guard = self.guards[kind, id(holder)] = kind(holder, path)
        noted, found = guard.noted, []
        for key in sorted(keys) if type(keys) is set else keys:  # so that messages repeat
            if key not in noted:
                noted[key] = guard.get(key)
                self._notes.append((guard, key, noted[key]))
            if noted[key] is not values.MISSING:
                found.append((noted[key], guard.path_to(key, path)))
        return found

    @property
    def same(self) -> Callable[[Any, Any], bool]:
        """How to tell whether a value is still as it was noted."""
        return values.same_objects if IDENTITY in self.sites else values.same

    def undo(self) -> None:
        """Put back all that has been written since it was noted."""
        for guard, key, value in reversed(self._notes):
            if not self.same(guard.get(key), value):
                guard.put(key, value)

    def walk(self) -> None:
        waiting, seen = deque(self._roots), set()
        while waiting:
            value, path = waiting.popleft()
            name = path.names[-1] if type(value) in _READ_IN_PART else WHOLE
            if (id(value), name) not in seen and not values.is_inert(value):
                seen.add((id(value), name))
                self._met.add(id(value))
                waiting += self._inside(value, path, self._uses.get(name) or {WHOLE})
            if len(self.guards) > MOST_VALUES:
                raise self._unsure(path, "leads to too many values to check on each call")

    def _unsure(self, path: Path, why: str) -> Unsure:
        return Unsure(f"{path.text} {why}", path.site(self.sites))

    def _is_open(self, value: Any) -> bool:
        return id(value) in self._open or ANY_ATTRIBUTE in self.sites

    # The rest says what is inside each kind of value. Each method notes that, and hands it on.

    def _inside(self, value: Any, path: Path, uses: set[Name]) -> Found:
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
            case np.random.Generator() | np.random.RandomState():
                return self._in_stream(value, path)
            case partial(func=BuiltinFunctionType() as called) if values.is_outward(called):
                raise self._unsure(path, f"calls {called.__name__}")  # which no profiler is told
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return self._in_array(value, path, uses)
        if isinstance(value, values.CONTAINERS):
            return self._in_container(value, path, uses)
        if type(value) in values.WRAPPERS:
            return [(getattr(value, word), path.whole()) for word in values.WRAPPERS[type(value)]]
        if isinstance(value, values.CACHE):
            self.cached.add(id(getattr(value.__wrapped__, "__code__", None)))
            return _whole(self.note(Guard, value, [values.kept_by], path))
        if values.is_python_object(value):
            return self._in_object(value, path, uses)
        raise self._unsure(path, f"({type(value).__name__}) has a state that cannot be checked")

    def _in_tensor(self, x: Tensor, path: Path) -> Iterator[tuple[Any, Path]]:
        """Its numbers are read afresh on each call, and need no guard."""
        if not x.is_symbolic:
            self.tensors[id(x)] = x
            self.note(Attributes, x, ["spec", "requires_grad"], path)
            if "grad" in self._attributes:
                yield from self.note(Guard, x, [engine.grad_of], path.then("attribute", "grad"))
        words = [name.word for name in self.sites if name.kind == "attribute"]
        if ANY_ATTRIBUTE in self.sites:
            self.note(Guard, x, [values.own_attributes], path)
            words += vars(x)
        if words:
            yield from self.note(Namespace, x, values.own_words(words), path)
            yield type(x), path

    def _in_op(self, op: Op, path: Path) -> Iterator[tuple[Any, Path]]:
        path = Path(f"the op {op.name}", path.names)
        self.note(Guard, op.rules, [len], at := Path(f"a gradient rule of {op.name}", path.names))
        rules = self.note(Items, op.rules, op.rules, at)
        yield from ((rule.body, path) for rule, _ in rules if not is_ours(rule.body.__code__))
        if not op.builtin:
            self.note(Guard, op.name, [registry.get], path)  # a meta-op finds its parts by name
            self.note(Attributes, op.kernel, ["__code__"], path)  # it may have been written out
            words = "kernel", "infer", "plain", "lod_rule", "check_for"
            yield from self.note(Attributes, op, words, path)

    def _in_function(self, fn: FunctionType, path: Path) -> Iterator[tuple[Any, Path]]:
        code = fn.__code__
        self.functions.add(id(code))
        has_run, path = id(code) in self.ran, Path(fn.__name__, path.names)
        cells = zip(code.co_freevars, fn.__closure__ or (), strict=True) if has_run else ()
        if is_ours(code):  # such as a decorator's wrapper, whose variables nobody can change
            yield from ((cell.cell_contents, path.whole()) for _, cell in cells)
            return
        for word, cell in cells:
            if Name("cell", word) in self._uses:
                yield from self.note(Attributes, cell, ["cell_contents"], path.then("cell", word))
        if has_run:  # %autoreload replaces these, and keeps the function
            words = {"__code__", "__defaults__", "__kwdefaults__", *self._attributes & {"__name__"}}
            yield from _whole(self.note(Attributes, fn, words, path))
        if has_run or vars(fn):
            yield from self.note(Namespace, fn, self._attributes, path)

    def _in_class(self, cls: type, path: Path) -> Iterator[tuple[Any, Path]]:
        for base in filter(lambda base: not values.is_built_in(base), cls.__mro__):
            at = Path(base.__name__, path.names)
            yield from self.note(Namespace, base, self._attributes, at)
            if not values.is_library(base.__module__):
                yield from self.note(Namespace, base, _unnamed(base, self._is_open(cls)), at)
                self.note(Guard, base, [values.size_of], at)  # it may gain an operator
                self.note(Attributes, base, ["__bases__"], at)
        yield type(cls), path

    def _in_module(self, module: ModuleType, path: Path, uses: set[Name]) -> Found:
        words = self._attributes if WHOLE in uses else {str(use.word) for use in uses}
        if WHOLE in uses and self._is_open(module):
            self.note(Contents, vars(module), [None], path)
            if not values.is_library(module.__name__):
                words = {*words, *_unnamed(module, True)}
        return self.note(Namespace, module, {*words, "__getattr__"}, path)

    def _in_object(self, obj: Any, path: Path, uses: set[Name]) -> Iterator[tuple[Any, Path]]:
        cls, is_open = type(obj), self._is_open(obj)
        if isinstance(obj, Module):
            path = Path(cls.__name__, path.names)  # Dropout.p, and not model._modules['1'].p
        if isinstance(obj, SimpleNamespace):  # its `str` and `==` are written in C, and read it all
            is_open |= any(use.kind != "attribute" or use.word.startswith("__") for use in uses)
        if isinstance(obj, Graph):  # the engine runs it, and the engine's names are not followed
            self.note(Attributes, obj, ["nodes"], path)
            yield from ((leaf.tensor, path) for leaf in obj.leaves)
            yield from ((home.table, path.whole()) for home in obj._homes)
        if isinstance(obj, Graph) or cls.__module__.startswith(("minidl.core", "minidl.compiler")):
            is_open = False  # these keep caches and counts of their own
        if is_open:
            self._open.add(id(cls))
        yield from self.note(Attributes, obj, ["__class__"], path)
        for base in filter(lambda base: "__slots__" in vars(base), cls.__mro__):
            slots = {word for word, x in vars(base).items() if type(x) is MemberDescriptorType}
            yield from self.note(
                Attributes, obj, slots if is_open else slots & self._attributes, path
            )
        if hasattr(obj, "__dict__"):
            yield from self.note(Namespace, obj, self._attributes, path)
            if is_open:
                yield from _whole(self.note(Attributes, obj, ["__dict__"], path))

    def _in_array(self, array: engine.Array, path: Path, uses: set[Name]) -> Found:
        if uses <= _SIZES:
            self.note(Attributes, array, ["shape"], path)
        elif array.nbytes > MOST_BYTES:
            raise self._unsure(path, "is too large an array to check on each call")
        else:
            self.note(Contents, array, [None], path)
        return ()

    def _in_container(self, held: Any, path: Path, uses: set[Name]) -> Iterator[tuple[Any, Path]]:
        keys = [use.word for use in uses if use.kind == "key"]
        # Only a copy of a whole list could undo `del items[0]`.
        is_read_list = type(held) is list and path.names[-1] not in self._writes
        can_pick = type(held) is dict or (is_read_list and {*map(type, keys)} <= {int})
        if can_pick and len(keys) == len(uses - {LENGTH}):
            if LENGTH in uses:
                self.note(Guard, held, [len], Path(f"len({path.text})", path.names))
            yield from self.note(Items, held, keys, path)
            return
        if len(held) > MOST_VALUES:
            raise self._unsure(path, "has too many items to check on each call")
        pairs: Iterable[tuple[Any, Any]] = enumerate(held)
        if not isinstance(held, tuple | frozenset):
            [(flat, _)] = self.note(Contents, held, [None], path)
            pairs = pairs_in(held, flat)
        for key, item in pairs:
            if not (values.is_inert(key) and values.is_inert(item)):
                yield from ((key, path.whole()), (item, path.then("key", key).whole()))
        if not values.is_built_in(type(held)):
            yield from self._in_object(held, path, uses)

    def _in_stream(self, stream: Any, path: Path) -> Found:
        is_new = (Stream, id(stream)) not in self.guards
        self.note(Stream, stream, [None], path)
        guard = self.guards[Stream, id(stream)]
        guard.path = path
        if is_new:  # Move it on. Seeding it and drawing might otherwise end just where it began.
            stream.random()
            guard.noted[None] = guard.get(None)
        return ()


def _whole(found: Found) -> Found:
    return [(value, path.whole()) for value, path in found]


def _unnamed(holder: Any, is_open: bool) -> list[str]:
    """What may be read of a class or a module without being named, as `a + b` reads `__add__`."""
    methods = (FunctionType, staticmethod, classmethod)
    return [
        word
        for word, value in vars(holder).items()
        if (
            isinstance(value, methods) if word.startswith("__") else is_open and word != "_abc_impl"
        )
    ]
