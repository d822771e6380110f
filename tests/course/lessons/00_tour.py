CLAIMS = """
assert accuracy >= 0.95
assert len(test_set) == 360 and not set(test_set.indices) & set(train_set.indices)
assert [step.phase for step in md.step(loss).steps] == ["forward"] * 6 + ["backward"] * 11
"""
WRONG = {}
