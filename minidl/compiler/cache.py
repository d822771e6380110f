"""The traces of one compiled function: which of them fits a call, and when to make another."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from minidl.compiler.attempt import attempt
from minidl.compiler.guards.checker import Checker
from minidl.compiler.guards.values import brief, same
from minidl.compiler.pipeline import Pass
from minidl.compiler.program import Program
from minidl.compiler.report import Trace
from minidl.compiler.signature import Arguments
from minidl.compiler.unsure import Unsure
from minidl.core.features.nested import parts_of
from minidl.engine import Tensor, state
from minidl.graph.trace import argument_names

MOST_PROGRAMS = 64  # the one that was used longest ago makes way

# A trace takes as long as many calls, so traces are paid for out of a credit that calls earn.
MOST_CREDIT = 12  # traces for a changed value, with no reuse in between
CALLS_TO_EARN_ONE = 20
_COST_OF_SHAPE = MOST_CREDIT / MOST_PROGRAMS  # shapes come round again, as values seldom do
_RETRIES = (100, 1_000, 10_000)  # after so many calls without credit, the value may have settled


@dataclass(slots=True, eq=False)
class Entry:
    """The outcome of one trace, and the calls for which it stands."""

    outcome: Program | Unsure
    guards: Checker = field(default=Checker((), {}, same))
    signature: Any = None
    described: dict[str, str] = field(default_factory=dict)  # the arguments in words
    outer: dict[int, Tensor] = field(default_factory=dict)  # tensors that it reaches, by their ids
    shared: dict[int, int] = field(default_factory=dict)  # those that were arguments too, and where
    is_new: bool = False  # it is Unsure, and the function has not yet run in its place

    def fits(self, call: Arguments) -> bool:
        """Whether the arguments are like those that it was traced with."""
        if self.signature != call.signature:
            return False
        if not self.shared:  # the usual case, made quick
            return self.outer.keys().isdisjoint(call.ids)
        return self.shared == _shared(call, self.outer)


def _shared(call: Arguments, outer: dict[int, Tensor]) -> dict[int, int]:
    return {key: place for key, place in call.ids.items() if key in outer}


class Cache:
    def __init__(self, fn: Callable[..., Any], passes: tuple[Pass, ...]) -> None:
        self._fn, self._passes = fn, passes
        self.entries: list[Entry] = []  # the latest first
        self.traces: list[Trace] = []
        self._credit, self._refused = float(MOST_CREDIT), 0

    def find(self, call: Arguments) -> Entry | None:
        for index, entry in enumerate(self.entries):
            if entry.fits(call) and entry.guards.hold():
                if index:
                    self.entries.insert(0, self.entries.pop(index))
                self._credit += 1 / CALLS_TO_EARN_ONE
                return entry
        return None

    def trace(self, call: Arguments) -> Entry:
        """A new entry for a call that none fits."""
        why, cost = self._what_changed(call)
        self._credit = min(self._credit, MOST_CREDIT)
        if self._credit >= cost:
            self._credit -= cost
            return self._add(call, why.reason)
        self._refused += 1
        if self._refused in _RETRIES:
            return self._add(call, why.reason)
        reason = f"it would be traced again too often, now since {why.reason}"
        return Entry(Unsure(reason, why.where))

    def after_uncompiled(self, entry: Entry, call: Arguments) -> Program | Unsure:
        """The function itself has just run, since `entry` is Unsure. Return what holds from now on.

        Code that makes a mask or a table on first use changes something once, and never again. So
        if its first run changed what it reads, it gets a second trace.
        """
        is_new, entry.is_new = entry.is_new, False
        if is_new and not state.tape and not self.find(call := Arguments(call.args, call.keywords)):
            second = self._add(call, "its first run changed what it reads")
            second.is_new, entry.outcome = False, second.outcome
            if isinstance(second.outcome, Program):
                self.entries = [each for each in self.entries if each is not entry]
        entry.guards.forget_changes()  # its own doing, which must not make each call a new case
        return entry.outcome

    def _add(self, call: Arguments, reason: str) -> Entry:
        trace, guards, rule_guards, outer = attempt(self._fn, call)
        outcome = trace if isinstance(trace, Unsure) else Program(trace, self._passes, rule_guards)
        entry = Entry(outcome, guards, call.signature, self._describe(call), outer)
        entry.shared, entry.is_new = _shared(call, outer), isinstance(trace, Unsure)
        if not isinstance(trace, Unsure) and len(trace.tensors) > len(call.tensors):
            # It closes over an enclosing trace, so it serves only once.
            call.tensors, entry.signature = trace.tensors, None
        self.traces.append(Trace(reason, str(trace) if entry.is_new else None))
        self.entries = [entry, *self.entries][:MOST_PROGRAMS]
        return entry

    def _what_changed(self, call: Arguments) -> tuple[Unsure, float]:
        """Why no entry fits, in words and with a line, and what a trace for that costs."""
        if not self.entries:
            return Unsure("the first call"), _COST_OF_SHAPE
        for entry in self.entries:
            if entry.fits(call) and (change := entry.guards.change()):
                return change, 1
        old, new = self.entries[0].described, self._describe(call)
        name = next((name for name in new | old if old.get(name) != new.get(name)), None)
        if name is None:
            return Unsure("an argument is another object"), 1
        before, now = old.get(name, "nothing"), new.get(name, "nothing")
        cost = _COST_OF_SHAPE if " tensor" in now else 1
        return Unsure(f"{name} changed from {before} to {now}"), cost

    def _describe(self, call: Arguments) -> dict[str, str]:
        described = {"the recording of gradients": "on" if state.grad_enabled else "off"}
        names = argument_names(self._fn, call.args)
        waiting = [*zip(names, call.args, strict=True), *call.keywords.items()]
        for name, value in waiting:
            if parts := parts_of(value):
                waiting += [(f"{name}[{brief(key)}]", part) for key, part in parts.items()]
            else:
                described[f"the argument {name}"] = brief(value)
        return described
