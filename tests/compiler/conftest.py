import warnings

import pytest

from minidl.compiler import UncompiledWarning
from tests.compiler.helpers import tiny_blocks


@pytest.fixture(autouse=True)
def must_compile():
    """Uncompiled code equals eager code too, so a test that fell back on it would show nothing."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UncompiledWarning)
        yield


@pytest.fixture(params=["whole", "in blocks"])
def either_way(request):
    """Run a test on whole arrays, and again with every fused group cut into tiny blocks."""
    with tiny_blocks(request.param == "in blocks"):
        yield
