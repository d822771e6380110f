NEEDS = ["distilgpt2"]
CLAIMS = """
assert sum(p.numel() for p in model.parameters()) == 81_912_576
assert model.tokens.weight.shape == (50_257, 768) and model.context == 1024
assert len(model.blocks) == 6 and model.blocks[0].attention.heads == 12
assert len(ids) == 10 and [tokenizer.decode([i]) for i in ids[1:4]] == [" E", "iff", "el"]
assert tokenizer.decode([winner]) == " London" and london @ last < 0
assert generate(model, ids, 1, temperature=0)[-1] == winner
"""
WRONG = {}
