NEEDS = ["pytorch"]
CLAIMS = """
assert {step.phase for step in md.step(run).steps} == {"forward", "backward", "update"}
assert run.value("scores").tolist() == scores.tolist()
for name, weight in model.named_parameters():
    assert md.allclose(run.grad(name), md.tensor(weight.grad.tolist()), atol=1e-5)
assert list(run.opaque) == ["cdist"]
assert "batch_first" in str(md.explain(patient).findings[0])


def half_mended(x, weight, bias):
    return first_try(x, weight.T, bias)


def mended(x, weight, bias):
    mixed = x @ weight.T + bias
    centred = mixed - mixed.mean(1, keepdims=True)
    return (centred / ((centred * centred).mean(1, keepdims=True) + 1e-5).sqrt()).tanh()


ports = [md.record(f, *copies) for f in (first_try, half_mended, mended)]
found = [md.compare(md.record(original, x), each) for each in ports]
assert "x @ weight" in str(found[0]) and found[1] and "x @ weight" not in str(found[1]), found
assert not found[2], found[2]
"""
WRONG = {
    "distances": "def distances_between(a, b): return ((a[:, None] - b) ** 2).sum(-1)",
    "faithful-port": "port = half_mended",
}
