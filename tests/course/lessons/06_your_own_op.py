CLAIMS = """
assert md.func.grad(lambda x: bump(x).sum())(x).sign().tolist() == [1, 0, -1]
assert md.check_op(bump, md.tensor([-1.0, 0.3, 2.0]))
assert md.func.grad(lambda x: (10 * cube(x)).sum())(pair).tolist() == [3, 12]
assert md.gradcheck(cube, pair).faults == ["the incoming gradient is not used"]
assert md.check_op(twice, md.tensor([[1.0, 2.0], [2.0, 3.0]]))
md.manual_seed(0)
assert md.check_op(gap, md.randn(3, 3), md.randn(3, 3)).faults == ["a wrong sign"]
assert md.check_op(wave, md.randn(3, 3)).faults == ["an edited input"]
assert md.check_op(twice, md.randn(3, 3)).faults == ["a missing transpose"]
assert md.check_op(flipped, md.randn(3, 3))
assert abs(z.grad.item() - (2 + 4j)) < 1e-5
distances = abs(trail[-1][:, None] - np.exp(2j * np.pi * np.arange(3) / 3))
assert distances.min(1).max() < 0.02 and set(distances.argmin(1)) == {0, 1, 2}
"""
WRONG = {
    "squash-op": """
@md.op(infer=md.rules.same_as_input)
def squash(x): return x / np.sqrt(1 + x * x)
@squash.gradient("x")
def _(grad, x): return (1 + x * x) ** -1.5
""",
    "measured-gradient": """
def measured_gradient(f, x, nudge=1e-6):
    return np.full_like(x, (f(x + nudge) - f(x - nudge)) / (2 * nudge))
""",
    "planted-faults": """
@gap.gradient("b")
def _(grad, a, b): return grad * 2 * (b - a)
mended = [gap, wave, flipped, twice]
""",
    "complex-rule": "def inverse_rule(grad, z): return md.conj(-grad / (z * z))",
}
