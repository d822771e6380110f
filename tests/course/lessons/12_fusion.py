CLAIMS = """
assert round(sum(row.forward_bytes for row in eager_profile.by_op) / 1e6) == 80
assert round(peak_megabytes(score, big)) == 32 and peak_megabytes(score_in_blocks, big) < 1
assert md.allclose(score(big), score_in_blocks(big), rtol=1e-4)
assert md.allclose(score(big), fast_score(big), rtol=1e-4)
assert numbers.mean() == 5
assert np.isclose(root_mean_square.watch(numbers, block=3).result, 41**0.5)
assert peak_megabytes(length, big) < 4 and md.allclose(length(big), big.norm(), rtol=1e-4)

shrinking = [p.name for p in tidied.report.passes if len(p.after.nodes) < len(p.before.nodes)]
assert shrinking == ["dead_code", "common_subexpressions", "fusion"]
assert [node.op.name for node in cancel_minus_signs(graph).nodes] == ["exp"]
forward_block = fast_score.source.split("def forward")[0]
assert forward_block.count("v1 = np.") == 5 and forward_block.count("out=v1") == 4
assert "np.multiply(x1, 1.5)" in code[code.index("def block_2") :]
assert scale(md.ones(3)).tolist() == [5, 5, 5] and len(scale.report.traces) == 3
assert scale.report.traces[-1].reason == "slope changed from 2.0 to 5.0"
assert len(history) == 3 and len(caught) == 1 and "history.append" in str(caught[0].message)
assert peaks["compiled"][-1] < 4 and peaks["eager"][-1] > 9 * peaks["eager"][-2]
"""
WRONG = {
    "extent-accumulation": """
extent = md.Accumulation(
    start=(0.0, 0.0),
    update=lambda ends, value: (np.minimum(ends[0], value), np.maximum(ends[1], value)),
    combine=lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
    finish=lambda ends: ends[1] - ends[0],
)
""",
    "fused-error": "def rms_error(a, b): return md.fuse(md.square, md.mean, md.sqrt)(a - b)",
    "log-softmax-pass": """
def steady_log_softmax(graph):
    def rule(node, new):
        if runs(node, "log") and runs(node.inputs[0], "softmax"):
            return md.log_softmax(new(node.inputs[0].inputs[0]), -1)
    return rewrite(graph, rule)
""",
}
