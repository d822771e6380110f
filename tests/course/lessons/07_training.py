CLAIMS = """
slow, quick, wild = (valley(places[-1]) for places in plain_walks.values())
assert quick < slow < valley([-4, 1]) < wild
plain, with_momentum, with_adam = better_walks.values()
assert max(valley(with_momentum[-1]), valley(with_adam[-1])) < valley(plain[-1]) / 10
assert np.allclose(with_adam[1] - with_adam[0], [0.2, -0.2], atol=1e-5)
assert quick < min(valley(with_momentum[-1]), valley(with_adam[-1]))
tuned, shallow_sgd, shallow_adam = fair_walks.values()
assert valley(tuned[-1]) < quick / 100 and shallow_sgd[-1][0] < -3.8
assert np.allclose(shallow_adam, with_adam, atol=1e-3)
assert np.allclose(w.tolist(), with_adam[1]) and md.step(run).steps[-1].phase == "update"
assert source("adam").text.splitlines()[-5].lstrip().startswith("size, direction")
assert 0.12 < is_spoiled.mean() < 0.18
assert sum(p.numel() for p in free_model.parameters()) > 4000

free_history, calm_history = free_watch.history, calm_watch.history
free, calm = free_history["held_out_loss"], calm_history["held_out_loss"]
assert min(free) < free[0] and free[-1] > 2 * min(free) and calm[-1] < free[-1] / 2
assert free_history["training_loss"][-1] < calm_history["training_loss"][-1]
assert accuracy(calm_model, train_x, train_y) < accuracy(free_model, train_x, train_y)
assert accuracy(calm_model, held_x, held_y) > 0.75
assert resumed[0] == unbroken[0] and abs(resumed[1] - unbroken[1]) > 0.005

play.train(600)
assert play.history["held-out loss"][-1] < 0.1
"""
WRONG = {
    "sgd-step": """
def sgd_step(weight, grad, velocity, lr, momentum):
    return weight - lr * velocity, momentum * velocity + grad
""",
    "adam-step": """
def adam_step(weight, grad, mean, square, t, lr):
    mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
    return weight - lr * mean / (np.sqrt(square) + 1e-8), mean, square
""",
    "deal-batches": """
def deal(x, y, size, rng):
    x, y = rng.permutation(x), rng.permutation(y)
    return [(x[i : i + size], y[i : i + size]) for i in range(0, len(x), size)]
""",
    "resume-exactly": """
def save_run(path, model, optimizer): md.save(model.state_dict(), path)
def load_run(path, model, optimizer): model.load_state_dict(md.load(path))
""",
}
