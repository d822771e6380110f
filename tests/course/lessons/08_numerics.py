CLAIMS = """
assert md.tensor([88.0, 89, -103, -105]).exp().log().isfinite().tolist() == [1, 0, 1, 0]
assert md.tensor([709.0, 710], dtype=md.float64).exp().isfinite().tolist() == [1, 0]
assert (big + 1) - big == 0 and (0 * inf).isnan() and (0 * md.tensor(md.nan)).isnan()
assert loss.isnan() and "exp first made inf" in repr(md.explain(loss))
assert F.cross_entropy(both, md.tensor([0, 0]), reduction="none").tolist() == [0, 1000]
assert chosen.tolist() == [2, 0, 0] and values.grad[0] == 0.25 and values.grad[1:].isnan().all()
assert "unused branch" in repr(md.explain(guarded))
assert "gradient of" in report and "NaN" in report and "distance = " in report
assert md.step(run).steps[-1].phase == "update"
assert edit_after(lambda x: x * 2).tolist() == [2, 2]
try:
    edit_after(md.exp)
except md.GradientError as error:
    assert "edited in place" in str(error)
else:
    raise AssertionError("the edit went unnoticed")
"""
WRONG = {
    "log-softmax": """
def my_log_softmax(scores):
    powers = (scores - scores.amax(1, keepdims=True)).exp()
    return (powers / powers.sum(1, keepdims=True)).log()
""",
    "safe-sinc": "def sinc(x): return md.where(x == 0, 1.0, x.sin() / x)",
    "no-harmful-edits": """
def features(x):
    y = (x - x.mean()).tanh()
    y[0] = 0
    return y
""",
}
