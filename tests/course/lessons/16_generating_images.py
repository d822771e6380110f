CLAIMS = """
import numpy as np

assert 5 < np.mean(vae_watch.history["kl"][-50:]) < 7
centre = {name: codes[unseen.labels == kind].mean(0) for kind, name in enumerate(unseen.classes)}
assert (centre["Sneaker"] - centre["Trouser"]).norm() > 3
assert all((centre["Coat"] - centre[name]).norm() < 1 for name in ("Shirt", "Pullover"))

assert 0.05 < np.mean(watch.history["loss"][-50:]) < 0.15
averages = md.stack([clean_pictures[clothes.labels == kind].mean(0) for kind in range(10)])
assert F.mse_loss(at_once[0], averages) < F.mse_loss(slowly[0], averages) / 3
assert slowly.std(0).mean() > 3 * at_once.std(0).mean()
assert (painted - clean_pictures[nearest]).square().mean(1).min() > 0.005
assert (clothes.labels[nearest] == kinds).sum() >= 6
"""
WRONG = {
    "draw-code": "def draw_code(mean, spread): return Normal(mean, spread).sample()",
    "add-noise": "def add_noise(clean, noise, levels): return md.lerp(clean, noise, levels)",
    "step-down": """
def step_down(noisy, guess, level, new_level):
    return md.lerp(guess, noisy, new_level)
""",
}
