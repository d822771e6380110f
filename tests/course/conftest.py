import pytest


@pytest.fixture(scope="session")
def pytorch():
    pytest.importorskip("torch", reason="needs the extra: pip install '.[peers]'")
