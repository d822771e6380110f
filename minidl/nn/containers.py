"""Modules that only hold other things. A plain list or dict would hide them from `parameters()`."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import groupby
from typing import Any, Self

from minidl.core.errors import ArgumentError, BoundsError
from minidl.engine import Tensor
from minidl.nn.module import Module
from minidl.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterList", "Sequential"]


class _Row(Module):
    """Members that act as a list. Each is named by its position, unless it was given a name."""

    def _table(self) -> dict[str, Any]:
        return self._modules

    def _put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def _name_at(self, index: int) -> str:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise BoundsError(
                f"Index {index} is outside this {type(self).__name__} of {len(self)}."
            )
        return list(self._table())[position]

    def _renumber(self, items: list[Any]) -> None:
        for name in list(self._table()):
            delattr(self, name)
        self.extend(items)

    def __len__(self) -> int:
        return len(self._table())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table().values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(dict(list(self._table().items())[index]))
        return self._table()[self._name_at(index)]

    def _part(self, members: dict[str, Any]) -> _Row:
        return ModuleList(members.values())

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(self._name_at(index), item)

    def __delitem__(self, index: int | slice) -> None:
        self.pop(index)

    def append(self, item: Any) -> Self:
        number = len(self)
        while str(number) in self._table():  # a slice of a Sequential keeps its old numbers
            number += 1
        self._put(str(number), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    __iadd__ = extend

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._part({}).extend([*self, *other])

    def insert(self, index: int, item: Any) -> Self:
        operator.index(index)  # refuses a wrong index before anything is added
        *items, new = self.append(item)  # refuses a wrong kind before anything has moved
        items.insert(index, new)
        self._renumber(items)
        return self

    def pop(self, index: int | slice = -1) -> Any:
        removed, items = self[index], list(self)
        del items[index]
        self._renumber(items)
        return removed


class Sequential(_Row):
    """Layers that run one after another, each on the result of the last. A dict names them."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], list | tuple):
            raise ArgumentError("Sequential takes its layers one by one: Sequential(*layers).")
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self.add_module(name, layer)
        else:
            self.extend(layers)

    def _part(self, members: dict[str, Any]) -> _Row:
        return Sequential(members)

    def forward(self, input: Any) -> Any:
        for layer in self._modules.values():
            input = layer(input)
        return input


class ModuleList(_Row):
    """A list of layers, for a `forward` of your own to loop over."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _member_lines(self) -> list[str]:
        lines, first = [], 0
        for text, alike in groupby(map(repr, self)):
            count = len(list(alike))
            label = f"({first}-{first + count - 1}): {count} x" if count > 1 else f"({first}):"
            lines.append(f"{label} {text}")
            first += count
        return lines


class ParameterList(_Row):
    """A list of Parameters. A plain tensor becomes one."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _table(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, name: str, item: Any) -> None:
        self.register_parameter(name, item if isinstance(item, Parameter) else Parameter(item))

    def _part(self, members: dict[str, Any]) -> _Row:
        return ParameterList(members.values())

    def _member_lines(self) -> list[str]:
        return [f"({name}): Parameter {value.spec}" for name, value in self._parameters.items()]


class ModuleDict(Module):
    """Layers by name. Each is an attribute too."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        for name, module in dict(modules).items():
            self[name] = module

    def __getitem__(self, name: str) -> Any:
        return self._modules[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def pop(self, name: str) -> Any:
        module = self[name]
        delattr(self, name)
        return module

    def clear(self) -> None:
        for name in list(self):
            self.pop(name)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, name: object) -> bool:
        return name in self._modules

    def keys(self) -> KeysView[str]:
        return self._modules.keys()

    def values(self) -> ValuesView[Any]:
        return self._modules.values()

    def items(self) -> ItemsView[str, Any]:
        return self._modules.items()
