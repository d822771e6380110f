"""Checking all the guards of a trace, which every call does. So the check is compiled too.

For each guard, it first tries a quick test that is true only if the very same objects are there:

    (config["k"] is two and ... or not guard.changed())
"""

from collections.abc import Callable, Iterable, Mapping
from operator import call, is_
from typing import Any

import numpy as np

from minidl.compiler.guards.guard import Attributes, Contents, Guard, Items, Namespace
from minidl.compiler.guards.mentions import Name
from minidl.compiler.guards.values import MISSING, TABLES, is_library
from minidl.compiler.unsure import Unsure
from minidl.core.features.source import Site

_GUARDS_A_TEST = 32  # Python takes megabytes to compile a large model's all at once
# Quicker than `getattr`. No other attribute's name is ever written into source.
_READS = {
    "__class__": "type({})",
    **{word: "{}." + word for word in ("spec", "requires_grad", "cell_contents")},
}


class Checker:
    """`sites` has the learner's line for each name."""

    def __init__(
        self,
        guards: Iterable[Guard],
        sites: Mapping[Name, Site],
        is_same: Callable[[Any, Any], bool],
    ) -> None:
        self._guards, self._sites, self._same = list(guards), sites, is_same
        self._tests = self._written_out()

    def hold(self) -> bool:
        """Whether nothing has changed."""
        try:
            return all(map(call, self._tests))
        except (LookupError, AttributeError, ValueError):  # something that was there is gone
            return self.change() is None

    def change(self) -> Unsure | None:
        """What is no longer as it was, if anything, with the line that reads it."""
        for guard in self._guards:
            for key in guard.changed(self._same):
                return Unsure(guard.describe(key), guard.path_to(key).site(self._sites))
        return None

    def forget_changes(self) -> None:
        """Stop checking whatever has changed."""
        if not self.hold():
            for guard in self._guards:
                for key in guard.changed(self._same):
                    del guard.noted[key]
            self._tests = self._written_out()

    def _written_out(self) -> list[Callable[[], bool]]:
        scope: dict[str, Any] = {"same": self._same, "is_": is_}

        def name(value: Any) -> str:
            scope[word := f"v{id(value)}"] = value
            return word

        tests = []
        for guard in filter(lambda guard: guard.noted, self._guards):
            quick = " and ".join(_quick_tests(guard, name))
            tests.append(f"({quick} or not {name(guard)}.changed(same))")
        groups = (tests[k : k + _GUARDS_A_TEST] for k in range(0, len(tests), _GUARDS_A_TEST))
        return [eval(f"lambda: {' and '.join(group)}", scope) for group in groups]


def _quick_tests(guard: Guard, name: Callable[[Any], str]) -> list[str]:
    if isinstance(guard, Items):
        return _tests_of_table(guard, name)
    if isinstance(guard, Contents):
        return [_test_of_contents(guard, name)]
    tests = []
    for key, old in guard.noted.items():
        read = name(key) + "({})"
        if isinstance(guard, Attributes):
            read = _READS.get(key) or "getattr({}, " + name(key) + ")"
        tests.append(f"{read.format(name(guard.holder))} is {name(old)}")
    return tests


def _test_of_contents(guard: Contents, name: Callable[[Any], str]) -> str:
    held, old = name(guard.holder), guard.noted[None]
    if not old:  # as most tables of hooks are
        return f"not {held}"
    if isinstance(guard.holder, np.ndarray):
        return "False"
    now = f"(*{held}, *{held}.values())" if isinstance(guard.holder, TABLES) else held
    return f"len(now := {now}) == {len(old)} and all(map(is_, now, {name(old)}))"


def _tests_of_table(guard: Items, name: Callable[[Any], str]) -> list[str]:
    holder, size, table = guard.holder, len(guard.table), name(guard.table)
    is_class = isinstance(holder, type)
    present = {key: old for key, old in guard.noted.items() if old is not MISSING}
    tests = [f"{table}[{name(key)}] is {name(old)}" for key, old in present.items()]
    if isinstance(guard, Namespace) and not is_class:  # it can be replaced as a whole
        tests.append(f"{name(holder)}.__dict__ is {table}")
    if not (absent := guard.noted.keys() - present):
        return tests
    if is_class and is_library(holder.__module__):
        return [*tests, f"len({table}) == {size}"]  # nobody deletes from a library's class
    if 2 * len(absent) < size:  # `isdisjoint` goes through its argument, so give it the shorter
        return [*tests, f"{table}.keys().isdisjoint({name(absent)})"]
    return [*tests, f"{name(absent)}.isdisjoint({table})"]
