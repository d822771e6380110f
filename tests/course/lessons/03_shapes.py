CLAIMS = """
assert spec.shape == (8, 7, 6)
assert [str(x.shape) for x in (pets, pairs, pixels)] == ["(m + n, 8, 8)", "(n, 8, 16)", "(64*n,)"]
assert cats.shape[0] != dogs.shape[0]
try:
    blend(md.ones(2, 8, 8), md.ones(5, 8, 8))
except md.ShapeError:
    pass
else:
    raise AssertionError("unequal sizes were added")
costs = net.summary(batch=10_000_000)
rows = {row.name: row for row in costs.rows}
assert len(net.nodes) == 4 and rows["mixed"].flops > 0.98 * costs.flops
assert rows["hidden"].bytes == 4e9
assert "raise ShapeError" in source(md.dot.infer).text and "same_size" in source(md.dot.infer).text
"""
WRONG = {
    "rowwise-add-shape": """
def rowwise_add_rule(X, b):
    if X.ndim != 2 or b.ndim != 1 or X.shape[1] != b.shape[0]:
        raise md.ShapeError("They do not fit.")
    return X
""",
    "concat-shape": """
def concat_rule(pieces, axis):
    shape = list(pieces[0].shape)
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    return md.Spec(tuple(shape), pieces[0].dtype)
""",
    "make-it-fit": """
def parameter_shapes(n_left, n_right, n_hidden, n_scores):
    return (n_left + n_right, n_hidden), (n_hidden,), (n_hidden, n_scores)
""",
}
