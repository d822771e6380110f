"""Watching a trace. Python tells a profiler of every call, so that shows which code really ran.

Each piece of code is handed to `Reach` before its first line runs. A call whose effect could not be
taken back, such as `print`, is stopped just before it happens, and the function runs uncompiled.
"""

import gc
import sys
from collections.abc import Callable
from functools import partial
from types import CodeType, FrameType, ModuleType
from typing import Any, Literal, TypeVar

from minidl.compiler.guards.guard import Stream
from minidl.compiler.guards.mentions import ANY_ATTRIBUTE, mentions
from minidl.compiler.guards.questions import (
    ENGINE_MAY_ASK,
    QUESTIONS,
    check_effects,
    check_question,
)
from minidl.compiler.guards.reach import Reach
from minidl.compiler.guards.values import is_library, is_outward
from minidl.compiler.unsure import Unsure
from minidl.core.features.source import Site, is_ours
from minidl.engine import state, tick

T = TypeVar("T")
# The engine reads nothing but what it is given. A library reads attributes of that. The learner's
# code reads its globals too. What a foreign package does, such as drawing, is anybody's guess.
Role = Literal["engine", "library", "learner", "foreign"]

_ENGINE = ("minidl.core.", "minidl.ops.", "minidl.graph.", "minidl.compiler.", "namedtuple_")


class Watch:
    """`with Watch() as watch: watch.run(fn)`. Afterwards, all that fn wrote has been put back."""

    def __init__(self) -> None:
        self.reach, self._started = Reach(), tick()
        self._roles: dict[int, Role] = {}  # by the id of the code
        self.learners: list[CodeType] = []  # the learner's code that ran, in order
        self._seen: set[tuple[int, int]] = set()
        self._computing_names: set[int] = set()  # a library's code that does, by its id
        self._unwatched: FrameType | None = None
        self._stopped: Unsure | None = None

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *error: object) -> None:
        self.reach.notes.undo(self.reach.names.same)

    def run(self, fn: Callable[[], T]) -> T:
        """Call `fn`. If all that it did cannot be guarded, raise Unsure."""
        other_profiler: Any = sys.getprofile()
        collects = gc.isenabled()
        gc.disable()  # or somebody's __del__ could run in the middle, and seem to be part of fn
        try:
            sys.setprofile(self._on_event)
            result: T = sys.call_tracing(fn, ())  # which a debugger's prompt would switch off
            saw_it_all = sys.getprofile() == self._on_event
        finally:
            sys.setprofile(None)
            # cProfile's is no function, and can only put itself back.
            getattr(other_profiler, "enable", partial(sys.setprofile, other_profiler))()
            if collects:
                gc.enable()
        if not saw_it_all:  # Python drops a profiler that raises, even if fn catches the error
            raise self._stopped or Unsure("it starts a profiler")
        return result

    def check(self) -> None:
        """Once all has run, raise Unsure if it wrote something or ran code from nowhere."""
        reach = self.reach
        reach.walk()
        for guard in reach.notes.guards.values():
            for key in guard.changed(reach.names.same):
                path = guard.path_to(key)
                verb = "draws from" if isinstance(guard, Stream) else "changes"
                raise Unsure(f"it {verb} {path.text}", path.site(reach.names.sites))
        made_inside = {id(inner) for code in self.learners for inner in code.co_consts}
        for code in self.learners:
            if id(code) not in reach.functions | made_inside and code.co_name != "<module>":
                raise Unsure(f"it calls {code.co_name} in a way that cannot be checked", (code, 0))

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._unwatched:
            if event == "return" and frame is self._unwatched:
                self._unwatched = None
            return
        role = self._roles.get(id(frame.f_code)) or self._role(frame)
        try:
            if role == "engine":
                return self._on_engine(frame, event)
            if state.undo is None:  # as a lazy layer does, to make its weights for good
                raise Unsure("it does something that is no part of the trace")
            if event == "call":
                self._on_call(frame, role)
            elif event == "c_call" and is_outward(argument):
                raise Unsure(f"it calls {argument.__name__}")
            if id(frame.f_code) in self._computing_names:  # and so, of some object that it has
                self.reach.open_up(_variables(frame))
        except Unsure as unsure:
            unsure.where = unsure.where or self._learners_site(frame)
            self._stopped = unsure
            raise

    def _role(self, frame: FrameType) -> Role:
        self.reach.names.ran[id(frame.f_code)] = frame.f_code
        role = self._roles[id(frame.f_code)] = _role_of(frame)
        return role

    def _is_called_by_engine(self, frame: FrameType) -> bool:
        caller = frame.f_back
        return caller is not None and (self._roles.get(id(caller.f_code)) or "engine") == "engine"

    def _on_call(self, frame: FrameType, role: Role) -> None:
        code, reach = frame.f_code, self.reach
        if role == "foreign":
            raise Unsure(f"it calls {frame.f_globals.get('__name__')}.{code.co_name}")
        is_chore = role == "library" and not is_ours(code) and id(code) not in reach.functions
        if is_chore and self._is_called_by_engine(frame):  # such as showing a warning
            self._unwatched = frame
            return
        if (id(code), id(frame.f_globals)) not in self._seen:
            self._seen.add((id(code), id(frame.f_globals)))
            self.learners += [code] * (role == "learner")
            is_handed_name = code.co_name == "__getattr__"  # by code that mentions it
            computes_names = any(each.name == ANY_ATTRIBUTE for each in mentions(code))
            if role == "library" and computes_names and not is_handed_name:
                self._computing_names.add(id(code))
            reach.add_code(code, frame.f_globals if role == "learner" else None)

    def _on_engine(self, frame: FrameType, event: str) -> None:
        key = id(frame.f_code)
        if event == "return" and state.undo:
            check_effects()
        if event != "call" or key not in QUESTIONS:
            return
        if key not in ENGINE_MAY_ASK or not self._is_called_by_engine(frame):
            check_question(key, frame.f_locals, self._started)

    def _learners_site(self, frame: FrameType | None) -> Site | None:
        while frame is not None and self._roles.get(id(frame.f_code)) != "learner":
            frame = frame.f_back
        return frame and (frame.f_code, max(frame.f_lasti, 0))


def _role_of(frame: FrameType) -> Role:
    name, code = str(frame.f_globals.get("__name__")), frame.f_code
    if name.startswith(_ENGINE):
        return "engine"
    if is_library(name):  # our decorators run through contextlib and NumPy
        return "engine" if is_ours(code) and not name.startswith("minidl") else "library"
    imported = (x.__name__ for x in frame.f_globals.values() if type(x) is ModuleType)
    is_installed = "-packages" in code.co_filename
    is_foreign = is_installed and not any(name.startswith("minidl") for name in imported)
    return "foreign" if is_foreign else "learner"


def _variables(frame: FrameType) -> list[Any]:
    """Python 3.13.0 crashes on reading a comprehension's variable that a closure also uses."""
    own, code = frame.f_locals, frame.f_code
    unsafe = set(code.co_cellvars) & set(code.co_varnames[code.co_argcount :])
    return [own[name] for name in own if name not in unsafe]
