import pytest

from tests.compiler.helpers import tiny_blocks


@pytest.fixture(params=["whole", "in blocks"])
def either_way(request):
    """Run a test on whole arrays, and again with every fused group cut into tiny blocks."""
    with tiny_blocks(request.param == "in blocks"):
        yield
