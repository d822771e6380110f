CLAIMS = """
assert diamond(1) == 24 and abs(nudged_slope - 42) < 1e-6
assert hasty_gradient(lambda x: x * 3 * 2) == 6 and hasty_gradient(diamond) == 18 + 42
assert start.grad == 42 and near.grad == 42 and far.grad == 1
assert sorted(part.value for part in md.why(y, of="h", grad=True).parts) == [6, 8]
assert calls == [6 * 2**count - 5 for count in counts]
years = (6 * 2**60 - 5) / 1e7 / (365 * 24 * 3600)
assert round(years, -4) == 20_000
handed = [step.handoff.total.item() for step in md.step(y).steps if step.handoff]
assert handed == [6, 4, 8, 14, 42]  # to a, to b, from b to h, from a to h, and only then to x
for quoted in ["heappop(newest_first)", "run_rules", "earlier + piece", "-node.order"]:
    assert quoted in source("walk").text
for name in ["totals", "found", "hooks", "saver", "watch", "reduce_to_input"]:
    assert name in source("walk").text
"""
WRONG = {
    "diamond-by-hand": "def by_hand(x): return x * x, x * x + 5, (x * x + 5) * 2 * x",
    "local-slopes": """
def divide(p, q):
    return Value(p.number / q.number, [(p, 1 / q.number), (q, p.number / q.number**2)])
""",
    "scalar-backward": "backward = every_road_backward",
}
