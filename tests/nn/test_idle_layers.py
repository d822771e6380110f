import minidl as md
from minidl import nn


def test_compiled_code_does_not_copy_for_a_layer_that_is_switched_off():
    model = nn.Sequential(nn.Linear(2, 3), nn.Dropout(0.5), nn.Linear(3, 1)).eval()
    fast, x = md.compile(model), md.ones(4, 2)
    assert md.allclose(fast(x), model(x)) and "clone" not in fast.source

    model.train()
    results = []
    for call in (model, fast):
        md.manual_seed(0)
        results.append(call(x))
    assert md.allclose(*results)
