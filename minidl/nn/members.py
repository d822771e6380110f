"""How a Module knows what it holds: it watches what is assigned to its attributes.

Parameters, buffers and inner modules each go into a table, in order. The tables make a tree, and
a member's path in that tree, such as `blocks.0.weight`, is its name.

A learner's `self.modules = [...]` hides the method of that name. So minidl calls a model's methods
through the class, as in `Module.modules(model)`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from minidl.compat.missing import MODULE_METHODS
from minidl.core.errors import ArgumentError, DTypeError, NoValueError
from minidl.core.features.convert import refuse_pytorch
from minidl.core.features.unsupported import not_in_minidl
from minidl.engine import Tensor
from minidl.nn.parameter import Parameter

if TYPE_CHECKING:
    from minidl.nn.module import Module


class Members:
    """The bookkeeping half of Module."""

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _not_saved: set[str]  # buffers that stay out of the state_dict

    def __init__(self) -> None:
        vars(self).update(_parameters={}, _buffers={}, _modules={}, _not_saved=set())

    # A member is an ordinary attribute as well, so reading `self.weight` costs nothing extra.

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_pytorch(value)
        if isinstance(value, Parameter | Members):
            self._require_tables(name)
            table = self._parameters if isinstance(value, Parameter) else self._modules
            if name not in table:
                self._forget(name)
            table[name] = value
        elif "_modules" in vars(self):
            self._replace_member(name, value)
        object.__setattr__(self, name, value)

    def _replace_member(self, name: str, value: Any) -> None:
        """Only None can take the place of a Parameter or a Module, and any tensor a buffer's."""
        for table, kind in ((self._parameters, "nn.Parameter"), (self._modules, "nn.Module")):
            if name in table:
                if value is not None:
                    raise ArgumentError(
                        f"self.{name} is an {kind}, so a {type(value).__name__} cannot replace "
                        f"it. Assign an {kind}, or None."
                    )
                table[name] = None
        if name in self._buffers:
            _require_kind(value, Tensor, f"The buffer {name!r}")
            if value is not None and value.is_symbolic:
                raise NoValueError(
                    f"A graph cannot replace the buffer {name!r}, only write into it. "
                    f"Write self.{name}.copy_(...) rather than self.{name} = ..."
                )
            self._buffers[name] = value

    def __delattr__(self, name: str) -> None:
        self._forget(name)
        object.__delattr__(self, name)

    def _forget(self, name: str) -> None:
        for table in (self._parameters, self._buffers, self._modules):
            table.pop(name, None)
        self._not_saved.discard(name)

    def __getattr__(self, name: str) -> Any:
        if name in MODULE_METHODS:
            raise AttributeError(not_in_minidl(f"Module.{name}"))
        return object.__getattribute__(self, name)  # Python's own error, or a property's

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """What `self.name = param` does, for a name that is computed."""
        _require_kind(param, Parameter, f"The parameter {name!r}")
        self._register("_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that is not learned, such as a running mean. It is saved if persistent."""
        _require_kind(tensor, Tensor, f"The buffer {name!r}")
        self._register("_buffers", name, tensor)
        self._not_saved.discard(name)
        if not persistent:
            self._not_saved.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """What `self.name = module` does, for a name that is computed."""
        if isinstance(module, type) and issubclass(module, Members):
            raise DTypeError(f"{module.__name__} is a class. Make a layer: {module.__name__}(...).")
        _require_kind(module, Members, f"The layer {name!r}")
        self._register("_modules", name, module)

    register_module = add_module

    def _register(self, members: str, name: str, value: Any) -> None:
        self._require_tables(name)
        table = getattr(self, members)
        if not isinstance(name, str) or not name or "." in name:
            raise ArgumentError(f"A member's name is some text without a dot, not {name!r}.")
        if name not in table and hasattr(self, name):
            raise ArgumentError(f"{type(self).__name__} already has an attribute {name!r}.")
        table[name] = vars(self)[name] = value

    def _require_tables(self, name: str) -> None:
        if "_modules" not in vars(self):
            raise AttributeError(f"Call super().__init__() before assigning self.{name}.")

    # Walking the tree. Whatever is held in two places, as tied weights are, is listed once.

    def named_modules(
        self, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and every module inside it, each before its own parts."""
        seen: set[int] = set()
        stack: list[tuple[str, Any]] = [(prefix, self)]
        while stack:
            path, module = stack.pop()
            if module is not None and not (remove_duplicate and id(module) in seen):
                seen.add(id(module))
                yield path, module
                stack += [(join(path, n), m) for n, m in reversed(module._modules.items())]

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly inside this one."""
        seen: set[int] = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named(lambda module: module._parameters, prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named(lambda module: module._buffers, prefix, recurse, remove_duplicate)

    def _named(
        self, table_of: Callable[[Any], dict[str, Any]], prefix: str, recurse: bool, once: bool
    ) -> Iterator[tuple[str, Any]]:
        seen: set[int] = set()
        everywhere = Members.named_modules(self, prefix=prefix, remove_duplicate=once)
        for path, module in everywhere if recurse else [(prefix, self)]:
            for name, tensor in table_of(module).items():
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield join(path, name), tensor

    def modules(self) -> Iterator[Module]:
        return (module for _, module in type(self).named_modules(self))

    def children(self) -> Iterator[Module]:
        return (child for _, child in type(self).named_children(self))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in type(self).named_parameters(self, recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in type(self).named_buffers(self, recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module at a path such as "blocks.0.attention"."""
        module: Any = self
        for name in target.split(".") if target else ():
            if module._modules.get(name) is None:
                raise AttributeError(f"{type(module).__name__} has no layer {name!r}.")
            module = module._modules[name]
        found: Module = module
        return found


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _require_kind(value: Any, kind: type, what: str) -> None:
    if value is not None and not isinstance(value, kind):
        refuse_pytorch(value)
        wanted = "Module" if kind is Members else kind.__name__
        raise DTypeError(f"{what} must be a {wanted}, not a {type(value).__name__}.")
