CLAIMS = """
import numpy as np
assert letters.lod == [[0, 3, 4, 8]] and padded.float().mean(1)[0] == 1.5
assert with_lod == 2 and abs(with_padding - 0.6) < 1e-6
loss.backward()
assert np.allclose(table.grad[1], 1 / 3 + 1 + 1 / 4)
assert len(test_words) == 1000 and not set(test_words) & set(train_words)
assert abs(accuracy(pooler) - 0.5) < 0.01
assert accuracy(reader) > 0.9
assert "blorfing" not in words and reader(encode(tried)).argmax(1).tolist() == [1, 0, 1, 0]
assert encode(["Cab"]).tolist() == [3, 1, 2]
for odd in ["ice cream", "$5", "日本語", "é", ""]:
    try:
        encode(["cab", odd])
    except ValueError as error:
        assert repr(odd) in str(error)
    else:
        raise AssertionError(odd)
right, buggy = by_length.values()
assert right[-1] == buggy[-1] and sum(buggy[:4]) / 4 < sum(right[:4]) / 4 - 0.05
assert 0.6 < is_right.mean() < accuracy(reader)
"""
WRONG = {
    "lod-offsets": """
def offsets(lengths):
    return [sum(lengths[:i]) for i in range(len(lengths))]
""",
    "masked-mean": """
def masked_mean(padded, lengths):
    return padded.sum(1) / lengths
""",
    "rnn-read": """
def read(vectors, W_ih, W_hh):
    h = md.zeros(len(W_hh))
    for x in vectors:
        h = md.tanh(W_ih @ x) + W_hh @ h
    return h
""",
}
