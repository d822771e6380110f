CLAIMS = """
assert accuracy >= 0.95
assert len(test_set) == 360 and not set(test_set.indices) & set(train_set.indices)
assert abs(w.item() - 5.5) < 0.05
assert md.func.grad(lambda w: (w * 2 - 11) ** 2)(md.tensor(3.0)) == -20
assert "not" in said[0] and "✓" in said[-1]
phases = [step.phase for step in md.step(run).steps]
assert list(dict.fromkeys(phases)) == ["forward", "backward", "update"]
assert F.cross_entropy(net(some_lefts, some_rights), answers) < loss
"""
WRONG = {}
