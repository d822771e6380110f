import minidl as md
from minidl import nn


def profiled():
    model, x = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2)), md.randn(4, 8)
    with md.profile() as costs:
        for _ in range(3):
            loss = model(x).T.sum()
            loss.backward()
    model(x)
    return costs, loss


def test_calls_and_bytes_by_op_and_by_layer():
    costs, _ = profiled()
    ops, layers = ({row.name: row for row in rows} for rows in (costs.by_op, costs.by_layer))
    assert {name: row.calls for name, row in ops.items()} == {
        "linear": 6,
        "tanh": 3,
        "transpose": 3,
        "sum": 3,
    }
    assert ops["transpose"].forward_bytes == 0
    assert layers["linear0"].forward_bytes == layers["tanh1"].forward_bytes == 3 * 4 * 16 * 4
    assert layers["linear0"].backward_bytes == 3 * (8 * 16 + 16) * 4
    assert all(row.forward_ms > 0 and row.backward_ms > 0 for row in layers.values())
    assert "backward ms" in repr(costs)
    assert "linear2" in repr(costs)


def test_heat_on_the_graph():
    costs, loss = profiled()
    assert "ms" in costs.draw(loss).svg
    assert costs.draw(loss, by="memory").svg != md.draw(loss).svg


def test_a_compiled_call_is_timed_as_the_generated_code():
    fast, x = md.compile(lambda x: ((x * 2).relu(), x + 1)), md.randn(100, requires_grad=True)
    with md.profile() as costs:
        a, b = fast(x)
        loss = a @ b
        loss.backward()
    row = {row.name: row for row in costs.by_op}["compiled"]
    assert (row.calls, row.forward_bytes, row.backward_bytes) == (1, 800, 400)
    assert row.forward_ms > 0
    assert row.backward_ms > 0
    assert "ms" in costs.draw(loss).svg
