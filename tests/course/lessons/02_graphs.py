CLAIMS = """
import math

assert graph(some_x, some_y).item() == 11
assert [node.name for node in short_graph.nodes] == ["doubled", "shifted", "answer"]
assert len(graph.nodes) == 4
assert [[node.name for node in order] for order in working] == [
    ["total", "gap", "product", "result"],
    ["gap", "total", "product", "result"],
]
assert math.factorial(20) > 2e18
assert [node.op.name for node in unrolled.nodes] == ["mul"] * 3
assert choosing([-2.0, 5, -1]).tolist() == [2, 5, 1]
try:
    md.trace(size_of, md.Input(()))
except md.NoValueError:
    pass
else:
    raise AssertionError("an `if` on data was traced")
assert source("node").text.endswith("self.order = tick()")
assert "seen" in source("ancestors").text and "sorted" in source("ancestors").text.splitlines()[-1]
"""
WRONG = {
    "error-graph": """
guess, truth = md.Input(("n",)), md.Input(("n",))
error_graph = md.Graph([guess, truth], (guess - truth).mean() ** 2)
""",
    "topological-order": """
def running_order(parents):
    return sorted(parents, key=lambda name: len(parents[name]))
""",
    "run-a-graph": """
def run(graph, *arrays):
    values = dict(zip(graph.inputs, arrays))
    for node in graph.nodes:
        values[node] = node.op.kernel(*[values[p] for p in node.parents], **node.attrs)
    return values[graph.outputs[0]]
""",
}
