CLAIMS = """
import numpy as np

assert (table.stride(), turned.stride(), every_other.stride()) == ((4, 1), (1, 4), (4, 2))
assert np.shares_memory(table.numpy(), turned.numpy()) and table[2, 1] == 9
assert original.tolist() == [[7, 0, 0, 0]] * 3
assert repeated.stride() == (0, 1) and np.shares_memory(row.numpy(), repeated.numpy())
assert "do not fit" in repr(md.viz.shapes(md.add, table, three))
assert md.rules.broadcast_shapes((5, 1, 4), (3, 1)) == (5, 3, 4)
with warnings.catch_warnings(action="ignore"):
    assert (guesses - truth).shape == (4, 4) and not (guesses - truth).diagonal().any()
assert best == 0
assert abs(np.polyfit(hours[:, 0].numpy(), marks.numpy(), 1)[0] - 5) < 0.5
assert "view=True" in source(md.registry["transpose"].kernel).text
for quoted in ["shape[-back]", "continue", "same_size"]:
    assert quoted in source(md.rules.broadcast_shapes).text
"""
WRONG = {
    "place-in-memory": "def place(index, strides): return index[0] * strides[0] + index[1]",
    "row-shares": "def shares(counts): return counts / counts.sum(1)",
    "column-minus-row": "mended_error = error",
}
