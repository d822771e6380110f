CLAIMS = """
import numpy as np
assert weights[2, 0] > 0.9 and np.allclose(gathered[:2].detach(), 5)
assert causal_weights[:2].tolist() == [[1, 0, 0], [0.5, 0.5, 0]]
assert len(alphabet) == 71 and sum(p.numel() for p in model.parameters()) == 106_688
assert abs(watch.history["loss"][0] - np.log(71)) < 0.2
assert watch.history["held_out_loss"][-1] < 1.7

pairs = np.full((71, 71), 0.1)  # so that no pair is impossible
np.add.at(pairs, (train_ids[:-1].numpy(), train_ids[1:].numpy()), 1)
pairs /= pairs.sum(1, keepdims=True)
assert abs(-np.log(pairs[test_ids[:-1].numpy(), test_ids[1:].numpy()]).mean() - 2.3) < 0.05

def share_of_real_words(temperature):
    written = decode(generate(model, encode("The "), 200, temperature)).split()
    return np.mean([word in text.split() for word in written])
assert share_of_real_words(0.2) > max(0.75, share_of_real_words(1.5) + 0.2)

assert " " in alphabet and sum(map(str.isupper, alphabet)) > 20
try:
    encode("Pay $5 in 円")
except ValueError as error:
    assert "'$', '円'" in str(error)
else:
    raise AssertionError("a character without a token was encoded")

assert "".join(reading.axes("blocks.1.attention.weights")[-1].labels) == "the Senate"
heads = looks[0].numpy()
assert not np.triu(heads, 1).any()
on_the_last_four = np.triu(heads, -3).sum(2)[:, 6:]  # even weights would give 0.48
assert on_the_last_four.mean() > 0.6
into = [s.node.inputs[s.handoff.position] for s in md.step(run).steps if s.handoff]
assert sum(node.shape == model.tokens.weight.shape for node in into) == 2
saved = md.load("constitution.safetensors")
assert all(md.equal(saved[name], p) for name, p in model.named_parameters())
"""
WRONG = {
    "causal-attention": """
def causal_attention(queries, keys, values):
    scores = queries @ keys.T / queries.shape[1] ** 0.5
    return scores.tril().softmax(dim=1) @ values
""",
    "top-k": """
def top_k_chances(scores, k):
    return scores.softmax(dim=0) * (scores >= scores.topk(k).values[-1])
""",
    "looks-ahead": """
def looks_ahead(model, ids):
    changed = ids.clone()
    changed[0, -1] = 1 if ids[0, -1] == 0 else 0
    return not md.allclose(model(changed)[:, :-1], model(ids)[:, :-1])
""",
}
