CLAIMS = """
def first_over_last(model):
    ends = md.autograd.grad(loss_of(model), [model[0].weight, model[-1].weight])
    first, last = (g.square().mean().sqrt().item() for g in ends)
    return first / last

assert first_over_last(plain) < 1e-5 and 0.1 < first_over_last(deep_net(plain_block)) < 10
assert 0.065 < plain[0].weight.std() < 0.08
assert sizes_by_layer(0.07)[-1] < 1e-6 and sizes_by_layer(0.4)[-1] > 1e6
assert all(0.2 < size < 5 for size in sizes_by_layer(0.18))
last, last_doubled = (m[:-2](images[:128]).relu().std() for m in (deep_net(plain_block), doubled))
assert abs(last_doubled / last / 2**18 - 1) < 0.01
assert "exploding" in repr(md.explain(loss_of(doubled))).lower()
assert deep_net(normed_block, scale=2)[:-1](images[:128]).std() < 5

assert accuracies["2 layers"] > 0.8 and accuracies["20 layers"] < 0.15
assert accuracies["+ Kaiming"] > 0.5 and accuracies["+ layer norm"] > 0.6
assert accuracies["+ layer norm"] < accuracies["2 layers"] + 0.04
assert accuracies["+ residuals"] > 0.9
short_roads = [Residual(nn.Sequential(nn.Sigmoid(), nn.Linear(64, 64))) for _ in range(18)]
only_residuals = nn.Sequential(nn.Linear(64, 64), *short_roads, nn.Linear(64, 10))
assert check("sigmoid-rescue", lambda: only_residuals)
assert min(losses, key=lambda name: sum(losses[name][-20:])) == "+ residuals"
"""
WRONG = {
    "steady-weights": """
def steady_weights(inputs, outputs): return md.randn(inputs, outputs) * (2 / outputs) ** 0.5
""",
    "layer-norm": """
def layer_norm(x, eps=1e-5): return (x - x.mean(0)) / (x.var(0, correction=0) + eps).sqrt()
""",
    "sigmoid-rescue": """
def rescued(): return deep_net(lambda: nn.Sequential(nn.Sigmoid(), nn.Linear(64, 64)))
""",
}
