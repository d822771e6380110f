"""What is public is promised: a name or argument listed in promised_api.txt must keep working.

After adding to the API on purpose, run `python -m tests.test_public_api` to list the additions.
"""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import minidl as md
from scripts.api_reference import parameters, public_modules

PROMISED = Path(__file__).with_name("promised_api.txt")


def arguments(thing):
    listed = parameters(thing) or ()
    return [p.name for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def surface():
    found = {f"Tensor.{name}": [] for name in dir(md.Tensor) if not name.startswith("_")}
    for path, module in public_modules().items():
        found |= {f"{path}.{name}": arguments(getattr(module, name)) for name in module.__all__}
    return found


def test_nothing_promised_has_gone():
    now = surface()
    for name, *promised in map(str.split, PROMISED.read_text().splitlines()):
        assert now[name][: len(promised)] == promised, name


def test_nothing_is_public_by_accident():
    listed = {line.split()[0] for line in PROMISED.read_text().splitlines()}
    assert surface().keys() - listed == set()


def test_md_exports_what_the_op_files_declare():
    for file in pkgutil.walk_packages(md.ops.__path__, "minidl.ops."):
        module = importlib.import_module(file.name)
        for name in module.__all__:
            assert name in md.__all__
            assert getattr(md, name) is getattr(module, name)


def test_import_loads_no_view_library_and_every_op():
    code = "import sys, minidl; print(len(minidl.registry), *sys.modules)"
    count, *loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "ipywidgets", "graphviz", "pygraphviz", "IPython"} & set(loaded)
    for module in pkgutil.walk_packages(md.__path__, "minidl."):
        importlib.import_module(module.name)
    assert int(count) == sum(op.builtin for op in md.registry.values())


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'vmap'"):
        _ = md.vmap


if __name__ == "__main__":
    lines = (" ".join([name, *names]) + "\n" for name, names in sorted(surface().items()))
    PROMISED.write_text("".join(lines))
