import pytest


@pytest.fixture(autouse=True)
def seeded_pytorch(torch):
    torch.manual_seed(0)
