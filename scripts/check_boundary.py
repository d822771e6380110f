"""Hold the engine's boundary: python scripts/check_boundary.py

Outside minidl/core/, no code may touch a private member of Tensor or Node, or assign a Node's
field. And no modules may import each other in a circle. It reads the source, and needs no types.
"""

import ast
import graphlib
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "minidl"
TENSOR_CLASSES = {"Tensor", "TensorFields", "TensorMethods", "PythonValues"}
NODE_CLASSES = {"Node", "NodeFields", "Leaf"}


def members(trees, classes):
    """The fields and the private methods of these classes."""
    found = set()
    for tree in trees:
        for cls in (n for n in tree.body if isinstance(n, ast.ClassDef) and n.name in classes):
            for part in cls.body:
                if isinstance(part, ast.FunctionDef) and part.name.startswith("_"):
                    found.add(part.name)
                for n in ast.walk(part):
                    if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store):
                        found.add(n.attr)
                    elif isinstance(n, ast.Name) and not isinstance(part, ast.FunctionDef):
                        found.add(n.id if isinstance(n.ctx, ast.Store) else None)
    return {name for name in found if name and not name.startswith("__")}


def crossings(tree, private, node_fields):
    for n in ast.walk(tree):
        if not isinstance(n, ast.Attribute):
            continue
        owner = ast.unparse(n.value)
        if owner in ("self", "state"):
            continue
        # A tensor's name is public, so for that one field the variable's name has to tell.
        is_field = n.attr in node_fields and (
            n.attr != "name" or "node" in owner or "leaf" in owner
        )
        if n.attr in private:
            yield n.lineno, f"{n.attr} is private to the engine"
        elif is_field and isinstance(n.ctx, ast.Store):
            yield n.lineno, f"{n.attr} is a Node's field, and nodes never change"


def imports(tree, modules):
    """The modules that one imports as it is loaded."""
    for n in tree.body:
        if isinstance(n, ast.ImportFrom):
            paths = (f"{n.module}.{alias.name}" for alias in n.names)
            yield from (path if path in modules else n.module for path in paths)


def problems(package=PACKAGE):
    trees = {path: ast.parse(path.read_text(encoding="utf-8")) for path in package.rglob("*.py")}
    core = {path: tree for path, tree in trees.items() if path.is_relative_to(package / "core")}
    every = members(core.values(), TENSOR_CLASSES | NODE_CLASSES)
    private = {name for name in every if name.startswith("_")}
    node_fields = members(core.values(), NODE_CLASSES)
    found = [
        f"{path}:{line}: {what}. Use minidl/engine.py."
        for path in sorted(trees.keys() - core.keys())
        for line, what in crossings(trees[path], private, node_fields)
    ]
    dotted = (".".join(path.relative_to(package.parent).with_suffix("").parts) for path in trees)
    modules = {
        name.removesuffix(".__init__"): t for name, t in zip(dotted, trees.values(), strict=True)
    }
    needs = {name: set(imports(tree, modules)) - {name} for name, tree in modules.items()}
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        found.append(f"These import each other: {' <- '.join(error.args[1])}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
