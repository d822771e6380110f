"""Tensor's methods are real functions, which help(), editors and error messages can describe."""

import doctest
import inspect

import pytest

import minidl as md
from minidl.core import methods

METHODS = {
    name: method
    for name, method in inspect.getmembers(md.Tensor, inspect.isfunction)
    if not name.startswith("_")
}


@pytest.mark.parametrize("name", METHODS)
def test_a_method_has_a_docstring_and_a_typed_signature(name):
    method = METHODS[name]
    self, *others = inspect.signature(method).parameters.values()
    assert self.name == "self" and inspect.getdoc(method)
    assert all(p.annotation is not p.empty for p in others)
    assert inspect.getsource(method).lstrip().startswith(f"def {method.__name__}(")


def test_a_wrong_call_names_the_method():
    with pytest.raises(TypeError, match=r"Tensor\.where\(\) takes 3"):
        md.ones(1).where(1, 2, 3)


def test_methods_take_every_spelling():
    x, out = md.tensor([[1.0, 2.0]]), md.zeros(1, 2)
    assert x.sum(axis=1, keepdims=True).tolist() == x.sum(dim=1, keepdim=True).tolist() == [[3]]
    assert x.mul(b=x).tolist() == x.mul(other=x).tolist() == [[1, 4]]
    assert x.neg(out=out) is out and out.tolist() == [[-1, -2]]
    with pytest.raises(md.ArgumentError, match="out= holds one tensor"):
        x.max(1, out=out)


def test_the_examples_hold():
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(methods, globs={"md": md}):
        runner.run(test)
    assert runner.tries > 10 and not runner.failures
