CLAIMS = """
assert X.tolist() == [[1, 3, -1], [2, 0, 4]] and Y.tolist() == [[1, 3], [7, -5]]
assert grad_Y.tolist() == [[2, 6], [14, -10]]
assert md.why(loss, of=P, at=(1, 0), grad=True).value == 14
assert md.why(loss, of=X, at=(0, 2), grad=True).value == right.grad[0, 1] == -4
assert md.equal(grad_W, W.grad) and md.equal(grad_b, b.grad)
assert "Y@GRAD@1" in program and "Y@GRAD@2" in program
assert "X@GRAD" not in program and "loss" not in program and "loss" in forward
assert dy == 42
nudged = (arm(md.tensor(0.251)) - arm(md.tensor(0.249))) / 0.002
assert speeds.numel() == 16 and md.allclose(speeds, nudged, atol=0.02)
assert slope(md.tensor(0.0)) == 1 and bend(md.tensor(0.0)) == 0
assert source(md.tanh).text.endswith("grad * conj(1 - out * out)")
"""
WRONG = {
    "rowwise-add-backward": "def rowwise_add_backward(grad): return grad, grad.mean(0)",
    "mmul-backward": "def mmul_backward(grad, X, W): return grad @ W, X @ grad",
    "concat-backward": """
def concat_backward(grad, sizes, axis):
    return [grad.narrow(axis, 0, size) for size in sizes]
""",
    "gradient-change": "def gradient_change(f, x, v): return md.func.jvp(f, (x,), (v,))[1]",
}
