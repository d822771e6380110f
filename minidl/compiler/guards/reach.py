"""From the names that the traced code uses to the values that they lead to, with a note of each.

The walk starts at the function, its arguments, and the globals of the code that ran. From an object
it follows each attribute that any of that code names. It is repeated just before each new piece of
code starts, and the first note of a value stands. So the notes are of the state before the trace.
"""

import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, ModuleType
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
    Notes,
    Path,
    Stream,
    pairs_in,
)
from minidl.compiler.guards.mentions import ANY_ATTRIBUTE, LENGTH, WHOLE, Name, Names, mentions
from minidl.compiler.unsure import Unsure
from minidl.core.features.source import is_ours
from minidl.engine import Op, Tensor, registry
from minidl.graph.graph import Graph
from minidl.nn.module import Module

# Each call compares all of this, which must stay cheaper than running the function.
MOST_VALUES = 20_000
MOST_BYTES = 16 << 20  # of one array

_SIZES = {LENGTH, *(Name("attribute", word) for word in ("shape", "ndim", "size", "dtype"))}
# How much of one of these is read depends on the name by which it was reached.
_READ_IN_PART = (list, dict, np.ndarray, ModuleType, types.SimpleNamespace)

Found: TypeAlias = Iterable[tuple[Any, Path]]


