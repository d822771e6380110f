CLAIMS = """
assert md.allclose(normed[0], normed[1], atol=1e-4) and not md.allclose(normed[0], normed[2])
assert md.allclose(scores, (md.arange(6.0)[:, None] - md.arange(6.0)).cos(), atol=1e-5)
assert md.equal(proposed.grad, opening) and opening[0].abs() < 0.01

assert held_out_loss(model, law_test_ids) < 1.85
assert (afresh - cached).abs().max() < 1e-4 and caches[0].places == 64

layer = fresh.blocks[0].attention.qkv
assert layer.frozen.weight.grad is None and not layer.down.weight.grad.any()
assert layer.up.weight.grad.any()
assert learning / sum(p.numel() for p in model.parameters()) < 0.04
assert held_out_loss(tuned, word_test_ids) < held_out_loss(model, word_test_ids) - 1.5
assert held_out_loss(tuned, law_test_ids) > held_out_loss(model, law_test_ids) + 0.7
kept = {name.replace(".frozen", ""): p for name, p in tuned.named_parameters()}
assert all(md.equal(p, kept[name]) for name, p in model.named_parameters())
"""
WRONG = {
    "rms-norm": "def rms_norm(x, eps=1e-6): return F.layer_norm(x, x.shape[-1:], eps=eps)",
    "rotary": "def turn(x, speeds): return rotate(x)",
    "kv-cache": """
def one_more_place(query, key, value, keys, values):
    return F.scaled_dot_product_attention(query, keys, values), keys, values
""",
    "merge-lora": "def merged(frozen, down, up): return frozen + down.T @ up.T",
}
