import pytest

import minidl as md


@pytest.mark.parametrize("product", [md.prod, lambda x: x.cumprod(0)[-1]])
def test_every_order_is_exact_among_zeros(product):
    x = md.tensor([0.0, 0.0, 5.0, 0.0], requires_grad=True)
    y = product(x)
    for factor in (0, 1, 3):
        y = md.autograd.grad(y, x, create_graph=True)[0][factor]
    assert y.item() == 5