class Reach:
    def __init__(self) -> None:
        self.names, self.notes = Names(), Notes()
        self.tensors: dict[int, Tensor] = {}  # those that the walk has met, by their ids
        self.functions: set[int] = set()  # the same for functions, by the ids of their code
        self._roots: list[tuple[Any, Path]] = []
        self._is_open: dict[int, bool] = {}  # for each object: may any attribute of it be read?
        numpys_own: Any = np.random.random  # a library may draw from its stream, by no name
        self._in_stream(numpys_own.__self__, Path("np").then("attribute", "random"))

    def start_at(self, roots: Iterable[tuple[Any, str]]) -> None:
        self._roots += [(value, Path("").then("local", text).whole()) for value, text in roots]
        self.walk()

    def add_code(self, code: CodeType, its_globals: dict[str, Any] | None) -> None:
        """`code` is about to run. A library's globals are its own affair, and are not given."""
        self.names.add(code, is_learners=its_globals is not None)
        for name, then, *_ in mentions(code) if its_globals is not None else ():
            if then == LENGTH:  # which is so only while `len` is Python's own
                self.notes.take(Globals, its_globals, ["len"], Path(""))
            if name.kind == "global":
                self._roots += self.notes.take(Globals, its_globals, [name.word], Path(""))
            elif name.kind == "import":
                relative = f"{(its_globals or {}).get('__package__')}.{name.word}".rstrip(".")
                words = name.word, name.word.partition(".")[0], relative
                self._roots += self.notes.take(Globals, sys.modules, words, Path(""))
        self.walk()

    def open_up(self, objects: Iterable[Any]) -> None:
        """Any attribute may now be read of these objects."""
        if closed := [id(x) for x in objects if self._is_open.get(id(x)) is False]:
            self._is_open |= dict.fromkeys(closed, True)
            self.walk()

    def walk(self) -> None:
        waiting, seen = deque(self._roots), set()
        while waiting:
            value, path = waiting.popleft()
            name = path.names[-1] if type(value) in _READ_IN_PART else WHOLE
            if (id(value), name) not in seen and not values.is_inert(value):
                seen.add((id(value), name))
                waiting += self._inside(value, path, self.names.uses.get(name) or {WHOLE})
            if len(self.notes.guards) > MOST_VALUES:
                raise self._unsure(path, "leads to too many values to check on each call")

    def _unsure(self, path: Path, why: str) -> Unsure:
        return Unsure(f"{path.text} {why}", path.site(self.names.sites))

    def _may_read_all_of(self, value: Any) -> bool:
        return self._is_open.setdefault(id(value), False) or ANY_ATTRIBUTE in self.names.sites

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
        if values.is_python_object(value):
            return self._in_object(value, path, uses)
        raise self._unsure(path, f"({type(value).__name__}) has a state that cannot be checked")

    def _in_tensor(self, x: Tensor, path: Path) -> Found:
        """Its numbers are read afresh on each call, and need no guard."""
        if not x.is_symbolic:
            self.tensors[id(x)] = x
            self.notes.take(Attributes, x, ["spec", "requires_grad"], path)
            if "grad" in self.names.attributes:
                yield from self.notes.take(
                    Guard, x, [engine.grad_of], path.then("attribute", "grad")
                )
        words = [name.word for name in self.names.sites if name.kind == "attribute"]
        if ANY_ATTRIBUTE in self.names.sites:
            self.notes.take(Guard, x, [values.own_attributes], path)
            words += vars(x)
        if words or not values.is_library(type(x).__module__):
            yield from self.notes.take(Namespace, x, values.own_words(words), path)
            yield type(x), path

    def _in_op(self, op: Op, path: Path) -> Found:
        path = Path(f"the op {op.name}", path.names)
        self.notes.take(
            Guard, op.rules, [len], at := Path(f"a gradient rule of {op.name}", path.names)
        )
        rules = self.notes.take(Items, op.rules, op.rules, at)
        yield from ((rule.body, path) for rule, _ in rules if not is_ours(rule.body.__code__))
        if not op.builtin:
            self.notes.take(
                Guard, op.name, [registry.get], path
            )  # a meta-op finds its parts by name
            self.notes.take(
                Attributes, op.kernel, ["__code__"], path
            )  # it may have been written out
            words = "kernel", "infer", "plain", "lod_rule", "check_for"
            yield from self.notes.take(Attributes, op, words, path)

    def _in_function(self, fn: FunctionType, path: Path) -> Found:
        code = fn.__code__
        self.functions.add(id(code))
        has_run, path = id(code) in self.names.ran, Path(fn.__name__, path.names)
        cells = zip(code.co_freevars, fn.__closure__ or (), strict=True) if has_run else ()
        if is_ours(code):  # such as a decorator's wrapper, whose variables nobody can change
            yield from ((cell.cell_contents, path.whole()) for _, cell in cells)
            return
        for word, cell in cells:
            if Name("cell", word) in self.names.uses:
                yield from self.notes.take(
                    Attributes, cell, ["cell_contents"], path.then("cell", word)
                )
        if has_run:  # %autoreload replaces these, and keeps the function
            words = {
                "__code__",
                "__defaults__",
                "__kwdefaults__",
                *self.names.attributes & {"__name__"},
            }
            yield from _whole(self.notes.take(Attributes, fn, words, path))
        if has_run or vars(fn):
            yield from self.notes.take(Namespace, fn, self.names.attributes, path)

    def _in_class(self, cls: type, path: Path) -> Found:
        for base in filter(lambda base: not values.is_built_in(base), cls.__mro__):
            at = Path(base.__name__, path.names)
            yield from self.notes.take(Namespace, base, self.names.attributes, at)
            if not values.is_library(base.__module__):
                yield from self.notes.take(
                    Namespace, base, _unnamed(base, self._may_read_all_of(cls)), at
                )
                self.notes.take(Guard, base, [values.size_of], at)  # it may gain an operator
                self.notes.take(Attributes, base, ["__bases__"], at)
        yield type(cls), path

    def _in_module(self, module: ModuleType, path: Path, uses: set[Name]) -> Found:
        words = self.names.attributes if WHOLE in uses else {str(use.word) for use in uses}
        if WHOLE in uses and self._may_read_all_of(module):
            self.notes.take(Contents, vars(module), [None], path)
            if not values.is_library(module.__name__):
                words = {*words, *_unnamed(module, True)}
        return self.notes.take(Namespace, module, {*words, "__getattr__"}, path)

    def _in_object(self, obj: Any, path: Path, uses: set[Name]) -> Found:
        cls, is_open = type(obj), self._may_read_all_of(obj)
        if isinstance(obj, Module):
            path = Path(cls.__name__, path.names)  # Dropout.p, and not model._modules['1'].p
        if isinstance(obj, types.SimpleNamespace):  # its `str` and `==` are in C, and read it all
            is_open |= any(use.kind != "attribute" or use.word.startswith("__") for use in uses)
        if isinstance(obj, Graph):  # the engine runs it, and the engine's names are not followed
            self.notes.take(Attributes, obj, ["nodes"], path)
            yield from ((leaf.tensor, path) for leaf in obj.leaves)
            yield from ((home.table, path.whole()) for home in obj._homes)
        if isinstance(obj, Graph) or cls.__module__.startswith(("minidl.core", "minidl.compiler")):
            is_open = False  # these keep caches and counts of their own
        if is_open:
            self._is_open[id(cls)] = True
        yield from self.notes.take(Attributes, obj, ["__class__"], path)
        for base in filter(lambda base: "__slots__" in vars(base), cls.__mro__):
            slots = [word for word, x in vars(base).items() if type(x) is MemberDescriptorType]
            read = [word for word in slots if is_open or word in self.names.attributes]
            yield from self.notes.take(Attributes, obj, read, path)
        if hasattr(obj, "__dict__"):
            yield from self.notes.take(Namespace, obj, self.names.attributes, path)
            if is_open:
                yield from _whole(self.notes.take(Attributes, obj, ["__dict__"], path))

    def _in_array(self, array: engine.Array, path: Path, uses: set[Name]) -> Found:
        if uses <= _SIZES:
            self.notes.take(Attributes, array, ["shape"], path)
        elif array.nbytes > MOST_BYTES:
            raise self._unsure(path, "is too large an array to check on each call")
        else:
            self.notes.take(Contents, array, [None], path)
        return ()

    def _in_container(self, held: Any, path: Path, uses: set[Name]) -> Found:
        keys = [use.word for use in uses if use.kind == "key" and type(held) is dict]
        if len(keys) == len(uses - {LENGTH}):  # the code reads only these
            if LENGTH in uses:
                self.notes.take(Guard, held, [len], Path(f"len({path.text})", path.names))
            yield from self.notes.take(Items, held, keys, path)
            return
        if len(held) > MOST_VALUES:
            raise self._unsure(path, "has too many items to check on each call")
        pairs: Iterable[tuple[Any, Any]] = enumerate(held)
        if not isinstance(held, tuple | frozenset):
            [(flat, _)] = self.notes.take(Contents, held, [None], path)
            pairs = pairs_in(held, flat)
        for key, item in pairs:
            if not (values.is_inert(key) and values.is_inert(item)):
                yield from ((key, path.whole()), (item, path.then("key", key).whole()))
        if not values.is_built_in(type(held)):
            yield from self._in_object(held, path, uses)

    def _in_stream(self, stream: Any, path: Path) -> Found:
        is_new = (Stream, id(stream)) not in self.notes.guards
        self.notes.take(Stream, stream, [None], path)
        guard = self.notes.guards[Stream, id(stream)]
        guard.path = path
        if is_new:  # Move it on. Seeding it and drawing might otherwise end just where it began.
            stream.random()
            guard.noted[None] = guard.get(None)
        return ()


def _whole(found: Found) -> Found:
    return [(value, path.whole()) for value, path in found]


def _unnamed(holder: Any, is_open: bool) -> Iterator[str]:
    """What may be read of a class or a module without being named, as `a + b` reads `__add__`."""
    for word, value in vars(holder).items():
        is_method = isinstance(value, FunctionType | staticmethod | classmethod)
        if is_method if word.startswith("__") else is_open and word != "_abc_impl":
            yield word
