import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def no_figures_left_open():
    yield
    plt.close("all")
